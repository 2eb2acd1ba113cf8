//! Starts the crate's own threads before workers can use up those that the OS allows.

use super::runtime::{self, SubmitterRuntime};
use super::{exit, spawner, thread, timer};

/// Call when a pool is built. That usually happens on an ordinary thread, whoever submits to it later.
pub(crate) fn prepare_process() {
    exit::register();
    runtime::watch_forks();
    spawner::ensure_thread();
}

/// Runs a worker's `body` on a new thread, or says why the OS refused.
pub(crate) fn spawn_worker(
    name: String,
    stack_size: Option<usize>,
    body: impl FnOnce() + Send + 'static,
) -> Result<(), String> {
    timer::ensure_thread();
    thread::spawn_thread(name, stack_size, body)?;
    // It comes after the first worker, which matters more. Whoever needs it tries again.
    let _ = SubmitterRuntime::fallback();
    Ok(())
}
