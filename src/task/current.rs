//! The jobs that this thread is running.

use std::cell::RefCell;
use std::sync::Arc;

use super::JobRef;
use crate::clock;
use crate::sync::per_thread;

per_thread! {
    /// Innermost last: a job that joins another may run it inline.
    static RUNNING: RefCell<Vec<JobRef>> = RefCell::new(Vec::new());
}

/// `code` must not unwind.
#[inline]
pub(super) fn scope<T>(job: &JobRef, code: impl FnOnce() -> T) -> T {
    let _ = RUNNING.try_with(|running| running.borrow_mut().push(job.clone()));
    let output = code();
    let _ = RUNNING.try_with(|running| running.borrow_mut().pop());
    output
}

fn any_running(test: impl Fn(&[JobRef]) -> bool) -> bool {
    RUNNING.try_with(|running| test(&running.borrow())).unwrap_or(false)
}

pub(crate) fn in_job() -> bool {
    any_running(|jobs| !jobs.is_empty())
}

pub(crate) fn is_running_here(job: &JobRef) -> bool {
    any_running(|jobs| jobs.iter().any(|running| Arc::ptr_eq(running, job)))
}

/// Whether the job that calls this has been asked to stop.
///
/// It turns true when the job's task is cancelled, when its timeout expires, and when its pool is
/// stopped by [`shutdown_now`](crate::Pool::shutdown_now). Outside a job it is false. Nothing
/// interrupts a running job, so a long one should look now and then.
///
/// ```
/// # use std::time::Duration;
/// # let pool = corepool::Pool::builder("docs").build()?;
/// let search = pool.supply_async(|| {
///     while !corepool::is_cancelled() {
///         std::thread::sleep(Duration::from_millis(1)); // one step of the search
///     }
/// });
/// assert_eq!(search.or_timeout(Duration::from_millis(5)).join(), Err(corepool::Error::TimedOut));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn is_cancelled() -> bool {
    any_running(|jobs| {
        jobs.last().is_some_and(|job| {
            job.state().aborted().is_some()
                || (job.deadline() != clock::NEVER && job.is_late(clock::now()))
                || job.origin().owner().is_some_and(|pool| pool.is_stopping())
        })
    })
}
