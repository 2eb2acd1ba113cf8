//! The one place that picks std or loom primitives.
//!
//! `Arc` is always std's: no protocol in this crate synchronises through a reference count.

use std::ops::Deref;
use std::sync::PoisonError;

#[cfg(corepool_loom)]
use loom as platform;
#[cfg(not(corepool_loom))]
use std as platform;

pub(crate) use platform::sync::MutexGuard;
pub(crate) use platform::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

/// Declares a thread-local with a constant initial value.
macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        #[cfg(not(corepool_loom))]
        std::thread_local!($(#[$doc])* static $name: $ty = const { $init });
        #[cfg(corepool_loom)]
        loom::thread_local!($(#[$doc])* static $name: $ty = $init);
    };
}
pub(crate) use per_thread;

/// Declares a lazily built global. Each loom execution gets a fresh one.
macro_rules! global {
    (static $name:ident: $ty:ty = $init:expr;) => {
        #[cfg(not(corepool_loom))]
        static $name: std::sync::LazyLock<$ty> = std::sync::LazyLock::new(|| $init);
        #[cfg(corepool_loom)]
        loom::lazy_static!(static ref $name: $ty = $init;);
    };
}
pub(crate) use global;

/// A mutex that ignores poisoning: a panic in user code must not take a pool down.
#[derive(Debug)]
pub(crate) struct Mutex<T>(platform::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(platform::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks, and says whether that meant waiting.
    #[inline]
    pub(crate) fn lock_noting_wait(&self) -> (MutexGuard<'_, T>, bool) {
        #[cfg(not(corepool_loom))]
        if let Ok(guard) = self.0.try_lock() {
            return (guard, false);
        }
        (self.lock(), true)
    }
}

/// Gives a value cache lines of its own.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

impl<T> Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[cfg(corepool_loom)]
pub(crate) use modelled::{Parker, spin_until, threads};
#[cfg(not(corepool_loom))]
pub(crate) use real::{Parker, spin_until};

#[cfg(not(corepool_loom))]
mod real {
    use std::thread::{self, Thread};
    use std::time::Duration;

    use crate::clock::{self, NEVER, Nanos};

    /// Puts one thread to sleep and wakes it. A sleep may end early.
    #[derive(Clone, Debug)]
    pub(crate) struct Parker(Thread);

    impl Parker {
        pub(crate) fn for_this_thread() -> Self {
            Self(thread::current())
        }

        pub(crate) fn park_until(&self, deadline: Nanos) {
            match deadline {
                NEVER => thread::park(),
                _ => thread::park_timeout(Duration::from_nanos(deadline.saturating_sub(clock::now()))),
            }
        }

        pub(crate) fn unpark(&self) {
            self.0.unpark();
        }
    }

    /// How long a spinner keeps its core before it offers it to other threads.
    const YIELD_EVERY: Nanos = 3_000;

    /// Polls `ready` for at most `limit`, and returns its last answer.
    pub(crate) fn spin_until(limit: Nanos, ready: impl Fn() -> bool) -> bool {
        let start = clock::stamp();
        let mut yielded = start;
        while !ready() {
            let now = clock::stamp().max(yielded);
            if now - start >= limit {
                return false;
            }
            if now - yielded >= YIELD_EVERY {
                thread::yield_now();
                yielded = now;
            } else {
                std::hint::spin_loop();
            }
        }
        true
    }
}

#[cfg(corepool_loom)]
mod modelled;
