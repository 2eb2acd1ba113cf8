//! How many callers the service behind a kind of job can use.
//!
//! There is no limit until there is a reason to look for one. Then the limit is moved up or down, and
//! stays there if throughput says so. Only such an experiment tells a service that is slow because of
//! its callers from one that has turned slow for everyone.

use super::MEMORY;
use super::window::{FEWEST_JOBS, Reading, Window};
use crate::clock::Nanos;

/// More callers are worth having while throughput rises by at least this fraction of their rise.
const WORTHWHILE: f64 = 0.15;
/// The first step of an experiment. It is squared after each success, up to `LARGEST_STEP`.
const SMALLEST_STEP: f64 = 1.25;
/// It is also how much longer than usual jobs must take to raise suspicion.
const LARGEST_STEP: f64 = 2.0;
/// How many windows pass at a settled limit before the next experiment.
const REST: u32 = 3;

pub(super) struct ServiceLimit {
    /// `None` while there is none.
    search: Option<Search>,
    window: Window,
    /// With no limit: the usual run time, and when that was established.
    usual: Option<(f64, Nanos)>,
    /// Set where nothing else keeps jobs that compute in check, so that there must always be a limit.
    is_always_on: bool,
}

struct Search {
    limit: usize,
    /// During an experiment, the limit to go back to and what it gave.
    base: Option<(usize, Reading)>,
    step: f64,
    goes_up: bool,
    rest: u32,
    /// Some experiment has shown callers that were of no use.
    is_confirmed: bool,
    /// The window opens once a job has run wholly under this limit.
    is_settling: bool,
    last_reached: Nanos,
}

/// The kind's jobs, before the event.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub(super) running: usize,
    pub(super) queued: usize,
    pub(super) ceiling: usize,
}

impl ServiceLimit {
    /// With an `initial` limit, there is never none.
    pub(super) fn new(initial: Option<usize>, now: Nanos) -> Self {
        let search = initial.map(|limit| Search { step: LARGEST_STEP, ..Search::new(limit, now) });
        Self { search, window: Window::starting(now), usual: None, is_always_on: initial.is_some() }
    }

    #[inline]
    pub(super) fn get(&self) -> Option<usize> {
        self.search.as_ref().map(|search| search.limit)
    }

    /// Whether the limit is more than an experiment.
    pub(super) fn is_confirmed(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_confirmed)
    }

    /// Measures afresh, after events that were not reported.
    pub(super) fn restart(&mut self, now: Nanos) {
        self.window = Window::starting(now);
    }

    /// Jobs finished only when this many ran at once.
    pub(super) fn raise_to(&mut self, needed: usize, now: Nanos) {
        if let Some(search) = self.search.as_mut().filter(|search| search.limit < needed) {
            *search = Search { is_confirmed: search.is_confirmed, ..Search::new(needed, now) };
            self.restart(now);
        }
    }

    /// A job starts, or ends without having run.
    pub(super) fn changed(&mut self, demand: Demand, now: Nanos) {
        self.window.advance(demand.running, now);
        match &self.search {
            Some(search) if now.saturating_sub(search.last_reached) > MEMORY && demand.running < search.limit / 2 => {
                self.lift(None, now);
            }
            Some(_) => {}
            None => self.watch(demand, now),
        }
    }

    pub(super) fn finished(&mut self, run_time: Nanos, demand: Demand, now: Nanos) {
        self.window.advance(demand.running, now);
        self.window.record(run_time);
        let Some(search) = &mut self.search else { return self.watch(demand, now) };
        if demand.running >= search.limit {
            search.last_reached = now;
        }
        if search.is_settling {
            if demand.running > search.limit {
                self.restart(now);
            } else if now.saturating_sub(run_time) >= self.window.start() {
                search.is_settling = false;
                self.restart(now);
            }
        } else if let Some(reading) = self.window.reading() {
            if !search.conclude(reading, demand) {
                self.lift(Some(reading), now);
            }
            self.restart(now);
        }
    }

    fn lift(&mut self, reading: Option<Reading>, now: Nanos) {
        if !self.is_always_on {
            self.search = None;
            self.usual = reading.map(|reading| (reading.run_time(), now));
            self.restart(now);
        }
    }

    /// With no limit, looks for a reason to search: jobs take much longer than they did, or nothing is
    /// known of late. The search starts from the most that have run at once, which holds back only growth.
    fn watch(&mut self, demand: Demand, now: Nanos) {
        let (window, reading) = (self.window, self.window.counted());
        let is_suspect = match &mut self.usual {
            None if window.finished() < FEWEST_JOBS => return,
            None => true,
            Some((usual, _)) if window.length() < 2.0 * *usual || window.occupancy() < FEWEST_JOBS * *usual => return,
            Some((usual, since)) => {
                *usual = usual.min((*usual * 7.0 + reading.run_time()) / 8.0);
                reading.run_time() > LARGEST_STEP * *usual || now.saturating_sub(*since) > MEMORY
            }
        };
        if is_suspect {
            self.search = Some(Search::new(window.peak().max(demand.running + 1).min(demand.ceiling), now));
        }
        self.restart(now);
    }
}

impl Search {
    fn new(limit: usize, now: Nanos) -> Self {
        let step = SMALLEST_STEP;
        Self {
            limit,
            base: None,
            step,
            goes_up: true,
            rest: 0,
            is_confirmed: false,
            is_settling: true,
            last_reached: now,
        }
    }

    /// Takes what the limit gave, and chooses the next. Returns false if none is needed.
    fn conclude(&mut self, reading: Reading, demand: Demand) -> bool {
        let is_reached = reading.concurrency * SMALLEST_STEP.sqrt() >= self.limit as f64 - 1.0;
        if let Some((base_limit, base)) = self.base.take() {
            let elasticity = base.elasticity(reading);
            let are_more_better = elasticity.is_none_or(|elasticity| elasticity >= WORTHWHILE);
            self.is_confirmed = !are_more_better || (self.is_confirmed && (is_reached || !self.goes_up));
            if are_more_better != self.goes_up {
                let was_down = !self.goes_up;
                let is_clear = elasticity.is_some_and(|elasticity| elasticity < -1.0 + WORTHWHILE);
                (self.limit, self.goes_up, self.is_settling) = (base_limit, was_down, true);
                (self.step, self.rest) = if is_clear { (LARGEST_STEP, 0) } else { (SMALLEST_STEP, REST) };
                return self.is_confirmed;
            }
            self.step = LARGEST_STEP.min(self.step * self.step);
        }
        if !is_reached {
            return self.is_confirmed;
        }
        if self.rest > 0 {
            self.rest -= 1;
            return true;
        }
        if self.goes_up && (demand.queued == 0 || self.limit >= demand.ceiling) {
            (self.goes_up, self.step) = (false, SMALLEST_STEP);
        }
        if self.limit == 1 && !self.goes_up {
            (self.goes_up, self.rest) = (true, REST);
            return self.is_confirmed;
        }
        let next = if self.goes_up { (self.limit as f64 * self.step).ceil() } else { self.limit as f64 / self.step };
        self.base = Some((self.limit, reading));
        (self.limit, self.is_settling) = ((next as usize).clamp(1, demand.ceiling), true);
        true
    }
}
