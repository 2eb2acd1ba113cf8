//! The worst readings of a request limit, for each monitor that watches it.

use std::fmt;
use std::sync::Arc;

use super::LimitPeaks;
use super::limiter::Limiter;

/// Collects a limit's peaks for one monitor. See [`RequestLimit::watch_peaks`](super::RequestLimit::watch_peaks).
pub struct LimitPeakWatcher {
    limiter: Arc<Limiter>,
    period: usize,
}

impl LimitPeakWatcher {
    pub(super) fn new(limiter: Arc<Limiter>) -> Self {
        Self { period: limiter.open_period(), limiter }
    }

    /// The worst readings since this watcher was made or last asked. Other watchers are not affected.
    pub fn take(&mut self) -> LimitPeaks {
        self.limiter.take_peaks(self.period)
    }
}

impl Drop for LimitPeakWatcher {
    fn drop(&mut self) {
        self.limiter.close_period(self.period);
    }
}

impl fmt::Debug for LimitPeakWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitPeakWatcher").finish_non_exhaustive()
    }
}
