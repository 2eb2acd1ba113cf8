//! Starts threads, and survives when the OS refuses one.
//!
//! They are std's threads and not tokio's blocking threads, because tokio reports a refusal only by
//! a panic, which a program built with `panic = "abort"` cannot catch.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock};
use std::thread::Builder;

use super::{fork_gate, spawner};
use crate::sync::global;
use crate::unwind;

global! {
    /// Whoever holds this for writing knows that the crate takes no thread from the OS meanwhile.
    static STARTING: RwLock<()> = RwLock::new(());
}

thread_local! {
    static IS_OWN: Cell<bool> = const { Cell::new(false) };
}

/// Whether this crate started the calling thread.
pub(super) fn is_own_thread() -> bool {
    IS_OWN.get()
}

/// Whether the calling thread could be the one that runs `main`. Only Linux tells for sure.
pub(super) fn may_be_main_thread() -> bool {
    #[cfg(target_os = "linux")]
    return nix::unistd::gettid() == nix::unistd::getpid();
    #[cfg(not(target_os = "linux"))]
    return !is_own_thread();
}

/// Runs `body` on a new thread, or says why the OS refused.
pub(crate) fn spawn_thread(
    name: String,
    stack_size: Option<usize>,
    body: impl FnOnce() + Send + 'static,
) -> Result<(), String> {
    let mut builder = Builder::new().name(name);
    if let Some(bytes) = stack_size {
        builder = builder.stack_size(bytes);
    }
    let body = move || {
        IS_OWN.set(true);
        body();
    };
    spawner::run(move || {
        let _starting = STARTING.read().unwrap_or_else(PoisonError::into_inner);
        fork_gate::spawn(builder, body).map(drop).map_err(|error| error.to_string())
    })
}

/// Makes a call in which tokio may start one thread, but only if the OS has just shown that it has one to give.
pub(super) fn let_tokio_spawn<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    spawner::run(move || {
        let _alone = STARTING.write().unwrap_or_else(PoisonError::into_inner);
        start_and_end_a_thread().map_err(|error| error.to_string())?;
        unwind::catch(call)
    })
}

#[cfg(target_os = "linux")]
fn start_and_end_a_thread() -> std::io::Result<()> {
    if let Ok(id) = fork_gate::spawn(Builder::new(), nix::unistd::gettid)?.join() {
        // A thread counts against the limits for a moment after its join, until the kernel forgets its id.
        while nix::sched::sched_getaffinity(id).is_ok() {
            std::thread::sleep(std::time::Duration::from_micros(1));
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn start_and_end_a_thread() -> std::io::Result<()> {
    fork_gate::spawn(Builder::new(), || ()).map(|thread| drop(thread.join()))
}
