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

#[derive(Clone, Copy, Default)]
pub(super) enum Discipline {
    #[default]
    OldestFirst,
    NewestFirst {
        /// The time that the job which missed its deadline had been given.
        budget: Nanos,
        next_trial: Nanos,
        /// If starts come much closer together than this, the cause has gone and the trial need not wait.
        gap: Nanos,
        trials: u32,
    },
    /// Oldest first. Under a real overload the queue now grows, which shows sooner than a missed deadline.
    Trial { budget: Nanos, since: Nanos, longest: usize, trials: u32 },
}

impl Discipline {
    /// A job that had been given `budget` has missed its deadline.
    pub(super) fn missed(&mut self, budget: Nanos, is_too_long: bool, backlog: Backlog, now: Nanos) {
        match *self {
            Self::OldestFirst if is_too_long => self.begin_overload(budget, 0, 0, backlog, now),
            Self::Trial { since, trials, .. } if is_too_long => {
                self.begin_overload(budget, now - since, trials, backlog, now);
            }
            _ => {}
        }
    }

    /// Trials take less than a quarter of the time, so most jobs are served at once.
    fn begin_overload(&mut self, budget: Nanos, last_trial: Nanos, trials: u32, backlog: Backlog, now: Nanos) {
        let next_trial = now + 2 * budget + 3 * last_trial;
        *self = Self::NewestFirst { budget, next_trial, gap: backlog.gap, trials };
    }

    /// If the newest job goes next, gives the wait after which the oldest goes after all: it has then
    /// outlived the jobs that are expiring, so its own deadline is later or it has none.
    #[inline]
    pub(super) fn newest_first(&mut self, backlog: impl FnOnce() -> Backlog, now: Nanos) -> Option<Nanos> {
        if matches!(self, Self::OldestFirst) {
            return None;
        }
        let backlog = backlog();
        match *self {
            Self::NewestFirst { budget, next_trial, gap, trials }
                if backlog.drain_time() < budget && (now >= next_trial || 3 * backlog.gap < 2 * gap) =>
            {
                let longest = backlog.jobs + (backlog.jobs << (trials % TRIALS)) / 2 + backlog.jobs.isqrt();
                *self = Self::Trial { budget, since: now, longest, trials: trials + 1 };
            }
            Self::Trial { budget, since, longest, trials } if backlog.jobs > longest => {
                self.begin_overload(budget, now - since, trials, backlog, now);
            }
            Self::Trial { budget, since, .. } if now - since > Nanos::from(TRIALS + 1) * budget => {
                *self = Self::OldestFirst;
            }
            _ => {}
        }
        if let Self::NewestFirst { budget, .. } = *self { Some(budget + budget / 8) } else { None }
    }

    pub(super) fn is_overloaded(&self) -> bool {
        !matches!(self, Self::OldestFirst)
    }
}
