//! What all threads share about one resource.

use std::sync::Arc;

use super::ResourceCounters;
use crate::clock::Nanos;
use crate::pool::admission::Backoff;
use crate::sync::{AtomicBool, Mutex, Ordering};

pub(in crate::pool) struct Source {
    pub(super) counters: Arc<ResourceCounters>,
    state: Mutex<State>,
    /// The pool's lock orders it, since that is taken to wake the workers.
    is_dropped: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The workers that have an instance, or are opening one.
    holders: usize,
    backoff: Option<Backoff>,
}

impl Source {
    pub(in crate::pool) fn new(counters: Arc<ResourceCounters>) -> Arc<Self> {
        Arc::new(Self { counters, state: Mutex::new(State::default()), is_dropped: AtomicBool::new(false) })
    }

    /// When the next attempt to open an instance may start.
    pub(in crate::pool) fn retry_at(&self) -> Nanos {
        self.state.lock().retry_at()
    }

    pub(super) fn opened(&self) {
        self.state.lock().backoff = None;
        let mut counts = self.counters.lock();
        counts.open += 1;
        counts.opened += 1;
    }

    /// An attempt has failed, which was made after the pause that ended at `waited_until`.
    pub(in crate::pool) fn failed_to_open(&self, cause: String, waited_until: Nanos, now: Nanos) {
        self.counters.lock().failed_to_open += 1;
        let mut state = self.state.lock();
        // Attempts that waited out the same pause lengthen the next one only once.
        if state.retry_at() <= waited_until {
            state.backoff = Some(Backoff::after(state.backoff.take(), cause, now).0);
        }
    }

    /// The user's last handle has gone. Returns whether any worker has an instance to close.
    pub(in crate::pool) fn mark_dropped(&self) -> bool {
        self.is_dropped.store(true, Ordering::Relaxed);
        self.state.lock().holders > 0
    }

    pub(super) fn is_dropped(&self) -> bool {
        self.is_dropped.load(Ordering::Relaxed)
    }

    pub(super) fn add_holder(&self) {
        self.state.lock().holders += 1;
    }

    pub(super) fn remove_holder(&self) {
        self.state.lock().holders -= 1;
    }

    /// Removes a holder if there are more than `wanted`. Otherwise returns how many there are.
    pub(super) fn remove_surplus_holder(&self, wanted: usize) -> Result<(), usize> {
        let mut state = self.state.lock();
        if state.holders <= wanted {
            return Err(state.holders);
        }
        state.holders -= 1;
        Ok(())
    }
}

impl State {
    fn retry_at(&self) -> Nanos {
        self.backoff.as_ref().and_then(Backoff::until).unwrap_or(0)
    }
}
