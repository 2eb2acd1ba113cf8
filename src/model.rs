//! What loom's models use to run the crate and to control its surroundings.

use std::future::Future;

use crate::Pool;
use crate::clock::NEVER;
pub use crate::rt::model::*;

/// Blocks the calling thread on `future`. Unlike `join`, it never runs a job.
pub fn block_on<F: Future>(future: F) -> F::Output {
    crate::task::block_on(NEVER, future).expect("there is no deadline")
}

/// Makes `pool` believe that its jobs are tiny and frequent, so that it spins, puts off wake-ups
/// and batches results.
pub fn assume_tiny_jobs(pool: &Pool) {
    pool.assume_tiny_jobs();
}
