//! Deadlines, which cost a job no timer unless it is still in its pool when one could fall due.
//!
//! A pool keeps one alarm, at the earliest deadline that it has heard of. When that rings, each job
//! still in the pool is given its own timer. Nearly all have finished by then.

use std::sync::Arc;
use std::task::{Wake, Waker};

use super::{Job, JobRef, Reach, walk_upstream};
use crate::clock::{NEVER, Nanos};
use crate::rt::timer::{self, Key};
use crate::sync::Ordering;

impl Job {
    #[inline]
    pub(crate) fn deadline(&self) -> Nanos {
        self.header.deadline.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn is_late(&self, now: Nanos) -> bool {
        now >= self.deadline()
    }

    /// Gives a job that has not been submitted its deadline. `limit` must follow the submission.
    pub(crate) fn preset_deadline(&self, deadline: Nanos) {
        self.header.deadline.store(deadline, Ordering::Relaxed);
    }

    /// Brings forward the deadline of this job and of all that it is waiting for.
    #[inline]
    pub(crate) fn limit(self: &Arc<Self>, deadline: Nanos) {
        walk_upstream(self, Reach::Control, |job| job.limit_alone(deadline));
    }

    #[inline]
    fn limit_alone(self: &Arc<Self>, deadline: Nanos) -> bool {
        if deadline == NEVER || self.state().is_resolved() {
            return false;
        }
        let earlier = self.header.deadline.fetch_min(deadline, Ordering::Relaxed);
        if earlier < deadline {
            return false;
        }
        if self.header.state.note_deadline().has_timer() {
            timer::clear(self.timer_key(earlier));
            self.set_timer();
        } else {
            self.origin().expect_deadline(deadline);
        }
        true
    }

    /// Ends the pool's care of this job's deadline. Returns whether `set_timer` must follow.
    #[must_use]
    pub(crate) fn give_own_timer(&self) -> bool {
        self.header.state.give_own_timer()
    }

    pub(crate) fn set_timer(self: &Arc<Self>) {
        let key = self.timer_key(self.deadline());
        timer::set(key, Waker::from(Arc::new(Expiry(self.clone()))));
        // A resolver, or a tighter limit, may have looked for the timer before it was there.
        if self.state().is_resolved() || self.deadline() != key.at {
            timer::clear(key);
        }
    }

    #[inline]
    pub(super) fn clear_timer(&self) {
        if self.state().has_timer() {
            timer::clear(self.timer_key(self.deadline()));
        }
    }

    fn timer_key(&self, at: Nanos) -> Key {
        Key { at, owner: self.state().id() }
    }
}

struct Expiry(JobRef);

impl Wake for Expiry {
    fn wake(self: Arc<Self>) {
        match self.0.origin().owner() {
            Some(pool) if self.0.state().place().is_some() => pool.expire(self.0.clone()),
            // No closure is left to drop, so this is quick.
            _ => self.0.abort(super::Abort::TimedOut),
        }
    }
}
