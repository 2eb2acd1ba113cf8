//! Running a job outside any pool.

use super::{JobRef, Outcome, with_inline_job};
use crate::clock;

/// Runs a claimed job on this thread, unless it has been cancelled or is late, and ends its task.
pub(crate) fn run_here(job: &JobRef) -> Option<Outcome> {
    let _runtime = job.origin().runtime.as_ref().map(|runtime| runtime.enter());
    if let Some(why) = job.veto(clock::now()) {
        job.fail(why.into_error());
        return None;
    }
    let (outcome, _) = with_inline_job(job, || job.run());
    job.publish(outcome != Outcome::Returned);
    Some(outcome)
}
