//! Waking the waiters of finished jobs.
//!
//! A woken runtime thread tends to preempt the worker that woke it, run one task and sleep again.
//! So a pool with short jobs and a backlog holds results back and sends them as a batch: it wakes one
//! waiter, the *courier*, which wakes the others from its own thread when it takes its result.
//!
//! Both are bets, on the worker's next job being short and on the courier being polled. The watch
//! covers them: while any result is held it will tick, and a tick delivers an overdue batch itself.

use std::mem;

use super::Shared;
use super::state::{Duty, Locked};
use crate::clock::{MICROSECOND, Nanos};
use crate::task::JobRef;

/// The longest that a moving worker holds a result back.
const BATCH_TIME: Nanos = 500 * MICROSECOND;
/// Nor for longer than this many jobs take, or an eighth of the queue: by then the wake-up is paid for.
const BATCH_JOBS: u64 = 100;
/// After this, the watch gives up on the workers and the courier.
const OVERDUE: Nanos = 600 * MICROSECOND;
/// Below this many queued jobs, holding results back is not worth starting the watch.
const BATCH_FLOOR: usize = 4;

/// Finished jobs whose waiters have not been woken yet.
#[derive(Default)]
pub(super) struct Held {
    pub(super) jobs: Vec<JobRef>,
    /// When the first was held, and in the lowest bit `COURIER_SENT`: there is no room for a flag on the
    /// lock's cache lines.
    since: Nanos,
}

impl Held {
    const COURIER_SENT: Nanos = 1;

    #[inline]
    fn push(&mut self, job: JobRef, now: Nanos) {
        if self.jobs.is_empty() {
            self.since = now & !Self::COURIER_SENT;
        }
        self.jobs.push(job);
    }

    #[inline]
    fn needs_courier(&self) -> bool {
        !self.jobs.is_empty() && self.since & Self::COURIER_SENT == 0
    }

    fn note_courier(&mut self) {
        self.since |= Self::COURIER_SENT;
    }

    fn age(&self, now: Nanos) -> Nanos {
        now.saturating_sub(self.since)
    }

    fn take(&mut self) -> Vec<JobRef> {
        let room_for_the_next = Vec::with_capacity(self.jobs.len());
        mem::replace(&mut self.jobs, room_for_the_next)
    }
}

impl Locked<'_> {
    /// Makes a job's result visible, and sends whatever is due. `may_hold` says that the worker
    /// has another job, and so will be back.
    #[inline]
    pub(super) fn publish(&mut self, job: JobRef, is_error: bool, may_hold: bool, now: Nanos) {
        if job.finish(is_error) {
            self.held.push(job, now);
        }
        if self.held.needs_courier() {
            self.hold_or_send(may_hold, now);
        }
    }

    /// Holds only while more jobs are queued than results are held, so that the waiters can refill
    /// the queue before it runs dry.
    fn hold_or_send(&mut self, may_hold: bool, now: Nanos) {
        let held = self.held.jobs.len();
        let jobs = BATCH_JOBS.max(self.queue.runnable() as u64 / 8);
        let is_backlogged = self.queue.runnable() >= held.max(BATCH_FLOOR);
        if may_hold
            && is_backlogged
            && self.pace.is_short()
            && self.held.age(now) < BATCH_TIME.min(jobs * self.pace.mean_run())
        {
            self.keep_watch();
            return;
        }
        let first = self.held.jobs.remove(0);
        if held == 1 {
            self.duties.push(Duty::Deliver(first));
        } else {
            self.held.note_courier();
            self.duties.push(Duty::SendCourier(first));
        }
    }

    pub(super) fn deliver_overdue(&mut self, now: Nanos) {
        if self.held.jobs.is_empty() {
            return;
        }
        if self.held.age(now) < OVERDUE {
            return self.keep_watch();
        }
        let overdue = self.held.take();
        self.duties.extend(overdue.into_iter().map(Duty::Deliver));
    }
}

impl Shared {
    pub(super) fn send_courier(&self, job: &JobRef) {
        if !job.deliver_as_courier() {
            self.deliver_held();
        }
    }

    pub(super) fn deliver_held(&self) {
        let jobs = self.state.lock().held.take();
        jobs.iter().for_each(|job| _ = job.deliver());
    }
}
