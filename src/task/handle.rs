//! The handle to a job's result.

use std::fmt;
use std::future::Future;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::spin_wait::{self, Wait};
use super::state::Snapshot;
use super::{
    Abort, ErasedValue, Error, Interest, JobId, JobRef, Poller, Retry, Sealed, Stage, cancel_all, poll_outermost,
};

/// The result of a job that is already on its way. Await it, or [`join`](Task::join) it.
///
/// Dropping a task detaches it: the job still runs. See [`cancel_on_drop`](Task::cancel_on_drop).
///
/// # Panics
///
/// Like most futures, it panics if it is polled again after giving its result.
pub struct Task<T> {
    /// `None` once the result has been taken.
    job: Option<JobRef>,
    value: PhantomData<fn() -> T>,
}

impl<T> Task<T> {
    /// `job`'s cell must hold a `T`, plain or erased, and have no other `Task`.
    #[inline]
    pub(crate) fn new(job: JobRef) -> Self {
        Self { job: Some(job), value: PhantomData }
    }

    #[inline]
    pub(crate) fn job(&self) -> Option<&JobRef> {
        self.job.as_ref()
    }

    /// The id by which hooks and shutdown reports know this job; `None` once its result is taken.
    pub fn id(&self) -> Option<JobId> {
        self.job().map(|job| JobId(job.state().id()))
    }

    /// Whether awaiting would return at once.
    pub fn is_finished(&self) -> bool {
        self.job().is_none_or(|job| job.state().is_resolved() || job.is_left_in_parent())
    }

    /// Ends the task at once with [`Error::Cancelled`], unless it has already ended.
    ///
    /// A queued job never starts, and gives up its slot before this returns. A running job sees
    /// [`is_cancelled`](crate::is_cancelled) turn true, has its [`on_cancel`](crate::on_cancel) callbacks
    /// called, and keeps its worker until it returns. A stage also cancels what it is waiting for.
    ///
    /// Returns whether the task is now cancelled.
    pub fn cancel(&self) -> bool {
        self.job().is_some_and(|job| {
            cancel_all(job);
            job.state().aborted() == Some(Abort::Cancelled)
        })
    }

    /// Makes dropping this task [`cancel`](Task::cancel) it.
    #[must_use = "dropping this task now cancels its job"]
    pub fn cancel_on_drop(self) -> Self {
        if let Some(job) = self.job() {
            job.header.state.mark_cancel_on_drop();
        }
        self
    }
}

impl<T: 'static> Task<T> {
    #[inline]
    fn take(&mut self, state: Snapshot, poller: &mut Poller<'_>) -> Result<T, Error> {
        let job = self.job.take().expect("checked by the caller");
        if state.due().is_some() {
            spin_wait::note_success();
        }
        let result = match state.aborted() {
            None => take_as(&job).unwrap_or_else(|| take_erased(&job)),
            Some(why) => {
                job.body.close(&job.header);
                Err(why.into_error())
            }
        };
        if matches!(result, Err(Error::TimedOut)) && job.deadline() == poller.limit {
            poller.limit_reached |= state.has_missed_deadline();
        }
        result
    }
}

#[inline]
fn take_as<T: 'static>(job: &JobRef) -> Option<Result<T, Error>> {
    let mut result = None;
    job.body.take_result(&mut result);
    result
}

fn take_erased<T: 'static>(job: &JobRef) -> Result<T, Error> {
    take_as(job).expect("a finished job has a result").and_then(ErasedValue::restore)
}

impl Task<ErasedValue> {
    /// The same job, as a task of the type that its closure really returns.
    pub(crate) fn restore_type<T>(mut self) -> Task<T> {
        Task { job: self.job.take(), value: PhantomData }
    }
}

impl Abort {
    /// Not `From`, which the compiler would suggest to users at every failed `?`.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Cancelled => Error::Cancelled,
            Self::TimedOut => Error::TimedOut,
        }
    }
}

impl<T: 'static> Sealed<T> for Task<T> {
    #[inline]
    fn poll_stage(&mut self, poller: &mut Poller<'_>) -> Poll<Result<T, Error>> {
        let job = self.job().expect("a `Task` was polled after it gave its result");
        let mut state = job.state();
        if !state.is_resolved() && job.is_left_in_parent() {
            std::mem::forget(self.job.take());
            return Poll::Ready(Err(Error::ShutDown));
        }
        if !state.is_resolved() && poller.interest == Interest::Any && poller.retry != Retry::Requested {
            let may_retry = poller.retry == Retry::Allowed;
            match spin_wait::wait(state.due(), job.submitted(), poller.waker, may_retry, || job.state().is_resolved()) {
                Wait::Over => state = job.state(),
                Wait::Retry => poller.retry = Retry::Requested,
                Wait::Sleep => {}
            }
        }
        if !state.is_resolved() && poller.retry != Retry::Requested {
            job.body.set_waker(poller.waker);
            state = job.header.state.request_wake(poller.interest);
        }
        if state.is_resolved() { Poll::Ready(self.take(state, poller)) } else { Poll::Pending }
    }

    #[inline]
    fn for_each_job(&self, visit: &mut dyn FnMut(&JobRef)) {
        self.job().into_iter().for_each(visit);
    }
}

impl<T: 'static> Stage for Task<T> {
    type Value = T;
}

impl<T: 'static> Future for Task<T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        poll_outermost(self.get_mut(), cx)
    }
}

impl<T> Drop for Task<T> {
    #[inline]
    fn drop(&mut self) {
        std::mem::forget(self.job.take_if(|job| job.is_left_in_parent()));
        if let Some(job) = &self.job {
            if job.state().cancels_on_drop() {
                cancel_all(job);
            }
            job.body.close(&job.header);
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("id", &self.id()).field("is_finished", &self.is_finished()).finish()
    }
}
