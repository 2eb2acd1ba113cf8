//! From a closure to a job in the pool.

use std::sync::Arc;

use tracing::Span;

use super::admission::{Admission, Entry};
use super::{Refused, Shared, inline};
use crate::clock::{NEVER, Nanos};
use crate::task::{Error, Job, JobRef, Kind, Options, Origin, Plain, Site, Spanned, Task, Work};

/// Everything about a job but its closure.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub(crate) options: Options,
    pub(crate) deadline: Nanos,
    pub(crate) site: Site,
}

impl Draft {
    #[inline]
    #[track_caller]
    pub(crate) fn new() -> Self {
        Self { options: Options::NONE, deadline: NEVER, site: std::panic::Location::caller() }
    }

    /// Makes the job's one allocation, with room for options and a span only if it has them.
    #[inline]
    pub(crate) fn build<W: Work>(self, work: W, kind: Kind, origin: Arc<Origin>) -> JobRef {
        let span = Span::current();
        let job: JobRef = if self.options.is_none() && span.is_none() {
            Job::new(work, (), kind, origin, self.site)
        } else {
            Job::new(Spanned(work, span), self.options, kind, origin, self.site)
        };
        if self.deadline != NEVER {
            job.preset_deadline(self.deadline);
        }
        job
    }
}

impl Shared {
    /// Starts a job now. A refusal is its task's error.
    #[inline]
    pub(crate) fn supply<W: Work>(&self, draft: Draft, work: W) -> Task<W::Value> {
        let job = draft.build(work, Kind::Awaited, self.origin());
        if let Err(error) = self.offer(&job) {
            job.fail(error);
        }
        Task::new(job)
    }

    /// Like `supply`, for a thread that other pools need: `CallerRuns` treats it as async code.
    pub(crate) fn supply_as_async_code<W: Work>(&self, draft: Draft, work: W) -> Task<W::Value> {
        let job = draft.build(work, Kind::Awaited, self.origin());
        if let Err(error) = self.enter(&job, Entry::Policy, false) {
            job.fail(error);
        }
        Task::new(job)
    }

    #[inline]
    pub(crate) fn execute<F: FnOnce() + Send + 'static>(
        &self,
        draft: Draft,
        origin: Arc<Origin>,
        closure: F,
    ) -> Result<(), Refused<F>> {
        let job = draft.build(Plain(closure), Kind::Detached, origin);
        self.offer(&job).map_err(|error| Refused::new(error, job.take_closure()))
    }

    /// Queues a scheduled run, whatever the bounds. A refusal is its task's error.
    pub(crate) fn force(&self, job: &JobRef) {
        if let Err(error) = self.enter(job, Entry::Booked, false) {
            job.fail(error);
        }
    }

    /// On `Err` the job is untouched.
    #[inline]
    pub(super) fn offer(&self, job: &JobRef) -> Result<(), Error> {
        if self.enter_fast(job) {
            return Ok(());
        }
        self.enter(job, Entry::Policy, inline::may_run_here()).map(drop)
    }

    #[inline]
    pub(super) fn enter_fast(&self, job: &JobRef) -> bool {
        // Read before a worker can have the job: afterwards its cache line may be on another core.
        let (deadline, Some(host)) = (job.deadline(), &job.origin().host) else { return false };
        let options = job.options();
        let is_in = options.key.is_none() && self.try_fast_lane(job.clone(), options.priority != 0).is_ok();
        if is_in {
            host.job_submitted();
            if deadline != NEVER {
                job.limit(deadline);
            }
        }
        is_in
    }

    /// The full admission path. Gives false if the caller must wait for room.
    pub(super) fn enter(&self, job: &JobRef, entry: Entry, may_run_inline: bool) -> Result<bool, Error> {
        match self.admit(job, entry, may_run_inline) {
            Admission::Taken => job.origin().host.iter().for_each(|host| host.job_submitted()),
            Admission::Refused(error) => return Err(error),
            Admission::NoRoom => return Ok(false),
            Admission::RunOnCaller => self.run_on_caller(job),
            Admission::AskHandler(handler, error) => self.ask_handler(&handler, job, error)?,
        }
        job.limit(job.deadline());
        Ok(true)
    }
}
