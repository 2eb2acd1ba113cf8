//! One claimed job, from the last check before it starts to its entry in the statistics.

use super::Shared;
use super::roster::WorkerId;
use super::state::Locked;
use crate::clock::{self, NEVER, Nanos};
use crate::task::{Abort, Error, JobRef, Outcome};

/// What the pool knew when the job was claimed.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) max_wait: Nanos,
    /// Since when other jobs have been waiting for a worker, if they are.
    pub(super) standing_since: Nanos,
}

impl Terms {
    /// For a job that never waited in the queue.
    pub(super) const NONE: Self = Self { max_wait: NEVER, standing_since: NEVER };
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Ran {
        outcome: Outcome,
        wait_time: Nanos,
        run_time: Nanos,
    },
    Skipped(Abort),
    /// It could no longer have finished in time.
    Shed,
}

impl Ending {
    #[inline]
    pub(super) fn run_time(self) -> Option<Nanos> {
        if let Self::Ran { run_time, .. } = self { Some(run_time) } else { None }
    }

    #[inline]
    pub(super) fn is_error(self) -> bool {
        !matches!(self, Self::Ran { outcome: Outcome::Returned, .. })
    }
}

/// Why a claimed job must not start, if there is a reason in the job itself.
#[inline]
pub(super) fn veto(job: &JobRef, now: Nanos) -> Option<Abort> {
    job.state().aborted().or(job.is_late(now).then_some(Abort::TimedOut))
}

impl Shared {
    /// Runs or skips a job as a worker, and moves `now` to its end. The result stays hidden.
    #[inline]
    pub(super) fn run(&self, job: &JobRef, terms: Terms, now: &mut Nanos) -> Ending {
        let started = *now;
        let wait_time = started.saturating_sub(job.submitted());
        if let Some(why) = veto(job, started).or((wait_time > terms.max_wait).then_some(Abort::TimedOut)) {
            return skip(job, why.into_error(), Ending::Skipped(why), now);
        }
        let class = self.triage.class_of(job, wait_time);
        if class.is_some_and(|class| self.triage.is_hopeless(class, job, started, terms.standing_since)) {
            job.mark_missed_deadline();
            return skip(job, Error::TimedOut, Ending::Shed, now);
        }
        self.hooks.before_job(job);
        let (outcome, ended) = job.run();
        *now = if self.hooks.after_job(job, outcome) { clock::now() } else { ended };
        let run_time = now.saturating_sub(started);
        if let Some(class) = class {
            self.triage.record(class, run_time);
        }
        Ending::Ran { outcome, wait_time, run_time }
    }
}

#[cold]
fn skip(job: &JobRef, error: Error, ending: Ending, now: &mut Nanos) -> Ending {
    job.skip(error);
    *now = clock::now();
    ending
}

impl Locked<'_> {
    /// Call after claiming a job for a worker.
    #[inline]
    pub(super) fn terms(&mut self, now: Nanos) -> Terms {
        let is_standing = self.standing_since != NEVER;
        if !is_standing && self.unassigned() > 0 {
            self.standing_since = now;
        } else if is_standing && self.intake.is_some() && self.unassigned() == 0 {
            self.standing_since = NEVER;
        }
        Terms { max_wait: self.limits.max_wait, standing_since: self.standing_since }
    }

    /// Counts a job that `worker` is done with, and lets the next one with its key go.
    #[inline]
    pub(super) fn account(&mut self, job: &JobRef, ending: Ending, worker: WorkerId) {
        let free = self.free();
        self.queue.pass_key(job, free);
        match ending {
            Ending::Ran { outcome, wait_time, run_time } => {
                self.roster.record(worker, job, wait_time, run_time);
                self.tally.count_outcome(outcome);
            }
            Ending::Skipped(why) => self.count_abort(job, why),
            Ending::Shed => {
                self.count_abort(job, Abort::TimedOut);
                self.tally.shed += 1;
            }
        }
    }
}
