//! Threads for user code that the timer thread must not run, such as an expired job's destructor.

use std::sync::Arc;
use std::time::Duration;

use super::{Draft, Pool, Queue};
use crate::sync::global;
use crate::task::{JobRef, Origin};

/// A pool for the crate's own use. It keeps no thread while it has nothing to do.
pub(crate) fn internal_pool(name: &str, max: usize) -> Pool {
    let builder = Pool::builder(name).core(0).max(max).keep_alive(Duration::from_secs(2));
    builder.queue(Queue::unbounded().eager()).build().expect("valid settings")
}

global! {
    static CHORES: Pool = internal_pool("corepool-chore", 32);
}

/// Runs `chore` soon, inside the runtime that `job` came from.
pub(super) fn run_for(job: &JobRef, chore: impl FnOnce() + Send + 'static) {
    // Under loom the pool would be one thread too many, and it would only repeat other models.
    if cfg!(corepool_loom) {
        chore();
    } else {
        run_on(&CHORES, CHORES.shared().origin_on(job.origin().host.clone()), chore);
    }
}

/// Runs `chore` on an internal pool, or on the calling thread if no other can be had.
pub(crate) fn run_on(pool: &Pool, origin: Arc<Origin>, chore: impl FnOnce() + Send + 'static) {
    if let Err(refused) = pool.shared().execute(Draft::new(), origin, chore) {
        crate::unwind::contain("a chore", refused.into_inner());
    }
}
