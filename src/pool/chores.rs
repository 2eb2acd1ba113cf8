//! Threads for user code that the timer thread must not run, such as an expired job's destructor.

use std::time::Duration;

use super::{Pool, Queue};
use crate::sync::global;

/// A pool for the crate's own use. It keeps no thread while it has nothing to do.
pub(crate) fn internal_pool(name: &str, max: usize) -> Pool {
    let builder = Pool::builder(name).core(0).max(max).keep_alive(Duration::from_secs(2));
    builder.queue(Queue::unbounded().eager()).build().expect("valid settings")
}

global! {
    static CHORES: Pool = internal_pool("corepool-chore", 32);
}

/// Runs `chore` soon: on the calling thread if no other can be had.
pub(crate) fn run(chore: impl FnOnce() + Send + 'static) {
    // Under loom the pool would be one thread too many, and it would only repeat other models.
    if cfg!(corepool_loom) {
        chore();
    } else if let Err(refused) = CHORES.execute(chore) {
        crate::unwind::contain("a chore", refused.into_inner());
    }
}
