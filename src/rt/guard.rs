//! Makes a runtime wait for the jobs that it submitted, as it waits for `spawn_blocking`.
//!
//! While a runtime has jobs outstanding, one `Shift` sits in its blocking pool. That holds up the
//! runtime's drop and a paused clock's auto-advance. The shift asks the pools whether they still
//! have such jobs, so a job costs one load of `touched` and no shared write.
//!
//! No job is missed. A submitter queues its job under a pool lock, then loads `touched`. A shift
//! clears `touched`, then looks under the same lock. If the look came first, the lock orders the
//! clearing before the load, so the submitter sets `touched` again; the shift leaves only after
//! it has found `touched` clear under `duty`, where the submitter would start a new one.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::{Host, Tenant};
use crate::sync::{AtomicBool, AtomicU32, Mutex, Ordering};
use crate::unwind;

/// Shifts double in length, so a short program exits promptly and a busy one rarely pays for one.
const FIRST_SHIFT: Duration = Duration::from_millis(10);
const LONGEST_SHIFT: Duration = Duration::from_millis(50);
/// Someone is waiting for the guard to leave: a paused clock, or the runtime's drop.
const HURRIED_SHIFT: Duration = Duration::from_micros(500);

pub(super) struct Guard {
    /// A job was submitted during this shift. Always set where no guard is needed.
    touched: AtomicBool,
    on_test_clock: AtomicBool,
    /// Results that have left their pool but have not woken their waiter. See `hold_guard_if`.
    undelivered: AtomicU32,
    duty: Mutex<Duty>,
}

#[derive(Default)]
struct Duty {
    manned: bool,
    /// The runtime turned a shift away.
    closed: bool,
    tenants: HashMap<usize, Weak<dyn Tenant>>,
    prune_at: usize,
}

impl Guard {
    pub(super) fn new(needed: bool) -> Self {
        Self {
            touched: AtomicBool::new(!needed),
            on_test_clock: AtomicBool::new(needed && is_test_clock()),
            undelivered: AtomicU32::new(0),
            duty: Mutex::new(Duty::default()),
        }
    }

    pub(super) fn add_tenant(&self, pool: Weak<dyn Tenant>) {
        let mut duty = self.duty.lock();
        if duty.tenants.len() >= duty.prune_at {
            duty.tenants.retain(|_, pool| pool.strong_count() > 0);
            duty.prune_at = 2 * duty.tenants.len() + 8;
        }
        duty.tenants.insert(pool.as_ptr().addr(), pool);
    }

    /// Looks at the pools, and gives up the post if they have nothing left.
    fn try_leave(&self, host: &Host) -> bool {
        if self.touched.load(Ordering::Relaxed) {
            return false;
        }
        let pools: Vec<_> = self.duty.lock().tenants.values().filter_map(Weak::upgrade).collect();
        if pools.iter().any(|pool| pool.has_jobs_of(host)) || self.undelivered.load(Ordering::Acquire) > 0 {
            return false;
        }
        let mut duty = self.duty.lock();
        duty.manned = self.touched.load(Ordering::Relaxed);
        !duty.manned
    }
}

impl Host {
    /// Call after a job of this runtime has entered a pool.
    #[inline]
    pub(crate) fn job_submitted(self: &Arc<Self>) {
        if !self.guard.touched.load(Ordering::Relaxed) {
            self.post_guard();
        }
    }

    #[cold]
    fn post_guard(self: &Arc<Self>) {
        let mut duty = self.guard.duty.lock();
        self.guard.touched.store(true, Ordering::Relaxed);
        if std::mem::replace(&mut duty.manned, true) {
            return;
        }
        drop(duty);
        if !Shift::start(self, FIRST_SHIFT) {
            let mut duty = self.guard.duty.lock();
            duty.manned = false;
            self.guard.touched.store(false, Ordering::Relaxed);
        }
    }

    /// Whether the runtime still runs tasks. If so, it is guarded for a moment.
    pub(crate) fn is_alive(self: &Arc<Self>) -> bool {
        let is_open = || !self.guard.duty.lock().closed;
        // Only posting a guard shows whether a runtime has gone.
        is_open() && {
            self.job_submitted();
            is_open()
        }
    }

    /// Keeps the guard until a result that is leaving its pool has woken its waiter, if that matters:
    /// a test clock must not move before then, and a stage may be about to submit another job.
    /// Returns whether `release_guard` must follow.
    #[inline]
    pub(crate) fn hold_guard_if(&self, is_for_stage: bool) -> bool {
        let matters = is_for_stage || self.guard.on_test_clock.load(Ordering::Relaxed);
        if matters {
            self.guard.undelivered.fetch_add(1, Ordering::Relaxed);
        }
        matters
    }

    pub(crate) fn release_guard(&self) {
        self.guard.undelivered.fetch_sub(1, Ordering::Release);
    }
}

/// Whether the current runtime's clock has been paused, and so differs from the real one.
fn is_test_clock() -> bool {
    let before = Instant::now();
    let seen = tokio::time::Instant::now().into_std();
    seen < before || seen > Instant::now()
}

/// One turn of guard duty. It then queues its successor behind the runtime's other blocking work,
/// so that even a runtime with one blocking thread is not starved.
///
/// The work is in the destructor because a runtime that is shutting down drops queued closures.
struct Shift {
    host: Arc<Host>,
    length: Duration,
    /// Holds the starter's id during `spawn_blocking`. A runtime that has shut down drops the
    /// closure inside that call, where it must not wait.
    starter: Arc<Mutex<Option<ThreadId>>>,
}

impl Shift {
    /// Returns whether the runtime took it.
    fn start(host: &Arc<Host>, length: Duration) -> bool {
        let starter = Arc::new(Mutex::new(Some(thread::current().id())));
        let shift = Self { host: host.clone(), length, starter: starter.clone() };
        let spawned = unwind::catch(|| drop(host.handle.spawn_blocking(move || drop(shift))));
        let taken = starter.lock().take().is_some();
        if spawned.is_ok() && !taken {
            host.guard.duty.lock().closed = true;
        }
        taken
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        if self.starter.lock().take_if(|id| *id == thread::current().id()).is_some() {
            return;
        }
        let guard = &self.host.guard;
        let mut hurried = is_test_clock();
        guard.on_test_clock.store(hurried, Ordering::Relaxed);
        loop {
            guard.touched.store(false, Ordering::Relaxed);
            thread::sleep(if hurried { HURRIED_SHIFT } else { self.length });
            if guard.try_leave(&self.host) || Self::start(&self.host, LONGEST_SHIFT.min(self.length * 2)) {
                return;
            }
            hurried = true;
        }
    }
}
