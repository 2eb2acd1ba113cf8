//! What a pool has learnt about its jobs. It decides only speed, never whether a job runs.

use crate::clock::{MICROSECOND, MILLISECOND, Nanos};

/// Jobs that average less than the shortest timed sleep are computing, not blocking, so more
/// workers than cores would only take turns.
pub(super) const SHORT: Nanos = 60 * MICROSECOND;
/// Roughly how long a sleeping thread takes to get going.
pub(super) const WAKE_UP: Nanos = 25 * MICROSECOND;
/// Jobs this small are worth waiting for on the spot.
const TINY: Nanos = MICROSECOND;
/// One preempted job must not outweigh hundreds of others.
const LONGEST_SAMPLE: Nanos = MILLISECOND;
/// The mean follows about this many jobs.
const MEMORY: u32 = 64;

#[repr(C)]
pub(super) struct Pace {
    /// The running mean of run times, times `MEMORY`.
    weighted_run: u32,
    /// Jobs finished since the watch's last tick.
    pub(super) finished: u16,
    /// The watch will tick.
    pub(super) is_watched: bool,
    /// Patience has failed: wake a worker for every job until the queue is empty.
    pub(super) is_rushed: bool,
    /// The last idle spell was short enough to spin through.
    pub(super) spinning_pays: bool,
    pub(super) last_idle: Nanos,
}

impl Pace {
    /// Until shown otherwise, jobs block.
    pub(super) fn new() -> Self {
        let weighted_run = 2 * SHORT as u32 * MEMORY;
        Self { weighted_run, finished: 0, is_watched: false, is_rushed: false, spinning_pays: false, last_idle: 0 }
    }

    #[inline]
    pub(super) fn record(&mut self, run_time: Nanos) {
        self.weighted_run = self.weighted_run - self.weighted_run / MEMORY + run_time.min(LONGEST_SAMPLE) as u32;
        self.finished = self.finished.saturating_add(1);
    }

    #[inline]
    pub(super) fn mean_run(&self) -> Nanos {
        (self.weighted_run / MEMORY).into()
    }

    /// Whether a busy worker will probably be back before a woken one could arrive.
    #[inline]
    pub(super) fn is_brisk(&self) -> bool {
        self.mean_run() < SHORT && !self.is_rushed
    }

    pub(super) fn is_tiny(&self) -> bool {
        self.mean_run() < TINY
    }

    #[cfg(corepool_loom)]
    pub(super) fn assume_tiny_jobs(&mut self) {
        self.weighted_run = 0;
        self.spinning_pays = true;
    }
}
