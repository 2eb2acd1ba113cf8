//! What happened between two checks, and which thresholds it reached.

use std::time::{Duration, Instant, SystemTime};

use super::{Condition, Kind, Notice, Subject};
use crate::config::AlarmConfig;

/// The worst of one period, for a pool or the web limit.
pub(super) struct Reading {
    pub(super) queued: Level,
    pub(super) busy: Level,
    pub(super) rejections: u64,
    pub(super) longest_wait: Duration,
    pub(super) longest_run: Duration,
    pub(super) stalled_for: Duration,
}

/// The peak of a count, its limit, and the time of the peak.
pub(super) struct Level {
    pub(super) peak: usize,
    /// What the peak is measured against. Zero means that this level raises no alarm.
    pub(super) limit: usize,
    pub(super) at: Instant,
}

impl Level {
    /// A level that raises no alarm.
    pub(super) fn none(at: Instant) -> Self {
        Self { peak: 0, limit: 0, at }
    }

    pub(super) fn percent(&self) -> f64 {
        100.0 * self.peak as f64 / self.limit.max(1) as f64
    }
}

impl Reading {
    /// An alarm for each threshold that is reached.
    pub(super) fn alarms(&self, subject: &Subject, rules: &AlarmConfig) -> Vec<(Condition, Notice)> {
        let (job, workers) = if *subject == Subject::Web { ("request", "places") } else { ("job", "workers") };
        let mut alarms = Vec::new();
        let mut raise = |condition, (value, threshold): (f64, f64), ago: Duration, summary| {
            let draft = Notice::draft(subject, Kind::Alarm(condition), summary);
            let at = SystemTime::now() - ago;
            alarms.push((condition, Notice { at, value: Some(value), threshold: Some(threshold), ..draft }));
        };

        for (condition, level @ &Level { peak, limit, at }, threshold) in [
            (Condition::QueueFill, &self.queued, rules.queue_threshold),
            (Condition::Activity, &self.busy, rules.active_threshold),
        ] {
            let percent = level.percent();
            if peak > 0 && limit > 0 && percent >= f64::from(threshold) {
                let what = match condition {
                    Condition::QueueFill => format!("The queue held {peak} of {limit} {job}s"),
                    _ => format!("{peak} of {limit} {workers} were busy"),
                };
                let summary = format!("{what}: {}% (threshold {threshold}%).", percent.floor());
                raise(condition, (percent, threshold.into()), at.elapsed(), summary);
            }
        }

        let (count, threshold) = (self.rejections, rules.reject_threshold.max(1) as u64);
        if count >= threshold {
            let plural = if count == 1 { " was" } else { "s were" };
            let summary = format!("{count} {job}{plural} turned away between two checks (threshold {threshold}).");
            raise(Condition::Rejections, (count as f64, threshold as f64), Duration::ZERO, summary);
        }

        for (condition, time, threshold) in [
            (Condition::LongWait, self.longest_wait, rules.wait_threshold),
            (Condition::LongRun, self.longest_run, rules.run_threshold),
            (Condition::Stall, self.stalled_for, Some(rules.stall_threshold)),
        ] {
            if let Some(threshold) = threshold.filter(|threshold| !time.is_zero() && time >= *threshold) {
                let what = match condition {
                    Condition::LongWait => format!("A {job} waited"),
                    Condition::LongRun => format!("A {job} ran"),
                    _ => format!("Work is waiting, and no {job} has ended"),
                };
                let summary = format!("{what} for at least {time:.1?} (threshold {threshold:?}).");
                raise(condition, (time.as_secs_f64(), threshold.as_secs_f64()), Duration::ZERO, summary);
            }
        }
        alarms
    }
}

/// Times how long every check has found work waiting and none completed.
#[derive(Default)]
pub(super) struct StallClock {
    /// When that was first found, and the count of completed work then.
    since: Option<(Instant, u64)>,
}

impl StallClock {
    pub(super) fn read(&mut self, has_demand: bool, completed: u64, now: Instant) -> Duration {
        let unbroken = self.since.filter(|(_, before)| *before == completed);
        self.since = has_demand.then(|| unbroken.unwrap_or((now, completed)));
        self.since.map_or(Duration::ZERO, |(since, _)| now - since)
    }
}
