//! Threads for user code that the timer thread must not run, such as an expired job's destructor.

use std::sync::Arc;
use std::time::Duration;

use super::{JobSpec, Pool, Queue};
use crate::sync::global;
use crate::task::{JobRef, Kind, Origin, Plain};

/// A pool for the crate's own use. It keeps no thread while it has nothing to do.
pub(crate) fn internal_pool(name: &str, max: usize) -> Pool {
    let builder = Pool::builder(name).core(0).max(max).keep_alive(Duration::from_secs(2));
    let pool = builder.queue(Queue::unbounded().eager()).build().expect("valid settings");
    #[cfg(corepool_loom)]
    crate::rt::model::shut_down_at_end(&pool);
    pool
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

/// Queues `chore` on an internal pool and returns its job, or runs it here if no thread can be had.
pub(crate) fn run_on<F: FnOnce() + Send + 'static>(pool: &Pool, origin: Arc<Origin>, chore: F) -> Option<JobRef> {
    let job = JobSpec::new().build(Plain(chore), Kind::Detached, origin);
    if pool.shared().offer(&job).is_ok() {
        return Some(job);
    }
    crate::unwind::contain("a chore", job.take_closure::<F>());
    None
}
