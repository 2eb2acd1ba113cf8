//! The most that a pool has held, so that a monitor misses no spike between two of its checks.

use std::time::{Duration, Instant};

use slab::Slab;

use crate::clock::{self, Nanos};

/// The highest reading in a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peak {
    /// The reading.
    pub value: usize,
    /// When it was first seen.
    pub at: Instant,
}

/// The most that a pool held in a period. See [`Pool::watch_peaks`](crate::Pool::watch_peaks).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peaks {
    /// Workers that had a job, or had been promised one.
    pub busy: Peak,
    /// Jobs in the queue.
    pub queued: Peak,
    /// The longest wait of a job that then timed out, was cancelled or was discarded without starting.
    /// Those that ran are in [`Stats::wait_time`](crate::Stats::wait_time).
    pub longest_unserved_wait: Duration,
}

/// Each reading is kept with when it was first seen.
#[derive(Clone, Copy, Default)]
struct Marks {
    busy: (usize, Nanos),
    queued: (usize, Nanos),
    unserved_wait: Nanos,
}

impl Marks {
    #[inline]
    fn raise_to(&mut self, other: Self) {
        for (mark, reading) in [(&mut self.busy, other.busy), (&mut self.queued, other.queued)] {
            if reading.0 > mark.0 {
                *mark = reading;
            }
        }
        self.unserved_wait = self.unserved_wait.max(other.unserved_wait);
    }
}

/// Keeps a period for each watcher, at a cost for each job that does not depend on their number.
pub(in crate::pool) struct PeakTracker {
    /// Since any watcher last began a period.
    latest: Marks,
    /// Each watcher's period before that.
    earlier: Slab<Marks>,
}

impl PeakTracker {
    /// The watcher that is there from the start.
    pub(in crate::pool) const FIRST_WATCHER: usize = 0;

    pub(in crate::pool) fn new() -> Self {
        Self { latest: Marks::default(), earlier: Slab::from_iter([(Self::FIRST_WATCHER, Marks::default())]) }
    }

    #[inline]
    pub(in crate::pool) fn note(&mut self, busy: usize, queued: usize, now: Nanos) {
        self.latest.raise_to(Marks { busy: (busy, now), queued: (queued, now), unserved_wait: 0 });
    }

    /// A job has left the queue without starting.
    pub(in crate::pool) fn note_unserved(&mut self, waited: Nanos) {
        self.latest.raise_to(Marks { unserved_wait: waited, ..Marks::default() });
    }

    fn close_latest(&mut self) {
        let latest = std::mem::take(&mut self.latest);
        self.earlier.iter_mut().for_each(|(_, marks)| marks.raise_to(latest));
    }

    pub(in crate::pool) fn add_watcher(&mut self) -> usize {
        self.close_latest();
        self.earlier.insert(Marks::default())
    }

    pub(in crate::pool) fn remove_watcher(&mut self, watcher: usize) {
        self.earlier.remove(watcher);
    }

    /// Ends the watcher's period, and begins its next.
    pub(in crate::pool) fn take(&mut self, watcher: usize) -> Peaks {
        self.close_latest();
        let (marks, now, instant) = (std::mem::take(&mut self.earlier[watcher]), clock::now(), Instant::now());
        let peak = |(value, at): (usize, Nanos)| {
            let at = instant.checked_sub(Duration::from_nanos(now.saturating_sub(at))).filter(|_| value > 0);
            Peak { value, at: at.unwrap_or(instant) }
        };
        let longest_unserved_wait = Duration::from_nanos(marks.unserved_wait);
        Peaks { busy: peak(marks.busy), queued: peak(marks.queued), longest_unserved_wait }
    }
}
