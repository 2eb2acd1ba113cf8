//! Under overload, decides which jobs can no longer finish in time.
//!
//! A job is judged by the recent run times of its own *class*: the same closure, submitted from the
//! same line, with a timeout of the same magnitude, and with the same name if that name has been
//! seen. So a cheap job is never judged by an expensive one's record.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::clock::{MICROSECOND, NEVER, Nanos};
use crate::sync::Mutex;
use crate::task::JobRef;

/// Run times kept for each class.
const SAMPLES: usize = 32;
/// Fewer than this say nothing about a class.
const ENOUGH: usize = 3;
/// A table that reaches this many classes starts afresh.
const MOST_CLASSES: usize = 1024;
/// A job that has used less than this fraction of its time is not under pressure, and costs
/// nothing here.
const PRESSURE: u64 = 16;
/// The time that a result needs to reach its waiter.
const DELIVERY: Nanos = 500 * MICROSECOND;

pub(super) struct Triage(Mutex<Tables>);

/// Names may be unique to each job, so they must not crowd out what is known about call sites.
#[derive(Default)]
struct Tables {
    by_site: HashMap<u64, History>,
    by_name: HashMap<u64, History>,
}

#[derive(Clone, Copy)]
pub(super) struct Class {
    site: u64,
    name: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct History {
    run_times: [Nanos; SAMPLES],
    count: usize,
}

impl Triage {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Tables::default()))
    }

    /// `None` for a job that is not under pressure.
    #[inline]
    pub(super) fn class_of(&self, job: &JobRef, waited: Nanos) -> Option<Class> {
        let budget = job.deadline().saturating_sub(job.submitted());
        (job.deadline() != NEVER && waited >= budget / PRESSURE).then(|| {
            let hasher = BuildHasherDefault::<DefaultHasher>::new();
            let site = hasher.hash_one((job.work_type(), std::ptr::from_ref(job.site()), budget.checked_ilog2()));
            Class { site, name: job.options().name.as_ref().map(|name| hasher.hash_one((site, name))) }
        })
    }

    pub(super) fn record(&self, class: Class, run_time: Nanos) {
        let tables = &mut *self.0.lock();
        for (table, key) in [(&mut tables.by_site, Some(class.site)), (&mut tables.by_name, class.name)] {
            let Some(key) = key else { continue };
            if table.len() >= MOST_CLASSES && !table.contains_key(&key) {
                table.clear();
            }
            let history = table.entry(key).or_default();
            history.run_times[history.count % SAMPLES] = run_time;
            history.count = history.count.wrapping_add(1);
        }
    }

    /// `standing_since` is `NEVER` if no other job wants the worker, and then nothing is hopeless.
    pub(super) fn is_hopeless(&self, class: Class, job: &JobRef, now: Nanos, standing_since: Nanos) -> bool {
        if standing_since == NEVER {
            return false;
        }
        let tables = self.0.lock();
        let named = class.name.and_then(|name| tables.by_name.get(&name));
        let history = named.or_else(|| tables.by_site.get(&class.site));
        let Some(history) = history.copied() else { return false };
        drop(tables);
        let run_times = &history.run_times[..history.count.min(SAMPLES)];
        let budget = job.deadline().saturating_sub(job.submitted());
        let left = job.deadline().saturating_sub(now);
        run_times.len() >= ENOUGH && judge(run_times, budget, left, now.saturating_sub(standing_since))
    }
}

/// A passing burst sheds only what is certain to fail. Once the queue has stood for a whole
/// timeout there is always a fresher job to run instead, so a real risk of failing is enough.
fn judge(run_times: &[Nanos], budget: Nanos, left: Nanos, stood_for: Nanos) -> bool {
    if run_times.iter().all(|&run_time| run_time > left) {
        return true;
    }
    // A run that was longer than the whole timeout would have failed however early it started.
    let with_margin = run_times.iter().map(|&run_time| run_time + run_time / 8 + DELIVERY.min(budget / PRESSURE));
    let (mut feasible, mut too_long) = (0, 0);
    for needed in with_margin.filter(|&needed| needed <= budget) {
        feasible += 1;
        too_long += usize::from(needed > left);
    }
    stood_for >= budget && too_long * 16 > feasible
}
