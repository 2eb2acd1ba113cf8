//! Sleeping and spinning on real threads.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Condvar, PoisonError};
use std::thread;
use std::time::Duration;

use super::Mutex;
use crate::clock::{self, NEVER, Nanos};

const EMPTY: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

/// Puts one thread to sleep and wakes it.
///
/// It does not use `thread::park`, whose one token user code on the same thread could take or be waiting for.
#[derive(Clone, Debug)]
pub(crate) struct Parker(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    state: AtomicU8,
    lock: Mutex<()>,
    condvar: Condvar,
}

impl Parker {
    pub(crate) fn for_this_thread() -> Self {
        Self(Arc::new(Inner { state: AtomicU8::new(EMPTY), lock: Mutex::new(()), condvar: Condvar::new() }))
    }

    /// Returns once `unpark` has been called since the last return, or at `deadline`, and never sooner.
    pub(crate) fn park_until(&self, deadline: Nanos) {
        let Inner { state, lock, condvar } = &*self.0;
        let guard = lock.lock();
        if state.compare_exchange(EMPTY, PARKED, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            let is_parked = |(): &mut ()| state.load(Ordering::Relaxed) == PARKED;
            if deadline == NEVER {
                drop(condvar.wait_while(guard, is_parked).unwrap_or_else(PoisonError::into_inner));
            } else {
                let left = Duration::from_nanos(deadline.saturating_sub(clock::now()));
                drop(condvar.wait_timeout_while(guard, left, is_parked).unwrap_or_else(PoisonError::into_inner));
            }
        }
        state.swap(EMPTY, Ordering::Acquire);
    }

    pub(crate) fn unpark(&self) {
        if self.0.state.swap(NOTIFIED, Ordering::Release) == PARKED {
            // The sleeper holds the lock from its last look at the state until it is waiting.
            drop(self.0.lock.lock());
            self.0.condvar.notify_one();
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_up_survives_user_code_that_parks() {
        let parker = Parker::for_this_thread();
        parker.unpark();
        thread::park_timeout(Duration::ZERO);
        let deadline = clock::after(Duration::from_secs(20));
        parker.park_until(deadline);
        assert!(clock::now() < deadline);
    }

    #[test]
    fn a_sleep_neither_ends_at_the_threads_own_token_nor_takes_it() {
        thread::current().unpark();
        let deadline = clock::after(Duration::from_millis(5));
        Parker::for_this_thread().park_until(deadline);
        assert!(clock::now() >= deadline);

        let patience = Duration::from_secs(20);
        let deadline = clock::after(patience);
        thread::park_timeout(patience);
        assert!(clock::now() < deadline);
    }

    #[test]
    fn no_wake_up_is_lost_between_two_threads() {
        let (ping, pong) = (Parker::for_this_thread(), Parker::for_this_thread());
        let deadline = clock::after(Duration::from_secs(60));
        thread::scope(|scope| {
            scope.spawn(|| (0..2_000).for_each(|_| (ping.park_until(deadline), pong.unpark()).1));
            (0..2_000).for_each(|_| (ping.unpark(), pong.park_until(deadline)).1);
        });
        assert!(clock::now() < deadline);
    }
}
