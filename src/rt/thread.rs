//! Starts tokio blocking threads.
//!
//! Each thread is the only one of a private runtime that has no drivers. The application's runtime
//! would hang at exit on a long-lived loop, and share its thread limit with `tokio::fs`. A runtime
//! shared between workers would hide a refused thread: once it has one, it queues silently.

use std::cell::Cell;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Id, Runtime};

use crate::unwind;

thread_local! {
    static PRIVATE_RUNTIME: Cell<Option<Id>> = const { Cell::new(None) };
}

/// Whether `runtime` is the one that carries this thread, which nobody drives.
pub(super) fn is_private(runtime: &Handle) -> bool {
    PRIVATE_RUNTIME.get() == Some(runtime.id())
}

/// The timer thread starts first, so that timeouts still fire once workers have used up the OS.
pub(crate) fn spawn_worker(
    name: String,
    stack_size: Option<usize>,
    body: impl FnOnce() + Send + 'static,
) -> Result<(), String> {
    super::timer::ensure_thread();
    spawn_thread(name, stack_size, body)
}

/// Runs `body` on a new thread, or says why the OS refused.
pub(crate) fn spawn_thread(
    name: String,
    stack_size: Option<usize>,
    body: impl FnOnce() + Send + 'static,
) -> Result<(), String> {
    let mut builder = Builder::new_current_thread();
    builder.thread_name(name).max_blocking_threads(1);
    if let Some(bytes) = stack_size {
        builder.thread_stack_size(bytes);
    }
    let runtime = builder.build().map_err(|error| error.to_string())?;
    let handle = runtime.handle().clone();
    let (id, runtime) = (handle.id(), EndsInBackground(Some(runtime)));
    // tokio reports a refused thread by panicking.
    unwind::catch(|| {
        handle.spawn_blocking(move || {
            let _runtime = runtime;
            PRIVATE_RUNTIME.set(Some(id));
            body();
        });
    })
}

/// A runtime that can be dropped anywhere, its own thread included.
struct EndsInBackground(Option<Runtime>);

impl Drop for EndsInBackground {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// How many threads can compute at once.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
