//! Finished jobs whose waiters have not been woken yet.
//!
//! A woken runtime thread tends to preempt the worker that woke it, run one task and sleep again. So a
//! pool with short jobs and a backlog holds results back, and wakes their waiters as a batch.

use std::collections::VecDeque;
use std::mem;

use super::{STALL, TICK};
use crate::clock::Nanos;
use crate::pool::workers::Workers;
use crate::sync::Mutex;
use crate::task::JobRef;

/// A result is held for no longer than this many jobs take, or most of a tick: by then the wake-up is paid for.
const BATCH: u64 = 100;

#[derive(Default)]
pub(super) struct HeldResults {
    jobs: Vec<JobRef>,
    /// When the first of them was held.
    since: Nanos,
    /// The wake list may not be empty.
    is_batch_out: bool,
}

/// The waiters that a worker must wake, once it has let go of the pool's lock.
pub(in crate::pool) enum Delivery {
    One(JobRef),
    /// They are in the pool's `WakeList`.
    Batch,
}

/// A batch on its way out. Jobs leave it one at a time, so that if a waker blocks, another thread can
/// take the rest.
pub(in crate::pool) struct WakeList(Mutex<VecDeque<JobRef>>);

impl WakeList {
    pub(in crate::pool) fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    pub(in crate::pool) fn pop(&self) -> Option<JobRef> {
        self.0.lock().pop_front()
    }
}

impl HeldResults {
    #[inline]
    pub(super) fn push(&mut self, job: JobRef, now: Nanos) {
        if self.jobs.is_empty() {
            self.since = now;
        }
        self.jobs.push(job);
    }

    pub(super) fn jobs(&self) -> &[JobRef] {
        &self.jobs
    }

    #[inline]
    pub(super) fn need_watching(&self) -> bool {
        !self.jobs.is_empty() || self.is_batch_out
    }

    /// Results are held only while the `backlog` is longer than the batch, so that their waiters can refill
    /// the queue before it runs dry.
    #[inline]
    pub(super) fn take_due(
        &mut self,
        backlog: usize,
        mean_run: Nanos,
        list: &WakeList,
        now: Nanos,
    ) -> Option<Delivery> {
        if self.jobs.is_empty() {
            return None;
        }
        let longest = (TICK - STALL).min(BATCH.max(backlog as u64 / 8) * mean_run);
        if backlog > self.jobs.len() + 2 && now.saturating_sub(self.since) < longest {
            return None;
        }
        if self.jobs.len() == 1 {
            return self.jobs.pop().map(Delivery::One);
        }
        list.0.lock().extend(self.jobs.drain(..));
        self.is_batch_out = true;
        Some(Delivery::Batch)
    }

    /// Gives the results that no worker has come back for, and whether the wake list needs another thread.
    pub(super) fn take_overdue(&mut self, workers: &Workers, now: Nanos) -> (Vec<JobRef>, bool) {
        let is_late = workers.moving() == 0 || now.saturating_sub(self.since) >= TICK - STALL;
        let is_batch_stalled = self.is_batch_out && workers.delivering() > workers.delivering_promptly();
        self.is_batch_out &= !is_batch_stalled && workers.delivering() > 0;
        (if is_late { mem::take(&mut self.jobs) } else { Vec::new() }, is_batch_stalled)
    }
}
