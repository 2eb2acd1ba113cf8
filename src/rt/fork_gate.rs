//! Holds a fork back while one of the crate's threads is starting or ending.
//!
//! At those times a thread takes a lock inside std. A child that inherited it locked could never start a thread.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Builder, JoinHandle};
use std::time::{Duration, Instant};

use crate::sys;

/// A fork from a signal handler may have interrupted the very thread that it waits for.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

// Each side counts itself in and then reads the other's count, so at least one sees the other.
static FORKS: AtomicUsize = AtomicUsize::new(0);
static PERMITS: AtomicUsize = AtomicUsize::new(0);

/// No fork happens while one of these exists.
pub(super) struct Permit(());

impl Permit {
    pub(super) fn acquire() -> Self {
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.swap(true, SeqCst) {
            sys::at_fork(Some(before_fork), Some(in_parent), Some(in_child));
        }
        loop {
            PERMITS.fetch_add(1, SeqCst);
            if FORKS.load(SeqCst) == 0 {
                return Self(());
            }
            PERMITS.fetch_sub(1, SeqCst);
            wait_for_zero(&FORKS);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        PERMITS.fetch_sub(1, SeqCst);
    }
}

/// Starts a thread that holds a permit until `body` begins, and again from when it ends.
pub(super) fn spawn<T: Send + 'static>(
    builder: Builder,
    body: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    // std is done with a thread before it destroys the thread's locals, the youngest first.
    thread_local!(static ENDING: Cell<Option<Permit>> = const { Cell::new(None) });
    let starting = Permit::acquire();
    builder.spawn(move || {
        drop(starting);
        let output = body();
        ENDING.set(Some(Permit::acquire()));
        output
    })
}

fn wait_for_zero(count: &AtomicUsize) {
    let start = Instant::now();
    while count.load(SeqCst) > 0 && start.elapsed() < LONGEST_WAIT {
        thread::sleep(Duration::from_micros(1));
    }
}

extern "C" fn before_fork() {
    FORKS.fetch_add(1, SeqCst);
    wait_for_zero(&PERMITS);
}

extern "C" fn in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    FORKS.store(0, SeqCst);
    PERMITS.store(0, SeqCst);
}
