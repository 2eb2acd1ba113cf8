//! How long a pool waits to try again, after the OS has refused it a thread or a resource has failed to open.

use std::ops::RangeInclusive;

use crate::clock::{MILLISECOND, Nanos};

/// The pause doubles while refusals go on.
const PAUSE: RangeInclusive<Nanos> = 10 * MILLISECOND..=1_000 * MILLISECOND;

pub(in crate::pool) struct Backoff {
    cause: String,
    pause: Nanos,
    /// `None` once the pool may try again.
    until: Option<Nanos>,
}

impl Backoff {
    /// The pause that follows `last`, and when it ends.
    pub(in crate::pool) fn after(last: Option<Self>, cause: String, now: Nanos) -> (Self, Nanos) {
        let pause = last.map_or(0, |last| 2 * last.pause).clamp(*PAUSE.start(), *PAUSE.end());
        (Self { cause, pause, until: Some(now + pause) }, now + pause)
    }

    pub(super) fn cause(&self) -> &str {
        &self.cause
    }

    #[inline]
    pub(in crate::pool) fn until(&self) -> Option<Nanos> {
        self.until
    }

    pub(super) fn expire(&mut self, now: Nanos) {
        self.until.take_if(|until| *until <= now);
    }
}
