//! Which findings become messages: quiet periods and recovery, for one subject.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant};

use super::{Condition, Kind, Notice, Subject};
use crate::config::Difference;

/// How long a condition must stay away to count as over, unless the quiet period is shorter.
const RECOVERY_DELAY: Duration = Duration::from_secs(30);
const MOST_CHANGES: usize = 50;

/// Lets one notice through in each quiet period. The latest of the others is held until the period ends.
#[derive(Default)]
struct Throttle {
    last_sent: Option<Instant>,
    pending: Option<Notice>,
    offered: u64,
}

impl Throttle {
    fn offer(&mut self, notice: Notice) {
        self.pending = Some(notice);
        self.offered += 1;
    }

    fn is_open(&self, now: Instant, quiet: Duration) -> bool {
        self.last_sent.is_none_or(|sent| now - sent >= quiet)
    }

    fn release(&mut self, now: Instant, quiet: Duration) -> Option<Notice> {
        let is_open = self.is_open(now, quiet);
        let mut notice = self.pending.take_if(|_| is_open)?;
        notice.suppressed += mem::take(&mut self.offered) - 1;
        self.last_sent = Some(now);
        Some(notice)
    }

    /// Returns how many notices were never sent.
    fn discard(&mut self) -> u64 {
        self.pending = None;
        mem::take(&mut self.offered)
    }
}

/// The history of one condition.
struct ConditionState {
    alarms: Throttle,
    recoveries: Throttle,
    last_found: Instant,
    /// Whether the last message was an alarm.
    is_raised: bool,
}

#[derive(Default)]
pub(super) struct History {
    conditions: BTreeMap<Condition, ConditionState>,
    changes: Throttle,
}

impl History {
    pub(super) fn found(&mut self, condition: Condition, alarm: Notice, now: Instant) {
        let new = || ConditionState {
            alarms: Throttle::default(),
            recoveries: Throttle::default(),
            last_found: now,
            is_raised: false,
        };
        let state = self.conditions.entry(condition).or_insert_with(new);
        state.last_found = now;
        state.alarms.offer(alarm);
    }

    /// Changes that are kept quiet add up, so that the next message has their old values too.
    pub(super) fn changed(&mut self, subject: &Subject, differences: Vec<Difference>) {
        if differences.is_empty() {
            return;
        }
        let mut changes = self.changes.pending.take().map(|pending| pending.changes).unwrap_or_default();
        changes.extend(differences);
        changes.drain(..changes.len().saturating_sub(MOST_CHANGES));
        self.changes.offer(Notice { changes, ..Notice::draft(subject, Kind::Change, "The settings changed.".into()) });
    }

    /// Forgets every condition without sending a recovery, for a subject whose alarms have been switched off.
    pub(super) fn forget_alarms(&mut self) {
        self.conditions.clear();
    }

    /// The notices to send after the check at `now`.
    pub(super) fn due(&mut self, subject: &Subject, now: Instant, quiet: Duration) -> Vec<Notice> {
        let mut due = Vec::from_iter(self.changes.release(now, quiet));
        for (&condition, state) in &mut self.conditions {
            let absent_for = now - state.last_found;
            let is_over = !absent_for.is_zero() && absent_for >= RECOVERY_DELAY.min(quiet);
            if state.is_raised && is_over && state.recoveries.is_open(now, quiet) {
                let recovery =
                    Notice::draft(subject, Kind::Recovery(condition), format!("Not seen for {absent_for:.1?}."));
                state.recoveries.offer(Notice { suppressed: state.alarms.discard(), ..recovery });
                due.extend(state.recoveries.release(now, quiet));
                state.is_raised = false;
            } else if let Some(alarm) = state.alarms.release(now, quiet) {
                due.push(alarm);
                state.is_raised = true;
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALARM: Kind = Kind::Alarm(Condition::Stall);
    const RECOVERY: Kind = Kind::Recovery(Condition::Stall);

    /// Checks each second for 20 minutes, with a quiet period of 5. Gives each message's second, kind
    /// and suppressed count.
    fn messages(is_found: impl Fn(u64) -> bool) -> Vec<(u64, Kind, u64)> {
        let (start, mut history, mut sent) = (Instant::now(), History::default(), Vec::new());
        for second in 0..1200 {
            let now = start + Duration::from_secs(second);
            if is_found(second) {
                history.found(Condition::Stall, Notice::draft(&Subject::Web, ALARM, String::new()), now);
            }
            let due = history.due(&Subject::Web, now, Duration::from_secs(300));
            sent.extend(due.iter().map(|notice| (second, notice.kind, notice.suppressed)));
        }
        sent
    }

    #[test]
    fn a_lasting_condition_is_repeated_once_in_each_quiet_period() {
        let expected = [(0, ALARM, 0), (300, ALARM, 299), (429, RECOVERY, 99)];
        assert_eq!(messages(|second| second < 400), expected);
    }

    #[test]
    fn a_spike_in_the_quiet_period_is_reported_when_that_ends() {
        let expected = [(0, ALARM, 0), (30, RECOVERY, 0), (300, ALARM, 0), (330, RECOVERY, 0)];
        assert_eq!(messages(|second| second == 0 || second == 100), expected);
    }

    #[test]
    fn any_flapping_keeps_to_the_quiet_period_and_accounts_for_every_finding() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let rarity = random.u32(1..120);
            let findings: Vec<_> = (0..500).filter(|_| random.u32(..rarity) == 0).collect();
            let sent = messages(|second| findings.contains(&second));
            for kind in [ALARM, RECOVERY] {
                let seconds: Vec<_> = sent.iter().filter(|it| it.1 == kind).map(|it| it.0).collect();
                assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] >= 300), "seed {seed}: {sent:?}");
            }
            let reported: u64 = sent.iter().map(|(_, kind, suppressed)| u64::from(*kind == ALARM) + suppressed).sum();
            assert_eq!(reported, findings.len() as u64, "seed {seed}: {sent:?}");
            assert!(sent.last().is_none_or(|last| last.1 == RECOVERY), "seed {seed}: {sent:?}");
        }
    }
}
