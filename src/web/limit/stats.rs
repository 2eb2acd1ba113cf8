//! What a request limit reports.

use std::time::{Duration, Instant};

use crate::Peak;

/// A [`RequestLimit`](super::RequestLimit) at one instant.
///
/// Every request that has arrived is in exactly one count, `largest_in_flight` aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitStats {
    /// Requests being served, with those whose [`Permit`](super::Permit) has outlived them.
    pub in_flight: usize,
    /// Requests waiting for their turn.
    pub waiting: usize,
    /// The most requests that have been in flight at once.
    pub largest_in_flight: usize,
    /// Requests that were in flight and have ended, in any way.
    pub completed: u64,
    /// Requests refused because the line was full.
    pub rejected: u64,
    /// Requests refused because they had waited for `max_wait`.
    pub timed_out: u64,
    /// Requests dropped while they waited, as when the client disconnects.
    pub cancelled: u64,
}

/// The worst that a [`RequestLimit`](super::RequestLimit) has seen in one period.
/// See [`watch_peaks`](super::RequestLimit::watch_peaks).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitPeaks {
    /// Requests in flight.
    pub in_flight: Peak,
    /// Requests waiting for their turn.
    pub waiting: Peak,
    /// The longest wait for a turn, over or not.
    pub longest_wait: Duration,
    /// The longest time in flight, over or not.
    pub longest_run: Duration,
}

impl Default for LimitPeaks {
    fn default() -> Self {
        let none = Peak { value: 0, at: Instant::now() };
        Self { in_flight: none, waiting: none, longest_wait: Duration::ZERO, longest_run: Duration::ZERO }
    }
}
