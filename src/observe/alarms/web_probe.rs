//! Reading the web limit. It keeps only counts, so its peaks and times are what those prove.

use std::mem;
use std::time::{Duration, Instant};

use super::changes::web_changes;
use super::reading::{Level, Reading, StallClock};
use crate::config::Difference;
use crate::web::{LimitSettings, LimitStats, RequestLimit};

/// What the last check saw of the limit.
pub(super) struct WebProbe {
    limit: RequestLimit,
    stats: LimitStats,
    settings: LimitSettings,
    stall: StallClock,
    waiting: Cohort,
    in_flight: Cohort,
}

impl WebProbe {
    pub(super) fn from_now(limit: RequestLimit) -> Self {
        let (stats, settings) = (limit.stats(), limit.settings());
        Self { limit, stats, settings, stall: StallClock::default(), waiting: Cohort(None), in_flight: Cohort(None) }
    }

    pub(super) fn read(&mut self, now: Instant) -> (Reading, Vec<Difference>) {
        let before = mem::replace(&mut self.stats, self.limit.stats());
        let old_settings = mem::replace(&mut self.settings, self.limit.settings());
        let (stats, settings) = (self.stats, self.settings);
        let (rejected, timed_out) = (stats.rejected - before.rejected, stats.timed_out - before.timed_out);

        // A refusal proves that the line was full, and any wait that every place was taken.
        let has_waited = stats.waiting > 0 || timed_out > 0 || stats.cancelled > before.cancelled;
        let (max_waiting, max_in_flight) = (settings.get_max_waiting(), settings.get_max_in_flight());
        let is_unchanged = settings == old_settings;
        let queued = if is_unchanged && rejected > 0 { max_waiting } else { 0 };
        let busy = match stats.largest_in_flight {
            _ if is_unchanged && (has_waited || rejected > 0) => max_in_flight,
            record if is_unchanged && record > before.largest_in_flight => record,
            _ => 0,
        };
        let expired = settings.get_max_wait().filter(|_| is_unchanged && timed_out > 0).unwrap_or_default();
        let left_the_line = stats.completed + stats.in_flight as u64 + stats.timed_out + stats.cancelled;
        let reading = Reading {
            queued: Level { peak: queued.max(stats.waiting), limit: max_waiting, at: now },
            busy: Level { peak: busy.max(stats.in_flight), limit: max_in_flight, at: now },
            rejections: rejected + timed_out,
            longest_wait: expired.max(self.waiting.oldest(stats.waiting, left_the_line, now)),
            longest_run: self.in_flight.oldest(stats.in_flight, stats.completed, now),
            stalled_for: self.stall.read(has_waited || rejected > 0, stats.completed, now),
        };
        (reading, web_changes(&old_settings, &settings))
    }
}

/// The requests that one check saw: when, and the count of leavers by which all of them may be gone.
struct Cohort(Option<(Instant, u64)>);

impl Cohort {
    /// Until as many have left as were there, one of them is still there.
    fn oldest(&mut self, present: usize, left: u64, now: Instant) -> Duration {
        let remaining = self.0.filter(|(_, all_gone)| left < *all_gone);
        let (seen, _) = *self.0.insert(remaining.unwrap_or((now, left + present as u64)));
        now - seen
    }
}
