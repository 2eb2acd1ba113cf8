//! What happens to a job for which there is no room.

use std::sync::{Arc, Mutex, PoisonError};
use std::{error, fmt};

use crate::task::{self, Error, JobInfo, JobRef};
use crate::unwind;

/// What a full pool does with a job. After shutdown, every policy refuses it.
///
/// If another [tenant](crate::JobBuilder::tenant) holds more of the queue, the new job is let in and the policy
/// applies to one of that tenant's. `CallerRuns` takes no job out of the queue: tenants take turns in its line.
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
    /// hands the closure back. A job with a key or a weight never runs on the caller: it would jump its turn.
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
        task::run_here(&self.info.0);
    }
}

impl Drop for RejectedJob {
    fn drop(&mut self) {
        if !self.is_spent {
            self.info.0.fail(Error::Discarded);
        }
    }
}

impl RejectionHandler {
    /// Offers it a claimed job. Returns the error if it gave the job back.
    pub(in crate::pool) fn ask(&self, job: &JobRef, error: Error) -> Result<(), Error> {
        let mut verdict = Ok(());
        unwind::contain("a rejection handler", || {
            let offered = RejectedJob { info: JobInfo(job.clone()), error, is_spent: false };
            if let Err(mut returned) = (self.0)(offered) {
                returned.is_spent = true;
                // A handler may give back a job that it kept from an earlier call.
                if Arc::ptr_eq(&returned.info.0, job) {
                    verdict = Err(returned.error.clone());
                } else {
                    returned.info.0.fail(returned.error.clone());
                }
            }
        });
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
