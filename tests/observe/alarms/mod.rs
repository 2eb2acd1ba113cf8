//! Alarms and notifiers. Most tests make each check themselves, so that none depends on a clock.

mod conditions;
mod delivery;
mod live;
mod mock;
mod secrets;
mod services;
#[cfg(feature = "web")]
mod web;

use std::time::Duration;

use corepool::config::AlarmConfig;
use corepool::observe::alarms::{Alarms, Builder, Condition, Kind, Notice, Subject};
use corepool::{Pool, Queue, Registry};

use crate::support::{HOUR, fixed_pool};

/// Watches a pool, and checks only when told to.
fn watching(pool: &Pool) -> Builder {
    let registry = Registry::new();
    registry.insert(pool.clone()).unwrap();
    Alarms::builder(&registry).application("shop").instance("shop-1").check_every(HOUR)
}

/// Sets thresholds, and takes the quiet period away.
fn tune(alarms: &Alarms, subject: impl Into<Subject>, change: impl FnOnce(&mut AlarmConfig)) {
    alarms.configure(subject, |alarm, notify| {
        notify.interval = Duration::ZERO;
        change(alarm);
    });
}

/// Checks, and gives the notices of that check.
fn check(alarms: &Alarms) -> Vec<Notice> {
    let last = alarms.recent().first().map(|notice| notice.id.clone());
    alarms.check();
    alarms.recent().into_iter().take_while(|notice| Some(&notice.id) != last.as_ref()).collect()
}

fn find(notices: &[Notice], kind: Kind) -> Option<Notice> {
    notices.iter().find(|notice| notice.kind == kind).cloned()
}

fn alarm(alarms: &Alarms, condition: Condition) -> Option<Notice> {
    find(&check(alarms), Kind::Alarm(condition))
}

/// A real activity alarm, from a job of this name.
fn notice_about(job: &str) -> Notice {
    let pool = fixed_pool(1, Queue::handoff());
    let alarms = watching(&pool).start().unwrap();
    pool.job().name(job.to_owned()).supply_async(|| ()).join().unwrap();
    alarm(&alarms, Condition::Activity).unwrap()
}
