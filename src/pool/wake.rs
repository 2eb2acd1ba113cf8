//! Who is woken, and when.
//!
//! A wake-up costs more than a short job. So while jobs are short the pool is *patient*: it leaves
//! queued jobs to the workers that are already moving, and wakes waiters in batches. Patience is a
//! bet that those workers will not block. The *watch*, a timer that ticks while any such bet is
//! open, calls it off within two ticks.
//!
//! The invariant, whenever the lock is free: if a job is runnable and a worker is parked, then a
//! worker is searching or the watch will tick. If a result is undelivered, the watch will tick.

use std::mem;

use super::Shared;
use super::pace::{SHORT, WAKE_UP};
use super::state::{Duty, Locked};
use crate::clock::{self, MICROSECOND, MILLISECOND, Nanos};
use crate::rt::{self, timer};
use crate::sync::Ordering;
use crate::task::JobRef;

const TICK: Nanos = 400 * MICROSECOND;
/// A worker that has had its job for this long is presumed blocked.
const STALL: Nanos = TICK / 2;
/// A queue that moves, but holds jobs for this long, gets one more worker at each tick.
const LONG_WAIT: Nanos = MILLISECOND;
/// The longest that a moving worker holds back a result.
const BATCH_TIME: Nanos = 200 * MICROSECOND;
/// Below this many queued jobs, batching results is not worth starting the watch.
const BATCH_FLOOR: usize = 4;
/// How many jobs a spinning worker finishes within an awaiter's look.
const IMMINENT_JOBS: u8 = 4;

impl Locked<'_> {
    /// Restores the invariant for runnable jobs.
    #[inline]
    pub(super) fn rouse(&mut self) {
        let runnable = self.queue.runnable();
        if runnable == 0 {
            self.pace.is_rushed &= self.intake.is_none();
            return;
        }
        if self.roster.has_spinner() {
            self.shared.bell.store(true, Ordering::Relaxed);
        }
        if !self.roster.has_parked() {
            return;
        }
        if !self.pace.is_brisk() {
            // Each woken worker passes the wake-up on before it starts its job.
            while self.roster.searching() < runnable.min(rt::cores()) && self.wake_one() {}
        } else if self.roster.searching() == 0 {
            if self.moving_workers_suffice(runnable) {
                self.keep_watch();
            } else {
                self.wake_one();
            }
        }
    }

    #[inline]
    fn moving_workers_suffice(&self, runnable: usize) -> bool {
        let moving = self.roster.moving();
        moving >= rt::cores() || (runnable as u64).saturating_mul(self.pace.mean_run()) < moving as u64 * WAKE_UP
    }

    fn wake_one(&mut self) -> bool {
        let parker = self.roster.notify_one();
        parker.map(|parker| self.duties.push(Duty::Unpark(parker))).is_some()
    }

    /// Makes every idle worker look at the pool again.
    pub(super) fn wake_all(&mut self) {
        self.shared.bell.store(true, Ordering::Relaxed);
        while self.wake_one() {}
    }

    #[inline]
    fn keep_watch(&mut self) {
        if !self.pace.is_watched {
            self.pace.is_watched = true;
            self.pace.finished = 0;
            self.duties.push(Duty::StartWatch);
        }
    }

    /// Whether a job could be added with no wake-up, and the invariant still hold.
    pub(super) fn is_attended(&self) -> bool {
        !self.roster.has_parked()
            || self.roster.searching() > 0
            || (self.pace.is_watched && self.pace.is_brisk() && self.roster.moving() > 0)
    }

    /// How many submitters may wait on the spot: some, if a spinner will run their jobs at once.
    pub(super) fn imminent_jobs(&self) -> u8 {
        let is_free_run = self.roster.has_spinner() && self.queue.runnable() == 0 && self.pace.is_tiny();
        if is_free_run { IMMINENT_JOBS } else { 0 }
    }

    /// Makes a job's result visible, and lists it for delivery if anyone is waiting.
    #[inline]
    pub(super) fn publish(&mut self, job: JobRef, is_error: bool, now: Nanos) {
        if job.finish(is_error) {
            if self.undelivered.is_empty() {
                self.undelivered_since = now;
            }
            self.undelivered.push(job);
        }
    }

    /// Gives a worker the results to deliver now. They are held back only while it has another job
    /// and more jobs are queued than results are held, so waiters refill the queue before it runs dry.
    #[inline]
    pub(super) fn take_due_results(&mut self, into: &mut Vec<JobRef>, may_hold: bool, now: Nanos) {
        if self.undelivered.is_empty() {
            return;
        }
        if may_hold
            && self.pace.is_brisk()
            && self.queue.runnable() >= self.undelivered.len().max(BATCH_FLOOR)
            && now.saturating_sub(self.undelivered_since) < BATCH_TIME
        {
            self.keep_watch();
        } else {
            mem::swap(&mut self.undelivered, into);
        }
    }

    fn tick(&mut self, now: Nanos) {
        let keeps_pace = Nanos::from(mem::take(&mut self.pace.finished)) * SHORT >= TICK;
        self.roster.mark_stalled(now.saturating_sub(STALL));
        let is_moving = keeps_pace && self.roster.moving() > 0;
        if self.queue.runnable() > 0 && self.roster.has_parked() {
            if !is_moving {
                self.pace.is_rushed = true;
            } else if self.queue.oldest_submitted().is_some_and(|oldest| now.saturating_sub(oldest) > LONG_WAIT) {
                self.wake_one();
            }
        }
        if !self.undelivered.is_empty() && now.saturating_sub(self.undelivered_since) >= BATCH_TIME {
            let results = mem::take(&mut self.undelivered);
            self.duties.extend(results.into_iter().map(Duty::Deliver));
        }
        self.pace.is_watched = false;
        // A busy pool keeps its watch: restarting it would cost a wake-up.
        if (keeps_pace && self.pace.is_brisk()) || !self.undelivered.is_empty() {
            self.keep_watch();
        }
    }
}

impl Shared {
    pub(super) fn start_watch(&self) {
        if timer::ensure_thread() {
            timer::set(timer::Key { at: clock::now() + TICK, owner: self.watch_id }, self.watch.clone());
        } else {
            // With nobody to watch, call the bet off at once.
            self.update(|pool| {
                pool.pace.finished = 0;
                pool.tick(clock::NEVER);
            });
        }
    }

    pub(super) fn tick(&self) {
        let now = clock::now();
        self.update(|pool| pool.tick(now));
    }
}
