//! Alarms and the state of the settings, without the words that could quote a document or its variables.

use super::clipped;
use crate::config::edit::Target;
use crate::config::{Error, Status};
use crate::console::snapshot::{Alarm, SettingsState};
use crate::observe::alarms::{Alarms, Condition, Kind, Notice, Subject};

const MOST_ALARMS: usize = 100;

pub(super) fn settings_state(status: Status) -> SettingsState {
    let refusal = |error| match error {
        Error::Invalid(faults) => match faults.iter().find_map(|fault| fault.line) {
            Some(line) => format!("It refused the settings, for a fault on line {line}."),
            None => "It refused the settings, for a fault in them.".to_owned(),
        },
        _ => "It cannot find the settings.".to_owned(),
    };
    let outage = status.source_error.map(|_| "It cannot read the settings.".to_owned());
    SettingsState { version: status.version, trouble: outage.or(status.refusal.map(refusal)) }
}

pub(super) fn recent(alarms: &Alarms) -> Vec<Alarm> {
    alarms.recent().into_iter().filter_map(alarm).take(MOST_ALARMS).collect()
}

fn alarm(notice: Notice) -> Option<Alarm> {
    let (condition, is_over) = match notice.kind {
        Kind::Alarm(condition) => (condition, false),
        Kind::Recovery(condition) => (condition, true),
        Kind::Change => return None,
    };
    let (pool, backlog) = match notice.subject {
        Subject::Pool(name) => (Some(Target::Pool(name)), None),
        Subject::Web => (Some(Target::Web), None),
        Subject::Backlog(name) => (None, Some(name)),
        Subject::Settings => return None,
    };
    let summary = if condition == Condition::StoreDown { "The instance's log has the cause." } else { &notice.summary };
    let age_seconds = notice.at.elapsed().unwrap_or_default().as_secs();
    Some(Alarm { pool, backlog, condition: condition.to_string(), is_over, summary: clipped(summary), age_seconds })
}
