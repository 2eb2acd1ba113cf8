//! The jobs that this thread is running.

use std::cell::RefCell;
use std::sync::Arc;

use super::{JobRef, Role};
use crate::clock;
use crate::sync::per_thread;

per_thread! {
    /// The job that a worker took from the queue. It is moved here, which costs no reference count.
    static IN_HAND: RefCell<Option<JobRef>> = RefCell::new(None);
}

per_thread! {
    /// Jobs that are run inline, innermost last.
    static INLINE: RefCell<Vec<JobRef>> = RefCell::new(Vec::new());
}

/// For a worker's loop only. `code` must not unwind.
#[inline]
pub(crate) fn with_job_in_hand<T>(job: JobRef, code: impl FnOnce(&JobRef) -> T) -> (T, JobRef) {
    IN_HAND.with(|in_hand| {
        in_hand.replace(Some(job));
        let output = code(in_hand.borrow().as_ref().expect("just stored"));
        (output, in_hand.take().expect("just stored"))
    })
}

/// `code` must not unwind.
pub(crate) fn with_inline_job<T>(job: &JobRef, code: impl FnOnce() -> T) -> T {
    let _ = INLINE.try_with(|inline| inline.borrow_mut().push(job.clone()));
    let output = code();
    let _ = INLINE.try_with(|inline| inline.borrow_mut().pop());
    output
}

fn in_hand_is(test: impl Fn(&JobRef) -> bool) -> bool {
    IN_HAND.try_with(|in_hand| in_hand.borrow().as_ref().is_some_and(test)).unwrap_or(false)
}

fn any_running(test: impl Fn(&JobRef) -> bool) -> bool {
    in_hand_is(&test) || INLINE.try_with(|inline| inline.borrow().iter().any(test)).unwrap_or(false)
}

pub(crate) fn in_job() -> bool {
    any_running(|_| true)
}

pub(crate) fn is_running_here(job: &JobRef) -> bool {
    any_running(|running| Arc::ptr_eq(running, job))
}

/// Tells the pools of the weighted jobs on this thread that those jobs are about to wait for others.
pub(super) fn report_join() {
    let weighted = RefCell::new(Vec::new());
    any_running(|job| {
        weighted.borrow_mut().extend((job.options().weight() > 0).then(|| job.clone()));
        false
    });
    for job in weighted.into_inner() {
        job.origin().owner().into_iter().for_each(|pool| pool.joined(&job));
    }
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
    // The job's end is judged by this same clock, so a job that gives up never counts as in time.
    let should_stop = |job: &JobRef| {
        job.state().aborted().is_some()
            || (job.deadline() != clock::NEVER && job.is_late(clock::stamp()))
            // A stage is no job of its pool's, and goes on after that has stopped.
            || (job.origin().is_stopping() && job.state().role() != Role::Promised)
    };
    let inline = INLINE.try_with(|inline| inline.borrow().last().map(should_stop));
    inline.ok().flatten().unwrap_or_else(|| in_hand_is(should_stop))
}
