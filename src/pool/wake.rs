//! Who is woken, and when.
//!
//! A wake-up costs more than a short job. So while jobs are short the pool is *patient*: it leaves
//! queued jobs to the workers that are already moving. Patience is a
//! bet that those workers will not block. The *watch*, a timer that ticks while any such bet is
//! open, calls it off within two ticks.
//!
//! The invariant, whenever the lock is free: if a job is runnable and a worker is parked, then a
//! worker is searching or the watch will tick.

use std::mem;

use super::pace::{SHORT, WAKE_UP};
use super::state::{Duty, Locked};
use super::{RunState, Shared};
use crate::clock::{self, MICROSECOND, Nanos};
use crate::rt::{self, timer};
use crate::sync::Ordering;
use crate::task::{Due, PATIENCE};

const TICK: Nanos = 400 * MICROSECOND;
/// A worker that has had its job for this long is presumed blocked.
const STALL: Nanos = TICK / 2;
/// One takes the next job, and one the job after it.
const MOST_SPINNERS: usize = 2;
/// A waiter that retries comes back only after its thread's other tasks, so it can afford a longer queue.
const LONGEST_LAP: Nanos = 10 * PATIENCE;
/// Roughly what a job costs besides its run time.
const OVERHEAD: Nanos = 150;

impl Locked<'_> {
    /// Restores the invariant for runnable jobs.
    #[inline]
    pub(super) fn rouse(&mut self) {
        let runnable = self.queue.runnable();
        if runnable == 0 {
            if self.intake.is_some() {
                self.pace.end_rush();
            }
            return;
        }
        if self.roster.has_spinner() {
            self.shared.bell.store(true, Ordering::Relaxed);
        }
        if !self.roster.has_parked() {
            return;
        }
        if !self.pace.is_brisk() {
            // Each woken worker passes the wake-up on before it starts its job.
            while self.roster.searching() < runnable.min(rt::cores()) && self.wake_one() {}
        } else if self.roster.searching() == 0 {
            if self.moving_workers_suffice(runnable) {
                self.keep_watch();
            } else {
                self.wake_one();
            }
        }
    }

    #[inline]
    fn moving_workers_suffice(&self, runnable: usize) -> bool {
        let moving = self.roster.moving();
        moving >= self.pace.lanes() || (runnable as u64).saturating_mul(self.pace.mean_run()) < moving as u64 * WAKE_UP
    }

    /// Whether a worker that is between jobs should leave the queue to the others, and sleep.
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.roster.moving() >= self.pace.lanes() && self.pace.is_brisk() && self.run_state() == RunState::Running
    }

    /// Whether a worker that has found nothing should wait for the next job on the spot.
    #[inline]
    pub(super) fn should_spin(&self) -> bool {
        self.pace.spinning_pays
            && self.pace.is_brisk()
            && self.roster.spinners() < self.pace.lanes().min(MOST_SPINNERS)
            && rt::cores() > 1
    }

    /// How long a worker that has finished a batch should let the next one grow before it looks.
    /// Each look takes the intake's cache lines from the submitters, which costs more than a tiny job.
    #[inline]
    pub(super) fn time_to_gather(&self) -> Option<Nanos> {
        let is_worth_it =
            self.queue.runnable() == 0 && self.pace.is_tiny() && !self.roster.has_spinner() && rt::cores() > 1;
        self.pace.gather_time().filter(|_| is_worth_it)
    }

    fn wake_one(&mut self) -> bool {
        let parker = self.roster.notify_one();
        parker.map(|parker| self.duties.push(Duty::Unpark(parker))).is_some()
    }

    /// Makes every idle worker look at the pool again.
    pub(super) fn wake_all(&mut self) {
        self.shared.bell.store(true, Ordering::Relaxed);
        while self.wake_one() {}
    }

    #[inline]
    pub(super) fn keep_watch(&mut self) {
        if !self.pace.is_watched {
            self.pace.is_watched = true;
            self.pace.finished = 0;
            self.duties.push(Duty::StartWatch);
        }
    }

    /// Whether a job could be added with no wake-up, and the invariant still hold.
    pub(super) fn is_attended(&self) -> bool {
        !self.roster.has_parked()
            || self.roster.searching() > 0
            || (self.pace.is_watched && self.pace.is_brisk() && self.roster.moving() > 0)
    }

    /// Results come quickly only from a worker that is awake, and has few jobs ahead of it.
    pub(super) fn forecast(&self) -> Option<(Due, u8)> {
        let is_awake = self.roster.spinners() + self.roster.moving() > 0;
        (self.pace.is_brisk() && is_awake && rt::cores() > 1).then(|| {
            let ahead = (self.queue.runnable() + self.roster.moving()) as u64;
            let (due, horizon) = if self.pace.is_tiny() { (Due::AtOnce, LONGEST_LAP) } else { (Due::Soon, PATIENCE) };
            let jobs = (horizon / (self.pace.mean_run() + OVERHEAD)).saturating_sub(ahead);
            (due, jobs.try_into().unwrap_or(u8::MAX))
        })
    }

    fn tick(&mut self, now: Nanos) {
        let keeps_pace = Nanos::from(mem::take(&mut self.pace.finished)) * SHORT >= TICK;
        self.roster.mark_stalled(now.saturating_sub(STALL));
        let is_moving = keeps_pace && self.roster.moving() + self.roster.searching() > 0;
        let runnable = self.queue.runnable();
        if !is_moving && runnable > 0 && self.roster.has_parked() {
            self.pace.begin_rush(runnable);
        }
        self.pace.is_watched = false;
        self.deliver_overdue(now);
        // A busy pool keeps its watch: restarting it would cost a wake-up.
        if keeps_pace && self.pace.is_brisk() {
            self.keep_watch();
        }
    }
}

impl Shared {
    pub(super) fn start_watch(&self) {
        if timer::ensure_thread() {
            timer::set(timer::Key { at: clock::now() + TICK, owner: self.watch_id }, self.watch.clone());
        } else {
            // With nobody to watch, call the bet off at once.
            self.update(|pool| {
                pool.pace.finished = 0;
                pool.tick(clock::NEVER);
            });
        }
    }

    pub(super) fn tick(&self) {
        let now = clock::now();
        self.update(|pool| pool.tick(now));
    }
}
