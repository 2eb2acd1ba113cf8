//! The submitters' fast lane, which shares no lock or cache line with workers taking jobs.
//!
//! The pool grants the intake *credit*: a number of jobs that it would queue with nothing else to
//! do, no thread to start and no worker to wake. A submitter that finds credit leaves its job here.
//! One that finds none takes the pool's lock and the full admission path.
//!
//! Whatever could make the credit untrue holds the intake's lock, collects its jobs and sets the
//! credit afresh. That includes every worker that is about to sleep, so no wake-up can be lost.

use std::collections::VecDeque;

use super::Shared;
use crate::sync::Ordering;
use crate::task::{self, Due, JobRef};

#[derive(Default)]
pub(super) struct Intake {
    pub(super) jobs: VecDeque<JobRef>,
    pub(super) credit: u32,
    /// How long the last submitter's thread takes to come back for a result.
    pub(super) slack: u16,
    /// A worker is spinning on the bell, and nobody has rung it.
    pub(super) has_listener: bool,
    /// The hint for the next jobs, and for how many of them.
    pub(super) forecast: Option<(Due, u8)>,
    /// Whether a job with a priority can come this way.
    pub(super) takes_priorities: bool,
    pub(super) is_ranked: bool,
}

impl Shared {
    /// Hands the job back if there is no credit.
    #[inline]
    pub(super) fn try_fast_lane(&self, job: JobRef, has_priority: bool) -> Result<(), JobRef> {
        let mut intake = self.intake.lock();
        if has_priority && !intake.takes_priorities {
            return Err(job);
        }
        let Some(credit) = intake.credit.checked_sub(1) else { return Err(job) };
        (intake.credit, intake.slack) = (credit, task::slack());
        if let Some((due, jobs @ 1..)) = &mut intake.forecast {
            job.mark_due(*due);
            *jobs -= 1;
        }
        if intake.is_ranked && intake.jobs.is_empty() {
            self.has_contenders.store(true, Ordering::Relaxed);
        }
        intake.jobs.push_back(job);
        let ring = std::mem::take(&mut intake.has_listener);
        drop(intake);
        if ring {
            // Only a hint: the spinner looks under the locks before it sleeps, rung or not.
            self.bell.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
