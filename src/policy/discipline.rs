//! Whether a kind's oldest or newest job goes first.
//!
//! When more jobs arrive than can finish in time, some must fail. Serving the oldest first then makes
//! all the others late too, so the newest go first and the rest expire. That would also fail a load
//! which the usual order serves in full, such as a fixed number of clients that ask again at once. So
//! it begins only after a job has really missed its deadline, and the usual order is tried again and again.

use super::Backlog;
use crate::clock::Nanos;

/// The trials of one overload let the queue grow by half, then by all, then by twice its length.
const TRIALS: u32 = 3;
/// A short queue runs empty now and then even under overload, but seldom this often between two misses.
const EMPTY_QUEUES: u32 = 8;

#[derive(Default)]
pub(super) struct Discipline(Option<Overload>);

struct Overload {
    /// The time that the latest job to miss its deadline had been given.
    budget: Nanos,
    last_miss: Nanos,
    empty_queues: u32,
    trials: u32,
    phase: Phase,
}

#[derive(Clone, Copy)]
enum Phase {
    /// If starts come much closer together than `gap`, the cause has gone and the trial need not wait.
    NewestFirst { next_trial: Nanos, gap: Nanos },
    /// Oldest first. Under a real overload the queue now grows, which shows sooner than a missed deadline.
    Trial { since: Nanos, give_up_above: usize },
}

impl Phase {
    /// Trials take less than a quarter of the time, so most jobs are served at once.
    fn newest_first(budget: Nanos, last_trial: Nanos, backlog: Backlog, now: Nanos) -> Self {
        let gap = if backlog.drain_time() >= budget { backlog.gap } else { 0 };
        Self::NewestFirst { next_trial: now + 2 * budget + 3 * last_trial, gap }
    }
}

impl Discipline {
    /// A job that had been given `budget` has missed its deadline. The queue `is_too_long` if a new one would too.
    pub(super) fn missed(&mut self, budget: Nanos, is_too_long: bool, backlog: Backlog, now: Nanos) {
        if let Some(overload) = &mut self.0 {
            (overload.last_miss, overload.empty_queues) = (now, 0);
            if budget < std::mem::replace(&mut overload.budget, budget) / 8 {
                // The next trial was timed for jobs that had far longer.
                overload.phase = Phase::newest_first(budget, 0, backlog, now);
            }
            if let (Phase::Trial { since, .. }, true) = (overload.phase, is_too_long) {
                overload.phase = Phase::newest_first(overload.budget, now - since, backlog, now);
            }
        } else if is_too_long {
            let phase = Phase::newest_first(budget, 0, backlog, now);
            self.0 = Some(Overload { budget, last_miss: now, empty_queues: 0, trials: 0, phase });
        }
    }

    /// A job has come to an empty queue.
    #[inline]
    pub(super) fn queue_was_empty(&mut self, now: Nanos) {
        self.0.take_if(|overload| {
            overload.empty_queues += 1;
            overload.empty_queues >= EMPTY_QUEUES || now.saturating_sub(overload.last_miss) > 2 * overload.budget
        });
    }

    /// Begins or ends a trial if it is time to. Then, if the newest job goes next, gives the wait after which the oldest goes after all: it has then
    /// outlived the jobs that are expiring, so its own deadline is later or it has none.
    #[inline]
    pub(super) fn newest_first(&mut self, backlog: Backlog, now: Nanos) -> Option<Nanos> {
        let overload = self.0.as_mut()?;
        let budget = overload.budget;
        match overload.phase {
            Phase::NewestFirst { next_trial, gap }
                if backlog.drain_time() < budget && (now >= next_trial || 2 * backlog.gap < gap) =>
            {
                let growth = (backlog.jobs << (overload.trials % TRIALS)) / 2 + backlog.jobs.isqrt();
                overload.phase = Phase::Trial { since: now, give_up_above: backlog.jobs + growth };
                overload.trials += 1;
            }
            Phase::Trial { since, give_up_above } if backlog.jobs > give_up_above => {
                overload.phase = Phase::newest_first(budget, now - since, backlog, now);
            }
            Phase::Trial { since, .. } if now - since > Nanos::from(TRIALS + 1) * budget => self.0 = None,
            _ => {}
        }
        matches!(self.0.as_ref()?.phase, Phase::NewestFirst { .. }).then_some(budget + budget / 8)
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.0.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_follows_the_budget_of_the_jobs_that_are_missing() {
        let backlog = Backlog { jobs: 100, gap: 1_000 };
        for first in [1, 50_000] {
            let mut discipline = Discipline::default();
            discipline.missed(first, true, backlog, 0);
            discipline.missed(800, true, backlog, 10);
            assert_eq!(discipline.newest_first(backlog, 20), Some(900));
            assert_eq!(discipline.newest_first(Backlog { jobs: 1, gap: 700 }, 2_000), None, "a trial is due");
        }
    }
}
