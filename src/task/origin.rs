//! Where a job came from: its pool and its runtime.

use std::sync::{Arc, Weak};

use super::{Abort, Error, JobRef};
use crate::clock::Nanos;
use crate::rt::{Callbacks, Host};
use crate::sync::{AtomicU64, Ordering, Padded};

/// A pool, as its jobs see it.
pub(crate) trait Owner: Send + Sync {
    /// Claims a job that has not started and frees its place. False if someone else has it.
    fn withdraw(&self, job: &JobRef, why: Abort) -> bool;
    /// Aborts a waiting job as timed out, on a thread that may run its destructor.
    fn expire(&self, job: JobRef);
    /// Makes the pool's alarm ring no later than `at`.
    fn set_alarm(&self, at: Nanos);
    /// The calling thread is about to block on `job`: runs it there, if it should.
    fn help(&self, job: &JobRef) -> Help;
    /// Whether running jobs have been asked to stop.
    fn is_stopping(&self) -> bool;
    /// The threads that wake the waiters and drop the closures of the pool's failed jobs.
    fn callbacks(&self) -> Arc<Callbacks> {
        Callbacks::process_wide()
    }
}

pub(crate) enum Help {
    /// A job ran or ended.
    Given,
    /// The job will start without this thread.
    NotNeeded,
    /// Nothing to do now, but there may be later.
    AskAgain,
    /// The job cannot run here, and has no task to fail: the wait itself must end.
    GiveUp(Error),
}

/// One per submitting thread, pool and runtime, so that jobs share no reference count across
/// threads. Aligned so that workers read these fields without touching that count's cache line.
#[repr(align(128))]
pub(crate) struct Origin {
    /// Weak, so that a finished `Task` or a thread's cache keeps no pool's hooks alive.
    pub(crate) pool: Weak<dyn Owner>,
    pub(crate) pool_name: Arc<str>,
    /// When the pool's alarm rings next.
    pub(crate) alarm: Arc<Padded<AtomicU64>>,
    /// `None` if there is no runtime and the OS refused the fallback its thread.
    pub(crate) host: Option<Arc<Host>>,
}

impl Origin {
    pub(crate) fn owner(&self) -> Option<Arc<dyn Owner>> {
        self.pool.upgrade()
    }

    pub(crate) fn callbacks(&self) -> Arc<Callbacks> {
        self.owner().map_or_else(Callbacks::process_wide, |pool| pool.callbacks())
    }

    /// Relaxed is enough. A ringing alarm is cleared first, and then the pool's jobs get their
    /// own timers under the locks that jobs enter by. So a job that entered later sees it cleared,
    /// and one that entered earlier gets its timer whatever it sees here.
    #[inline]
    pub(super) fn expect_deadline(&self, deadline: Nanos) {
        if deadline < self.alarm.load(Ordering::Relaxed)
            && let Some(pool) = self.owner()
        {
            pool.set_alarm(deadline);
        }
    }

    #[inline]
    pub(crate) fn runs_on(&self, host: &Host) -> bool {
        self.host.as_deref().is_some_and(|ours| std::ptr::eq(ours, host))
    }
}
