//! Tasks that are completed by hand.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::chain::promised;
use crate::sync::{AtomicBool, Ordering};
use crate::task::{Error, JobRef, Task};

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
    let cell: JobRef = promised::<T, ()>((), Location::caller());
    let shared = Arc::new(Pledge { cell: cell.clone(), is_used: AtomicBool::new(false) });
    (Promise { pledge: shared, value: PhantomData }, Task::new(cell))
}

/// Makes a task that has already ended with `result`.
#[track_caller]
pub fn completed<T: Send + 'static>(result: Result<T, Error>) -> Task<T> {
    let cell: JobRef = promised::<T, ()>((), Location::caller());
    cell.complete(result);
    Task::new(cell)
}

/// The right to complete one task. See [`promise`].
///
/// Clones may race, and the first wins. If they are all dropped first, the task ends with
/// [`Error::Cancelled`].
pub struct Promise<T> {
    pledge: Arc<Pledge>,
    value: PhantomData<fn(T) -> T>,
}

struct Pledge {
    cell: JobRef,
    is_used: AtomicBool,
}

impl Pledge {
    fn take_turn(&self) -> bool {
        !self.is_used.swap(true, Ordering::Relaxed)
    }
}

impl Drop for Pledge {
    fn drop(&mut self) {
        if self.take_turn() {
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
        self.pledge.take_turn() && self.pledge.cell.complete(result)
    }

    /// Whether the task has ended: completed, cancelled or timed out.
    pub fn is_finished(&self) -> bool {
        self.pledge.cell.state().is_resolved()
    }
}

impl<T> Clone for Promise<T> {
    fn clone(&self) -> Self {
        Self { pledge: self.pledge.clone(), value: PhantomData }
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise").field("is_finished", &self.pledge.cell.state().is_resolved()).finish()
    }
}
