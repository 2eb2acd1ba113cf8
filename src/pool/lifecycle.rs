//! Where a pool is in its life. The state only advances:
//!
//! ```text
//! Running ──shutdown──▶ Shutdown ──no job or worker left──▶ Tidying ──hook ran──▶ Terminated
//!    └──────shutdown_now───┴──▶ Stop ──no worker left──────────┘
//! ```

use std::fmt;

use crate::sync::{AtomicU32, Ordering};

/// Where a pool is in its life. Later states compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RunState {
    /// It takes new jobs.
    #[default]
    Running,
    /// It refuses new jobs and runs the queued ones.
    Shutdown,
    /// It has dropped the queued jobs and asked the running ones to stop.
    Stop,
    /// All workers have gone and the terminated hook is running.
    Tidying,
    /// Everything has ended.
    Terminated,
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["running", "shutdown", "stop", "tidying", "terminated"][*self as usize])
    }
}

/// Anyone may read it. It is written only under the pool's lock, so a plain store is enough.
pub(super) struct Lifecycle(AtomicU32);

impl Lifecycle {
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(RunState::Running as u32))
    }

    /// The load is `Acquire`, so that whoever sees `Terminated` sees all that the jobs and hooks did.
    #[inline]
    pub(super) fn get(&self) -> RunState {
        use RunState::{Running, Shutdown, Stop, Terminated, Tidying};
        [Running, Shutdown, Stop, Tidying, Terminated][self.0.load(Ordering::Acquire) as usize]
    }

    /// Returns whether the state changed.
    pub(super) fn advance(&self, to: RunState) -> bool {
        let is_later = to > self.get();
        if is_later {
            self.0.store(to as u32, Ordering::Release);
        }
        is_later
    }
}
