//! The pool's one alarm: for its jobs' deadlines, its wait budget, and retrying a refused thread.

use super::Shared;
use super::state::{Duty, Locked};
use crate::clock::{self, NEVER, Nanos};
use crate::rt::timer::{self, Key};
use crate::sync::Ordering;
use crate::task::{Abort, Error, JobRef};

impl Shared {
    pub(super) fn set_alarm(&self, at: Nanos) {
        let _setter = self.alarm_setter.lock();
        let later = self.alarm_at.load(Ordering::Relaxed);
        if at < later {
            timer::clear(Key { at: later, owner: self.alarm_id });
            timer::set(Key { at, owner: self.alarm_id }, self.alarm.clone());
            self.alarm_at.store(at, Ordering::Relaxed);
        }
    }

    pub(super) fn clear_alarm(&self) {
        let _setter = self.alarm_setter.lock();
        timer::clear(Key { at: self.alarm_at.swap(NEVER, Ordering::Relaxed), owner: self.alarm_id });
    }

    pub(super) fn ring(&self) {
        self.clear_alarm();
        let mut need_timers = Vec::new();
        let over_budget = self.update(|pool| {
            let state = &mut **pool;
            let jobs = state.queue.take_fresh().chain(state.roster.jobs());
            need_timers.extend(jobs.filter(|job| job.give_own_timer()).cloned());
            pool.resume_growth(false);
            let retry = pool.growth_resumes_at().map(Duty::SetAlarm);
            pool.duties.extend(retry);
            pool.take_over_budget()
        });
        need_timers.iter().for_each(|job| job.set_timer());
        if let Some(first) = over_budget.first().cloned() {
            super::chores::run_for(&first, move || over_budget.iter().for_each(|job| job.fail(Error::TimedOut)));
        }
    }
}

impl Locked<'_> {
    /// Sets the alarm for when the oldest job will have waited too long.
    #[inline]
    pub(super) fn time_wait_budget(&mut self) {
        if self.limits.max_wait != NEVER
            && !self.budget_is_timed
            && let Some(oldest) = self.queue.oldest_submitted()
        {
            self.budget_is_timed = true;
            self.duties.push(Duty::SetAlarm(oldest.saturating_add(self.limits.max_wait)));
        }
    }

    fn take_over_budget(&mut self) -> Vec<JobRef> {
        self.budget_is_timed = false;
        let (now, max_wait) = (clock::now(), self.limits.max_wait);
        let mut expired = Vec::new();
        while let Some(job) = self.queue.oldest().filter(|job| job.submitted().saturating_add(max_wait) <= now).cloned()
        {
            self.withdraw(&job, Abort::TimedOut);
            expired.push(job);
        }
        expired
    }
}
