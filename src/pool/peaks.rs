//! The most that a pool has held, so that a monitor misses no spike between two of its checks.

use std::time::{Duration, Instant};

use super::Pool;
use super::state::Locked;
use crate::clock::{self, Nanos};
use crate::task::JobRef;

/// The highest reading since the last [`Pool::take_peaks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peak {
    /// The reading.
    pub value: usize,
    /// When it was first seen.
    pub at: Instant,
}

/// See [`Pool::take_peaks`].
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

#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    busy: (usize, Nanos),
    queued: (usize, Nanos),
    unserved_wait: Nanos,
}

impl Marks {
    pub(super) fn note_unserved(&mut self, job: &JobRef) {
        self.unserved_wait = self.unserved_wait.max(clock::stamp().saturating_sub(job.submitted()));
    }
}

impl Locked<'_> {
    /// Counts rise only while the intake is held, so call it then, before any job leaves.
    #[inline]
    pub(super) fn note_peaks(&mut self) {
        let (busy, queued) = (self.roster.busy() + self.queue.runnable().min(self.free()), self.queued());
        let marks = &mut self.marks;
        for (mark, reading) in [(&mut marks.busy, busy), (&mut marks.queued, queued)] {
            if reading > mark.0 {
                *mark = (reading, clock::now());
            }
        }
    }
}

impl Pool {
    /// The most busy workers and the longest queue since the last call, or since the pool was built.
    ///
    /// Each call starts a new period, so a pool should have one caller.
    pub fn take_peaks(&self) -> Peaks {
        let marks = self.shared().update(|pool| {
            let now = clock::now();
            std::mem::replace(&mut pool.marks, Marks { busy: (0, now), queued: (0, now), unserved_wait: 0 })
        });
        let (now, instant) = (clock::now(), Instant::now());
        let peak = |(value, at): (usize, Nanos)| {
            let at = instant.checked_sub(Duration::from_nanos(now.saturating_sub(at))).filter(|_| at > 0);
            Peak { value, at: at.unwrap_or(instant) }
        };
        let longest_unserved_wait = Duration::from_nanos(marks.unserved_wait);
        Peaks { busy: peak(marks.busy), queued: peak(marks.queued), longest_unserved_wait }
    }
}
