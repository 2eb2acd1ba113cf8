//! Which jobs are given up before their deadline.
//!
//! Under overload a queue grows until every job starts just before its deadline and finishes just
//! after. Giving up those that would probably be late lets the others finish in time. A job is shed
//! only when all of these hold:
//!
//! 1. A job has really missed its deadline since the queue was last empty, and jobs are still being lost.
//! 2. The queue is longer than the workers can finish in time, so that some job must lose.
//! 3. By the latest runs of its own kind, this job runs a real risk of being late.
//!
//! A load that is served wholly in time never meets the first, and an earlier overload cannot keep the
//! others true.

use std::collections::VecDeque;

use super::{Average, Backlog, Job, KindId};
use crate::clock::{MICROSECOND, NEVER, Nanos};

/// A job is at risk if more than one in this many runs would be late. One that has used less than this
/// fraction of its time is not looked at.
const RISK: u64 = 16;
/// The time that a result needs to reach its waiter.
const DELIVERY: Nanos = 250 * MICROSECOND;

#[derive(Default)]
pub(crate) struct Shedder {
    /// Over the jobs of all kinds.
    mean_run: Average,
    /// Shedding stops at this time, unless another job is lost first.
    armed_until: Nanos,
    kinds: Vec<Runs>,
}

#[derive(Default)]
struct Runs {
    /// When each ended, and how long it took. The oldest is first.
    latest: VecDeque<(Nanos, Nanos)>,
    /// When a job of this kind was last allowed to start.
    last_start: Nanos,
}

impl Shedder {
    /// Whether `job` has waited for long enough to be judged, and for its run time to be recorded.
    /// Other jobs cost nothing here, and need no kind.
    #[inline]
    pub(crate) fn concerns(job: &impl Job, started: Nanos) -> bool {
        job.deadline() != NEVER && started.saturating_sub(job.submitted()) >= job.budget() / RISK
    }

    /// The usual time between two starts, if `workers` share all the jobs.
    pub(crate) fn gap(&self, workers: usize) -> Nanos {
        self.mean_run.get() / workers.max(1) as u64
    }

    /// A job has run. It has a `kind` if it concerned the shedder when it started.
    #[inline]
    pub(crate) fn finished(&mut self, job: &impl Job, kind: Option<KindId>, run_time: Nanos, now: Nanos) {
        self.mean_run.record(run_time);
        let Some(kind) = kind else { return };
        // A run that is longer than the whole timeout would have failed however early it started.
        if run_time > job.budget() {
            return;
        }
        let latest = &mut self.runs(kind).latest;
        latest.push_back((now, run_time));
        let expired = now.saturating_sub(2 * job.budget());
        while latest.len() as u64 > Average::SPAN || latest[0].0 < expired {
            latest.pop_front();
        }
        if now >= job.deadline() {
            self.missed(job, now);
        }
    }

    /// A job has missed its deadline for having waited.
    pub(crate) fn missed(&mut self, job: &impl Job, now: Nanos) {
        self.armed_until = self.armed_until.max(now.saturating_add(2 * job.budget()));
    }

    /// No job is waiting.
    #[inline]
    pub(crate) fn caught_up(&mut self) {
        self.armed_until = 0;
    }

    /// `kind`'s number now stands for other jobs.
    pub(crate) fn forget(&mut self, kind: KindId) {
        *self.runs(kind) = Runs::default();
    }

    /// Judges a job that is about to start, with `backlog` behind it.
    pub(crate) fn should_shed(&mut self, job: &impl Job, kind: KindId, backlog: Backlog, now: Nanos) -> bool {
        let is_armed = now < self.armed_until && backlog.jobs > 0;
        let (runs, budget, drain_time) = (self.runs(kind), job.budget(), backlog.drain_time());
        // Now and then one job goes through to renew the record, and soon if the queue alone is not too long.
        let trusted_for = if drain_time > budget { budget.saturating_mul(RISK / 2) } else { budget };
        let is_trusted = now.saturating_sub(runs.last_start) < trusted_for;
        if is_armed && is_trusted && runs.would_lose(job, drain_time, now) {
            self.missed(job, now);
            return true;
        }
        runs.last_start = now;
        false
    }

    fn runs(&mut self, kind: KindId) -> &mut Runs {
        if self.kinds.len() <= kind.0 {
            self.kinds.resize_with(kind.0 + 1, Runs::default);
        }
        &mut self.kinds[kind.0]
    }
}

impl Runs {
    fn would_lose(&self, job: &impl Job, drain_time: Nanos, now: Nanos) -> bool {
        let (budget, left) = (job.budget(), job.deadline().saturating_sub(now));
        let (count, run_times) = (self.latest.len() as u64, self.latest.iter().map(|(_, run_time)| *run_time));
        let Some(mean) = run_times.clone().sum::<Nanos>().checked_div(count) else { return false };
        let late = run_times.filter(|run_time| run_time + run_time / RISK + DELIVERY.min(budget / RISK) > left);
        drain_time.max(budget - left).saturating_add(mean) > budget && late.count() as u64 * RISK > count
    }
}
