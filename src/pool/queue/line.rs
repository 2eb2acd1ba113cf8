//! Those who wait for room, first come first served.
//!
//! A waiter whose key is taken cannot use an idle worker. Waiters with no key may then pass it.
//! Those with a key stay in order, which keeps each key's jobs in order at a constant cost.

use super::lane::Lane;
use crate::task::JobRef;

#[derive(Default)]
pub(super) struct Line {
    /// They all have keys, and came before all of `rest`.
    passed: Lane,
    rest: Lane,
}

impl Line {
    pub(super) fn push(&mut self, waiter: JobRef) {
        self.rest.push(waiter);
    }

    /// `may_go` says whether there is room for a job with that key.
    pub(super) fn take_next(&mut self, may_go: impl Fn(u64) -> bool) -> Option<JobRef> {
        loop {
            if self.passed.first().and_then(|waiter| waiter.options().key).is_some_and(&may_go) {
                return self.passed.take_first();
            }
            let waiter = self.rest.take_first()?;
            if waiter.options().key.is_none() {
                return Some(waiter);
            }
            self.passed.push(waiter);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &JobRef> {
        self.passed.iter().chain(self.rest.iter())
    }

    /// `live` is an upper bound.
    pub(super) fn compact(&mut self, live: usize) {
        self.passed.compact(live);
        self.rest.compact(live);
    }
}
