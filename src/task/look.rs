//! Waiting on the spot for a result that is about to come.
//!
//! The pool says how soon a result is due. This thread's own history says whether looking pays: not
//! if other tasks are taking turns on it, and not if looks have been failing, as they do when the
//! worker has no core.

use std::cell::Cell;
use std::task::Waker;

use crate::clock::{MICROSECOND, Nanos};
use crate::sync::spin_until;

/// How soon a pool expects a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    /// Sooner than this thread could get round to another task.
    AtOnce,
    /// Sooner than this thread could sleep and be woken.
    Soon,
}

impl Due {
    pub(crate) const fn within(self) -> Nanos {
        match self {
            Self::AtOnce => 3 * MICROSECOND,
            Self::Soon => 20 * MICROSECOND,
        }
    }
}

/// With more tasks than this taking turns on a thread, no result is worth looking for.
const FEW: usize = 8;
/// A failed look skips the next few: twice as many each time, up to this.
const MOST_SKIPPED: u32 = 256;

struct History {
    /// The wakers that last waited here, the latest first.
    tasks: Cell<[usize; FEW]>,
    to_skip: Cell<u32>,
    penalty: Cell<u32>,
}

std::thread_local! {
    static HISTORY: History =
        const { History { tasks: Cell::new([0; FEW]), to_skip: Cell::new(0), penalty: Cell::new(0) } };
}

/// Call when `waker`'s task is about to wait. Returns whether the result came meanwhile.
#[inline]
pub(super) fn look(due: Option<Due>, waker: &Waker, is_ready: impl Fn() -> bool) -> bool {
    // Under loom, history would differ between two runs of one execution.
    if cfg!(corepool_loom) {
        return due.is_some() && is_ready();
    }
    HISTORY.with(|history| {
        let tasks_since = history.note(waker.data().addr());
        let due = match (due, tasks_since) {
            (Some(Due::AtOnce), Some(_)) => Due::AtOnce,
            (Some(Due::Soon), Some(0)) => Due::Soon,
            _ => return false,
        };
        if history.to_skip.replace(history.to_skip.get().saturating_sub(1)) > 0 {
            return false;
        }
        let has_come = spin_until(due.within(), is_ready);
        let penalty = history.penalty.get();
        history.penalty.set(if has_come { penalty / 2 } else { MOST_SKIPPED.min(2 * penalty + 1) });
        history.to_skip.set(if has_come { 0 } else { penalty });
        has_come
    })
}

impl History {
    /// Returns how many other tasks have waited here since this one did, if only a few.
    #[inline]
    fn note(&self, task: usize) -> Option<usize> {
        let mut tasks = self.tasks.get();
        let position = tasks.iter().position(|&known| known == task);
        if position != Some(0) {
            tasks.copy_within(..position.unwrap_or(FEW - 1), 1);
            tasks[0] = task;
            self.tasks.set(tasks);
        }
        position
    }
}
