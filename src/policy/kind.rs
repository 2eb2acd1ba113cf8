//! One kind of job on an adaptive pool: its queue, and what has been learnt about it.

use std::fmt;

use super::cpu_share::{CORE, CpuShare};
use super::discipline::Discipline;
use super::limit_search::Demand;
use super::service_limit::ServiceLimit;
use super::{Average, Backlog, Job, Order, PriorityQueue};
use crate::clock::{MICROSECOND, MILLISECOND, NEVER, Nanos};

/// The least time without a finished job after which the running ones are looked at.
const FIRST_LOOK: Nanos = 250 * MICROSECOND;
/// After this long without a finished job, one more starts whatever the limits say.
const STARVATION: Nanos = 80 * MILLISECOND;

/// What a [kind of job](crate::JobKind) does with its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Behavior {
    /// It has not been measured yet, or the OS does not say.
    #[default]
    Unknown,
    /// It uses a core for at least half of its run.
    Computes,
    /// It sleeps for most of its run.
    Blocks,
}

/// Why no more jobs of a [kind](crate::JobKind) run at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// More would only take turns on the cores.
    Cores,
    /// What they call finishes no more with more callers.
    Service,
    /// The pool's `max`.
    #[default]
    Ceiling,
}

impl fmt::Display for Behavior {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["unknown", "computes", "blocks"][*self as usize])
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["cores", "service", "ceiling"][*self as usize])
    }
}

/// What a look at some of a kind's running jobs found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Activity {
    /// On a core, or waiting for one.
    pub(crate) computing: usize,
    pub(crate) asleep: usize,
}

/// What the whole pool has.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) cores: usize,
    pub(super) ceiling: usize,
}

pub(super) struct Kind<J> {
    pub(super) queue: PriorityQueue<J>,
    /// The jobs in `queue`, or those of this kind in a `FairQueue`.
    pub(super) queued: usize,
    running: usize,
    /// The run time that it has been given. The kind with the least goes next.
    pub(super) service: Nanos,
    /// When a job last finished, or started with none running.
    last_progress: Nanos,
    mean_run: Average,
    /// The time between two finished jobs, while any is running.
    gap: Average,
    cpu: CpuShare,
    discipline: Discipline,
    stall: Option<Stall>,
    /// The time that the latest job was given.
    budget: Nanos,
    last_miss: Option<Nanos>,
    limit: ServiceLimit,
}

/// Jobs are held back, and none is finishing. They may be very long, or waiting for each other.
#[derive(Clone, Copy)]
struct Stall {
    next_look: Nanos,
    next_extra: Nanos,
    last_extra: Option<Nanos>,
    /// The jobs that were allowed past the limits, and how many of them have yet to start.
    extras: usize,
    unused: usize,
}

impl<J: Job> Kind<J> {
    /// Where the OS does not tell computing from blocking, give an `initial_limit`.
    pub(super) fn new(order: Order, initial_limit: Option<usize>, now: Nanos) -> Self {
        Self {
            queue: PriorityQueue::new(order),
            queued: 0,
            running: 0,
            service: 0,
            last_progress: now,
            mean_run: Average::default(),
            gap: Average::default(),
            cpu: if initial_limit.is_some() { CpuShare::UNMEASURABLE } else { CpuShare::UNKNOWN },
            discipline: Discipline::default(),
            stall: None,
            budget: NEVER,
            last_miss: None,
            limit: ServiceLimit::new(initial_limit, now),
        }
    }

    #[inline]
    pub(super) fn running(&self) -> usize {
        self.running
    }

    #[inline]
    pub(super) fn mean_run(&self) -> Nanos {
        self.mean_run.get()
    }

    /// One job's share of a core.
    #[inline]
    pub(super) fn share(&self) -> u64 {
        self.cpu.get()
    }

    /// The running jobs' shares together.
    #[inline]
    pub(super) fn load(&self) -> u64 {
        self.running as u64 * self.share()
    }

    #[inline]
    pub(super) fn service_limit(&self) -> Option<usize> {
        self.limit.get()
    }

    /// The service's limit, unless it is only being tried.
    pub(super) fn confirmed_limit(&self) -> Option<usize> {
        self.limit.confirmed()
    }

    #[inline]
    pub(super) fn has_extra(&self) -> bool {
        self.stall.is_some_and(|stall| stall.unused > 0)
    }

    pub(super) fn last_active(&self, now: Nanos) -> Nanos {
        if self.running + self.queued > 0 { now } else { self.last_progress }
    }

    pub(super) fn behavior(&self) -> (Behavior, Option<u8>) {
        let behavior = if self.cpu.mostly_computes() { Behavior::Computes } else { Behavior::Blocks };
        let percent = ((self.share() * 100 + CORE / 2) / CORE) as u8;
        if self.cpu.is_known() { (behavior, Some(percent)) } else { (Behavior::Unknown, None) }
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.discipline.is_overloaded()
    }

    #[inline]
    pub(super) fn backlog(&self) -> Backlog {
        Backlog { jobs: self.queued, gap: self.gap.get() }
    }

    /// Whether it should not wait for the sake of others: its queue is `patience` run times long, or
    /// its jobs are at risk of being late.
    pub(super) fn is_pressed(&mut self, patience: u64) -> bool {
        let (wait, mean_run) = (self.backlog().drain_time(), self.mean_run());
        wait > patience * mean_run || self.queue.peek().is_some_and(|job| wait + 2 * mean_run > job.budget() / 8 * 7)
    }

    #[inline]
    pub(super) fn arrived(&mut self, now: Nanos) {
        if self.queued == 0 {
            self.discipline.queue_was_empty(now);
            if self.running == 0 {
                self.wait_afresh(now);
            }
        }
        self.queued += 1;
    }

    #[inline]
    pub(super) fn pop(&mut self, now: Nanos) -> Option<J> {
        let newest_first = self.discipline.newest_first(self.backlog(), now);
        self.queue.pop_under(newest_first, now)
    }

    /// Averages cover at least a few rounds of the running jobs, which may finish in bunches or sorted by length.
    #[inline]
    fn span(&self) -> u64 {
        Average::SPAN.max(4 * self.running as u64)
    }

    /// The cores already limit jobs that compute, and measuring would slow the tiny ones.
    #[inline]
    fn measures_service(&self) -> bool {
        !self.cpu.mostly_computes() || self.limit.get().is_some()
    }

    fn demand(&self, bounds: Bounds, now: Nanos) -> Demand {
        let (running, queued, budget) = (self.running, self.queued, self.budget);
        let is_failing = self.last_miss.is_some_and(|time| now.saturating_sub(time) < budget / 4);
        let has_slack = self.backlog().drain_time() + self.mean_run() < budget / 3;
        let fills_cores = self.load() >= bounds.cores as u64 * CORE;
        Demand {
            running,
            queued,
            ceiling: bounds.ceiling,
            fills_cores,
            mean_run: self.mean_run(),
            budget,
            is_failing,
            has_slack,
        }
    }

    #[inline]
    pub(super) fn started(&mut self, job: &J, bounds: Bounds, now: Nanos) {
        if self.measures_service() {
            self.budget = job.budget();
            self.limit.started(self.demand(bounds, now), now);
        }
        if self.running == 0 {
            self.wait_afresh(now);
        }
        if let Some(stall) = self.stall.as_mut().filter(|stall| stall.unused > 0) {
            (stall.unused, stall.last_extra) = (stall.unused - 1, Some(now));
        }
        self.running += 1;
        self.service += self.mean_run().max(1);
    }

    /// There is no `run_time` if the job ended without running.
    #[inline]
    pub(super) fn ended(&mut self, run_time: Option<Nanos>, bounds: Bounds, now: Nanos) {
        if let Some(run_time) = run_time {
            // Overdue jobs that finish just as one more is let in were waiting for it.
            let is_prompt = |stall: &Stall| stall.last_extra.is_some_and(|time| now < time + 8 * FIRST_LOOK);
            if let Some(stall) = self.stall.take().filter(is_prompt).filter(|_| self.is_overdue(now)) {
                self.limit.raise_to(self.running, stall.extras, now);
            }
            if self.measures_service() {
                self.limit.finished(run_time, self.demand(bounds, now), now);
            }
            self.mean_run.record(run_time);
            self.gap.record_over(self.span(), now.saturating_sub(self.last_progress));
            self.last_progress = now;
        } else if self.measures_service() {
            self.limit.advance(self.demand(bounds, now), now);
        }
        self.running -= 1;
    }

    /// A job that was counted as ended without a run time is running again.
    pub(super) fn resumed(&mut self, bounds: Bounds, now: Nanos) {
        if self.measures_service() {
            self.limit.advance(self.demand(bounds, now), now);
        }
        if self.running == 0 {
            self.wait_afresh(now);
        }
        self.running += 1;
    }

    pub(super) fn missed(&mut self, budget: Nanos, now: Nanos) {
        // A job that never had time to run says nothing about the queue.
        if budget <= self.mean_run().min(self.gap.get()) {
            return;
        }
        self.last_miss = Some(now);
        let backlog = self.backlog();
        self.discipline.missed(budget, backlog.drain_time() + self.mean_run() > budget, backlog, now);
    }

    pub(super) fn measured(&mut self, computing: Nanos, blocked: Nanos, now: Nanos) {
        let (span, was_computing) = (self.span(), self.cpu.is_measured() && self.cpu.mostly_computes());
        self.change_share(now, |cpu| cpu.record(computing, blocked, span));
        // One job that slept for long among many that compute may have been starved by them, as a writer is
        // by a lock. More of them would then starve too, so their number grows only while throughput follows.
        if was_computing && !self.cpu.mostly_computes() && blocked > 8 * self.mean_run() && self.queue.len() > 0 {
            self.limit.search_from(2 * self.running.max(1), now);
        }
    }

    fn change_share<T>(&mut self, now: Nanos, change: impl FnOnce(&mut CpuShare) -> T) -> T {
        if !self.measures_service() {
            self.limit.restart(now);
        }
        change(&mut self.cpu)
    }

    #[inline]
    fn stall(&self) -> Stall {
        self.stall.unwrap_or_else(|| {
            // A new kind is looked at soonest, since its first burst waits for that.
            let soonest = if self.cpu.is_measured() { 3 * FIRST_LOOK } else { FIRST_LOOK };
            let (next_look, next_extra) = ((2 * self.mean_run()).clamp(soonest, STARVATION), STARVATION);
            let after = |delay| self.last_progress + delay;
            Stall { next_look: after(next_look), next_extra: after(next_extra), last_extra: None, extras: 0, unused: 0 }
        })
    }

    /// Counts the time without a finished job from `now`.
    #[inline]
    pub(super) fn wait_afresh(&mut self, now: Nanos) {
        (self.last_progress, self.stall) = (now, None);
    }

    fn is_overdue(&self, now: Nanos) -> bool {
        now.saturating_sub(self.last_progress) > 2 * self.mean_run()
    }

    /// When `check` is due, while jobs are held back.
    #[inline]
    pub(super) fn next_check(&self) -> Nanos {
        let stall = self.stall();
        stall.next_look.min(stall.next_extra)
    }

    pub(super) fn wants_look(&self, now: Nanos) -> bool {
        self.running > 0 && now >= self.stall().next_look
    }

    /// Draws conclusions from no job having finished. Give the `activity` if `wants_look`. The kind
    /// `is_alone` if no other has jobs queued.
    pub(super) fn check(&mut self, activity: Activity, cores: usize, is_alone: bool, now: Nanos) {
        let (mut stall, stalled_for) = (self.stall(), now.saturating_sub(self.last_progress));
        if now >= stall.next_look {
            let are_alike = (activity.computing == 0) != (activity.asleep == 0);
            let has_moved = are_alike && self.change_share(now, |cpu| cpu.correct(activity.asleep == 0));
            // The jobs that this lets in may compute later in their run, so the next look waits for that.
            stall.next_look =
                now + (if has_moved { self.mean_run() } else { stalled_for }).clamp(FIRST_LOOK, STARVATION);
        }
        if now >= stall.next_extra {
            // One more is allowed for a short job behind long ones, but a kind that is known to be slow gets
            // no second, and none at the cost of others, until it is overdue. Later ones come more slowly but in growing numbers,
            // which spares the memory of jobs that take a second, and still frees hundreds that spin.
            if self.queued > 0 && ((stall.extras == 0 && is_alone) || self.is_overdue(now)) {
                stall.unused = 1 + stall.extras / 8;
                stall.extras += stall.unused;
            }
            stall.next_extra = now + STARVATION * (stall.extras / cores).clamp(1, 4) as u64;
        }
        self.stall = Some(stall);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone)]
    struct AnyJob;

    impl Job for AnyJob {
        fn is_waiting(&self) -> bool {
            true
        }

        fn submitted(&self) -> Nanos {
            0
        }

        fn deadline(&self) -> Nanos {
            NEVER
        }

        fn priority(&self) -> i32 {
            0
        }
    }

    #[test]
    fn one_starved_job_among_computing_ones_lets_in_no_flood() {
        let (mut kind, bounds) = (Kind::new(Order::Arrival, None, 0), Bounds { cores: 2, ceiling: 512 });
        kind.queue.push(AnyJob);
        (0..2).for_each(|_| kind.started(&AnyJob, bounds, 0));
        for now in (1..=1_000).map(|millis| millis * MILLISECOND) {
            kind.ended(Some(MILLISECOND), bounds, now);
            kind.measured(MILLISECOND, 0, now);
            kind.started(&AnyJob, bounds, now);
        }
        assert_eq!(kind.service_limit(), None);
        kind.measured(MILLISECOND, 1_000 * MILLISECOND, 1_000 * MILLISECOND);
        assert_eq!(kind.service_limit(), Some(4));
    }
}
