//! The run state and the worker count, in one atomic word.
//!
//! The state only advances:
//!
//! ```text
//! Running ──shutdown──▶ Shutdown ──no job or worker left──▶ Tidying ──hook ran──▶ Terminated
//!    └──────shutdown_now───┴──▶ Stop ──no worker left──────────┘
//! ```
//!
//! Every transition is made under the pool's lock, so a plain store is enough. Anyone may read.

use std::fmt;

use crate::sync::{AtomicU32, Ordering};

const STATE_SHIFT: u32 = 29;
const WORKERS: u32 = (1 << STATE_SHIFT) - 1;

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

pub(super) struct Ctl(AtomicU32);

#[derive(Clone, Copy)]
pub(super) struct Snapshot(u32);

impl Snapshot {
    #[inline]
    pub(super) fn state(self) -> RunState {
        match self.0 >> STATE_SHIFT {
            0 => RunState::Running,
            1 => RunState::Shutdown,
            2 => RunState::Stop,
            3 => RunState::Tidying,
            _ => RunState::Terminated,
        }
    }

    /// Includes workers whose thread is starting, and not those that have decided to exit.
    #[inline]
    pub(super) fn workers(self) -> usize {
        (self.0 & WORKERS) as usize
    }
}

impl Ctl {
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Acquire: whoever sees `Terminated` sees all that the jobs and hooks did.
    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Ordering::Acquire))
    }

    fn store(&self, state: RunState, workers: usize) {
        debug_assert!(workers <= WORKERS as usize);
        self.0.store((state as u32) << STATE_SHIFT | workers as u32, Ordering::Release);
    }

    /// Returns the new count.
    pub(super) fn add_worker(&self) -> usize {
        let now = self.load();
        debug_assert!(now.state() < RunState::Stop, "a stopped pool starts no worker");
        self.store(now.state(), now.workers() + 1);
        now.workers() + 1
    }

    pub(super) fn remove_worker(&self) {
        let now = self.load();
        self.store(now.state(), now.workers() - 1);
    }

    pub(super) fn transition_to_shutdown(&self) -> bool {
        self.advance(RunState::Shutdown)
    }

    pub(super) fn transition_to_stop(&self) -> bool {
        self.advance(RunState::Stop)
    }

    /// Returns true once: that caller runs the hook, then `transition_to_terminated`.
    #[must_use]
    pub(super) fn transition_to_tidying(&self) -> bool {
        let now = self.load();
        now.state() > RunState::Running && now.workers() == 0 && self.advance(RunState::Tidying)
    }

    pub(super) fn transition_to_terminated(&self) {
        debug_assert_eq!(self.load().state(), RunState::Tidying);
        self.advance(RunState::Terminated);
    }

    /// Returns whether the state changed.
    fn advance(&self, to: RunState) -> bool {
        let now = self.load();
        let is_later = to > now.state();
        if is_later {
            self.store(to, now.workers());
        }
        is_later
    }
}
