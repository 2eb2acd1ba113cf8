//! What happens to a job for which there is no room.

use std::sync::{Arc, Mutex, PoisonError};
use std::{error, fmt};

use super::admission::Admission;
use super::state::{Duty, Locked};
use super::{Shared, inline};
use crate::task::{Error, JobInfo, JobRef, Kind, Place, RejectReason};
use crate::unwind;

/// What a full pool does with a job. After shutdown, every policy refuses it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// Refuses it with [`Error::Rejected`].
    #[default]
    Abort,
    /// Slows the caller down.
    ///
    /// A plain thread runs the job itself. Async code must not, so there the job's task waits for
    /// room, in a line of at most [`max_waiting`](crate::Settings::max_waiting) jobs, and `execute`
    /// hands the closure back. A job with a key never runs on the caller: it would jump its turn.
    CallerRuns,
    /// Drops it. Its task ends with [`Error::Discarded`].
    Discard,
    /// Drops the job that has been queued for longest, and queues this one. With nothing queued,
    /// it refuses this one.
    DiscardOldest,
    /// Asks a handler. See [`Rejection::custom`].
    Custom(RejectionHandler),
}

impl Rejection {
    /// Gives each job that does not fit to `handler`, on the submitting thread.
    ///
    /// The handler returns `Ok` if it has taken the job over, or gives it back in `Err` to refuse it
    /// as [`Abort`](Rejection::Abort) would. It may be called from async code, so it should be quick.
    ///
    /// ```
    /// use corepool::{Pool, Rejection};
    ///
    /// let overflow = Pool::builder("overflow").build()?;
    /// let pool = Pool::builder("main")
    ///     .rejection(Rejection::custom(move |job| {
    ///         if job.info().priority() < 0 {
    ///             return Err(job);
    ///         }
    ///         overflow.supply_async(move || job.run());
    ///         Ok(())
    ///     }))
    ///     .build()?;
    /// # Ok::<(), corepool::SettingsError>(())
    /// ```
    pub fn custom(handler: impl Fn(RejectedJob) -> Result<(), RejectedJob> + Send + Sync + 'static) -> Self {
        Self::Custom(RejectionHandler(Arc::new(handler)))
    }
}

/// The closure in a [`Rejection::Custom`]. Two are equal if one is a clone of the other.
#[derive(Clone)]
pub struct RejectionHandler(Arc<dyn Fn(RejectedJob) -> Result<(), RejectedJob> + Send + Sync>);

impl PartialEq for RejectionHandler {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for RejectionHandler {}

impl fmt::Debug for RejectionHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// A job in a custom handler's hands. Dropping it ends its task with [`Error::Discarded`].
#[derive(Debug)]
pub struct RejectedJob {
    info: JobInfo,
    error: Error,
    is_spent: bool,
}

impl RejectedJob {
    /// Which job it is.
    pub fn info(&self) -> &JobInfo {
        &self.info
    }

    /// The error that refusing it would give.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// Runs it on this thread, unless it has been cancelled or has timed out, and ends its task.
    pub fn run(mut self) {
        self.is_spent = true;
        inline::run_outside_pool(&self.info.0);
    }
}

impl Drop for RejectedJob {
    fn drop(&mut self) {
        if !self.is_spent {
            self.info.0.fail(Error::Discarded);
        }
    }
}

impl Locked<'_> {
    /// The part of the policy that must see the same pool as the decision that it is full.
    pub(super) fn apply_policy(&mut self, job: &JobRef, may_run_inline: bool) -> Admission {
        let error = match self.settings.get_rejection() {
            Rejection::Abort => self.saturation(),
            // The handler may run the job here.
            Rejection::Custom(_) if inline::is_too_deep() => self.rejection(RejectReason::TooDeep),
            Rejection::Custom(handler) => return Admission::AskHandler(handler.clone(), self.saturation()),
            Rejection::CallerRuns if may_run_inline && job.options().key.is_none() => {
                self.give_to_caller(job);
                return Admission::RunOnCaller;
            }
            Rejection::CallerRuns if job.state().kind() == Kind::Detached => self.rejection(RejectReason::WouldBlock),
            Rejection::CallerRuns if self.queue.jobs_in_line() >= self.settings.get_max_waiting() => {
                self.rejection(RejectReason::LineFull)
            }
            Rejection::CallerRuns => {
                self.queue.join_line(job.clone());
                return self.count_taken();
            }
            Rejection::Discard => {
                self.discard(job.clone());
                return self.count_taken();
            }
            Rejection::DiscardOldest => {
                if self.discard_oldest() {
                    self.enqueue(job.clone(), Place::Fifo);
                    return self.count_taken();
                }
                self.saturation()
            }
        };
        Admission::Refused(self.refuse(job, error))
    }

    fn count_taken(&mut self) -> Admission {
        self.tally.submitted += 1;
        Admission::Taken
    }

    pub(super) fn give_to_caller(&mut self, job: &JobRef) {
        job.claim();
        self.tally.submitted += 1;
        self.count_turned_away(job, |tally| &mut tally.ran_on_caller);
    }

    /// Returns whether there was a job to discard.
    fn discard_oldest(&mut self) -> bool {
        let free = self.free();
        let Some(oldest) = self.queue.oldest_unassigned(free) else { return false };
        self.queue.remove(&oldest, free);
        self.discard(oldest);
        true
    }

    fn discard(&mut self, job: JobRef) {
        job.claim();
        self.marks.note_unserved(&job);
        self.count_turned_away(&job, |tally| &mut tally.discarded);
        self.duties.push(Duty::Fail(job, Box::new(Error::Discarded)));
    }
}

impl Shared {
    /// Returns the error if the handler gave the job back.
    pub(super) fn ask_handler(&self, handler: &RejectionHandler, job: &JobRef, error: Error) -> Result<(), Error> {
        job.claim();
        // It is in no list of the pool's, so the pool's alarm would never find it.
        let _no_deadline_yet = job.give_own_timer();
        let mut verdict = Ok(());
        unwind::contain("a rejection handler", || {
            let offered = RejectedJob { info: JobInfo(job.clone()), error, is_spent: false };
            if let Err(mut returned) = (handler.0)(offered) {
                returned.is_spent = true;
                // A handler may give back a job that it kept from an earlier call.
                if Arc::ptr_eq(&returned.info.0, job) {
                    verdict = Err(returned.error.clone());
                } else {
                    returned.info.0.fail(returned.error.clone());
                }
            }
        });
        let mut state = self.state.lock();
        state.tally.submitted += 1;
        state.count_turned_away(
            job,
            if verdict.is_ok() { |tally| &mut tally.diverted } else { |tally| &mut tally.rejected },
        );
        verdict
    }
}

/// A closure that a pool did not take, and the reason.
pub struct Refused<F> {
    error: Error,
    /// Never locked. The mutex makes this `Sync` for a closure that is not.
    closure: Mutex<F>,
}

impl<F> Refused<F> {
    pub(crate) fn new(error: Error, closure: F) -> Self {
        Self { error, closure: Mutex::new(closure) }
    }

    /// Why it was refused.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The closure, to run or to submit again.
    pub fn into_inner(self) -> F {
        self.closure.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<F> fmt::Debug for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<F> fmt::Display for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<F> error::Error for Refused<F> {}

impl<F> From<Refused<F>> for Error {
    fn from(refused: Refused<F>) -> Self {
        refused.error
    }
}
