//! Reading the web limit.

use std::mem;
use std::time::Instant;

use super::changes::web_changes;
use super::reading::{Level, Reading, StallClock};
use crate::Peak;
use crate::config::Difference;
use crate::web::{LimitPeakWatcher, LimitSettings, LimitStats, RequestLimit};

/// What the last check saw of the limit.
pub(super) struct WebProbe {
    limit: RequestLimit,
    peaks: LimitPeakWatcher,
    stats: LimitStats,
    settings: LimitSettings,
    stall: StallClock,
}

impl WebProbe {
    pub(super) fn from_now(limit: RequestLimit) -> Self {
        let (peaks, stats, settings) = (limit.watch_peaks(), limit.stats(), limit.settings());
        Self { limit, peaks, stats, settings, stall: StallClock::default() }
    }

    pub(super) fn read(&mut self, now: Instant) -> (Reading, Vec<Difference>) {
        let before = mem::replace(&mut self.stats, self.limit.stats());
        let old_settings = mem::replace(&mut self.settings, self.limit.settings());
        let (stats, settings) = (self.stats, self.settings);
        let (rejected, timed_out) = (stats.rejected - before.rejected, stats.timed_out - before.timed_out);
        let peaks = self.peaks.take();
        // The peak may be from before a limit was lowered, and must not be held against the new one.
        let level = |peak: Peak, limit: fn(&LimitSettings) -> usize| Level {
            peak: peak.value,
            limit: limit(&old_settings).max(limit(&settings)),
            at: peak.at,
        };
        let reading = Reading {
            queued: level(peaks.waiting, LimitSettings::get_max_waiting),
            busy: level(peaks.in_flight, LimitSettings::get_max_in_flight),
            rejections: rejected + timed_out,
            longest_wait: peaks.longest_wait,
            longest_run: peaks.longest_run,
            stalled_for: self.stall.read(peaks.waiting.value > 0 || rejected > 0, stats.completed, now),
        };
        (reading, web_changes(&old_settings, &settings))
    }
}
