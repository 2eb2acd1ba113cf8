//! The jobs and `submit` calls that wait for room, first come first served.
//!
//! A waiter whose key is taken cannot use an idle worker. Waiters with no key may then pass it.
//! Those with a key stay in order, which keeps each key's jobs in order at a constant cost.

use crate::policy::JobList;
use crate::task::JobRef;

#[derive(Default)]
pub(super) struct Waiters {
    /// Waiters with keys that others have passed. They all came before any in `rest`.
    passed: JobList<JobRef>,
    rest: JobList<JobRef>,
}

impl Waiters {
    pub(super) fn push(&mut self, waiter: JobRef) {
        self.rest.push(waiter);
    }

    /// `may_go` says whether there is room for a job with that key.
    pub(super) fn take_next(&mut self, may_go: impl Fn(u64) -> bool) -> Option<JobRef> {
        loop {
            if self.passed.first().and_then(|waiter| waiter.options().key).is_some_and(&may_go) {
                return self.passed.pop_first();
            }
            let waiter = self.rest.pop_first()?;
            if waiter.options().key.is_none() {
                return Some(waiter);
            }
            self.passed.push(waiter);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &JobRef> {
        self.passed.iter().chain(self.rest.iter())
    }

    /// Drops dead entries if that is worth it. At most `live` are waiting.
    pub(super) fn compact(&mut self, live: usize) {
        self.passed.compact(live);
        self.rest.compact(live);
    }
}
