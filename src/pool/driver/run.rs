//! One claimed job, from the last check before it starts to its end.

use super::Shared;
use crate::clock::{self, Nanos};
use crate::pool::statistics::{Ending, Unrun};
use crate::task::{Abort, Error, JobRef};

impl Shared {
    /// Runs or skips a job as a worker, and moves `now` to its end. The result stays hidden.
    #[inline]
    pub(super) fn run(&self, job: &JobRef, max_wait: Nanos, is_shed: bool, now: &mut Nanos) -> Ending {
        let started = *now;
        let wait_time = started.saturating_sub(job.submitted());
        if let Some(why) = job.veto(started).or((wait_time > max_wait).then_some(Abort::TimedOut)) {
            return skip(job, why.into_error(), why.into(), now);
        }
        if is_shed {
            job.mark_missed_deadline();
            return skip(job, Error::TimedOut, Unrun::Shed, now);
        }
        self.hooks.before_job(job);
        let (outcome, ended) = job.run();
        *now = if self.hooks.after_job(job, outcome) { clock::now() } else { ended };
        Ending::Ran { outcome, wait_time, run_time: now.saturating_sub(started) }
    }
}

#[cold]
fn skip(job: &JobRef, error: Error, why: Unrun, now: &mut Nanos) -> Ending {
    job.skip(error);
    *now = clock::now();
    Ending::Skipped(why)
}
