//! How busy a pool has been of late, and how well it copes.

use crate::console::latency::Latency;
use crate::console::snapshot::{Counts, Levels, PoolState};

const STALLED_AFTER_MS: u64 = 10_000;

/// A pool's state. The variants are ordered from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::console) enum Health {
    Down,
    Stalled,
    Rejecting,
    TimingOut,
    Saturated,
    PartlyDown,
    Behind,
    ShutDown,
    Healthy,
    Idle,
}

/// The levels now, and the rest over the last few samples. Rates are per second.
pub(in crate::console) struct Load {
    pub(in crate::console) levels: Levels,
    pub(in crate::console) completed: f64,
    pub(in crate::console) failed: f64,
    pub(in crate::console) rejected: f64,
    pub(in crate::console) timed_out: f64,
    pub(in crate::console) wait: Latency,
    pub(in crate::console) run: Latency,
}

impl Load {
    pub(super) fn between(earlier: &PoolState, now: &PoolState, millis: u64) -> Self {
        let rate = |count: fn(&Counts) -> u64| {
            count(&now.counts).saturating_sub(count(&earlier.counts)) as f64 * 1e3 / millis.max(1) as f64
        };
        Self {
            levels: now.levels,
            completed: rate(|counts| counts.completed),
            failed: rate(|counts| counts.failed),
            rejected: rate(|counts| counts.rejected),
            timed_out: rate(|counts| counts.timed_out),
            wait: now.wait.since(&earlier.wait),
            run: now.run.since(&earlier.run),
        }
    }

    pub(super) fn total<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let level = |of: fn(&Levels) -> u64| parts.clone().fold(0, |sum: u64, it| sum.saturating_add(of(&it.levels)));
        let rate = |of: fn(&Self) -> f64| parts.clone().fold(0.0, |sum, it| sum + of(it));
        Self {
            levels: Levels {
                active: level(|it| it.active),
                threads: level(|it| it.threads),
                max: level(|it| it.max),
                limit: Some(level(Levels::limit_in_force)),
                queued: level(|it| it.queued),
                capacity: parts.clone().try_fold(0, |sum: u64, it| Some(sum.saturating_add(it.levels.capacity?))),
            },
            completed: rate(|it| it.completed),
            failed: rate(|it| it.failed),
            rejected: rate(|it| it.rejected),
            timed_out: rate(|it| it.timed_out),
            wait: Latency::merged(parts.clone().map(|it| &it.wait)),
            run: Latency::merged(parts.map(|it| &it.run)),
        }
    }

    pub(super) fn health(&self, state: &PoolState, is_behind: bool) -> Health {
        let Levels { active, queued, capacity, .. } = self.levels;
        let is_nearly_full = capacity.is_some_and(|capacity| queued as f64 >= capacity as f64 * 0.8);
        let findings = [
            (Health::ShutDown, state.is_shut_down),
            (Health::Stalled, state.oldest_wait_ms >= STALLED_AFTER_MS && self.completed == 0.0),
            (Health::Rejecting, self.rejected > 0.0),
            (Health::TimingOut, self.timed_out > 0.0),
            (Health::Saturated, queued > 0 && (active >= self.levels.limit_in_force() || is_nearly_full)),
            (Health::Behind, is_behind),
            (Health::Healthy, active > 0 || self.completed > 0.0),
        ];
        findings.into_iter().find(|(_, is_so)| *is_so).map_or(Health::Idle, |(health, _)| health)
    }
}
