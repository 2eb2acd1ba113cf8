//! Tasks that are completed by hand.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::chain::promised;
use crate::sync::{AtomicBool, Ordering};
use crate::task::{Error, JobRef, Origin, Task};

/// Makes a task, and the promise that completes it.
///
/// ```
/// let (promise, task) = corepool::promise();
/// std::thread::spawn(move || promise.complete("from a callback"));
/// assert_eq!(task.join()?, "from a callback");
/// # Ok::<(), corepool::Error>(())
/// ```
#[track_caller]
pub fn promise<T: Send + 'static>() -> (Promise<T>, Task<T>) {
    let cell: JobRef = promised::<T, ()>((), Origin::without_pool(), Location::caller());
    let shared = Arc::new(Completion { cell: cell.clone(), is_claimed: AtomicBool::new(false) });
    (Promise { completion: shared, value: PhantomData }, Task::new(cell))
}

/// Makes a task that has already ended with `result`.
#[track_caller]
pub fn completed<T: Send + 'static>(result: Result<T, Error>) -> Task<T> {
    let cell: JobRef = promised::<T, ()>((), Origin::without_pool(), Location::caller());
    cell.complete(result);
    Task::new(cell)
}

/// The right to complete one task. See [`promise`].
///
/// Clones may race, and the first wins. If they are all dropped first, the task ends with
/// [`Error::Cancelled`].
pub struct Promise<T> {
    completion: Arc<Completion>,
    value: PhantomData<fn(T) -> T>,
}

/// What the clones of a promise share.
struct Completion {
    cell: JobRef,
    is_claimed: AtomicBool,
}

impl Completion {
    fn try_claim(&self) -> bool {
        !self.is_claimed.swap(true, Ordering::Relaxed)
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        if self.try_claim() {
            self.cell.fail(Error::Cancelled);
        }
    }
}

impl<T: Send + 'static> Promise<T> {
    /// Gives the task `value`. Returns false if it had ended, or another call came first.
    pub fn complete(&self, value: T) -> bool {
        self.resolve(Ok(value))
    }

    /// Gives the task a value or an error. Returns false if it had ended, or another call came first.
    pub fn resolve(&self, result: Result<T, Error>) -> bool {
        self.completion.try_claim() && self.completion.cell.complete(result)
    }

    /// Whether the task has ended: completed, cancelled or timed out.
    pub fn is_finished(&self) -> bool {
        self.completion.cell.state().is_resolved()
    }
}

impl<T> Clone for Promise<T> {
    fn clone(&self) -> Self {
        Self { completion: self.completion.clone(), value: PhantomData }
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise").field("is_finished", &self.completion.cell.state().is_resolved()).finish()
    }
}
