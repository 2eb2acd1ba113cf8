//! How many jobs a consumer claims ahead.

use std::time::Instant;

/// The most jobs held beyond two for each worker.
const MAX_AHEAD: f64 = 4096.0;
/// How long an ended job counts, on average, in seconds.
const MEMORY: f64 = 0.1;

/// Follows the pace: quick jobs need large claims to share commits, and slow ones are better left
/// for other consumers.
pub(super) struct Window {
    ended_lately: f64,
    updated: Instant,
}

impl Window {
    pub(super) fn new() -> Self {
        Self { ended_lately: 0.0, updated: Instant::now() }
    }

    pub(super) fn record(&mut self, ended: usize) {
        let before = std::mem::replace(&mut self.updated, Instant::now());
        self.ended_lately = self.ended_lately * (-(self.updated - before).as_secs_f64() / MEMORY).exp() + ended as f64;
    }

    pub(super) fn size(&self, workers: usize) -> usize {
        // The first job to end says nothing of a pace.
        2 * workers + (2.0 * (self.ended_lately - 1.0)).clamp(0.0, MAX_AHEAD) as usize
    }
}
