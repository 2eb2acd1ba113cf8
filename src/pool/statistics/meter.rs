//! Splits a worker's run time into computing and blocking.
//!
//! Wall time alone cannot: on busy cores a preempted job looks blocked, and answering that with more
//! workers only makes it worse. So after each window of work, a worker asks the OS how much CPU it has
//! used and whether it has slept.

use crate::clock::{MICROSECOND, Nanos};
use crate::policy::KindId;
use crate::rt::{self, ThreadUsage};

/// A window closes after this much run time. Each job counts for a microsecond more than it took.
const WINDOW: Nanos = 300 * MICROSECOND;

/// What the jobs of one window did.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Sample {
    pub(in crate::pool) jobs: u64,
    pub(in crate::pool) computing: Nanos,
    pub(in crate::pool) blocked: Nanos,
    /// False if the OS does not say. All the time then counts as computing.
    pub(super) is_measured: bool,
    /// The last job's kind, and how long its jobs in the window computed and were blocked.
    pub(in crate::pool) of_kind: Option<(KindId, Nanos, Nanos)>,
}

pub(in crate::pool) struct Meter {
    jobs: u64,
    run_time: Nanos,
    kind: Option<KindId>,
    /// The part of `run_time` since the last job of another kind.
    run_time_of_kind: Nanos,
    /// Sleeps that were the pool's doing, not a job's.
    own_sleeps: u64,
    last: Option<ThreadUsage>,
    /// How long the thread had waited for a core when the window opened, if that is known.
    core_wait: Option<Nanos>,
}

impl Meter {
    pub(in crate::pool) fn new() -> Self {
        Self::opening(rt::thread_usage(), rt::time_waited_for_cores())
    }

    fn opening(last: Option<ThreadUsage>, core_wait: Option<Nanos>) -> Self {
        Self { jobs: 0, run_time: 0, kind: None, run_time_of_kind: 0, own_sleeps: 0, last, core_wait }
    }

    pub(in crate::pool) fn note_own_sleep(&mut self) {
        self.own_sleeps += 1;
    }

    #[inline]
    pub(in crate::pool) fn record(&mut self, kind: Option<KindId>, run_time: Nanos) {
        if std::mem::replace(&mut self.kind, kind) != kind {
            self.run_time_of_kind = 0;
        }
        self.jobs += 1;
        self.run_time += run_time;
        self.run_time_of_kind += run_time;
    }

    #[inline]
    pub(in crate::pool) fn is_due(&self) -> bool {
        self.run_time + self.jobs * MICROSECOND >= WINDOW
    }

    /// Closes the window, and opens the next.
    #[cold]
    pub(in crate::pool) fn take(&mut self) -> Sample {
        let usage = rt::thread_usage();
        let (computing, has_slept) = self.last.zip(usage).map_or((self.run_time, false), |(last, now)| {
            (self.run_time.min(now.cpu.saturating_sub(last.cpu)), now.sleeps - last.sleeps > self.own_sleeps)
        });
        let off_cpu = self.run_time - computing;
        // The wait for a core takes microseconds to read, and matters only beside a fair amount of computing.
        let is_in_doubt = has_slept && computing >= WINDOW / 2 && off_cpu > computing / 16;
        let (core_wait, blocked, is_core_wait_known) = match is_in_doubt.then(rt::time_waited_for_cores).flatten() {
            Some(total) => {
                let waited = self.core_wait.map_or(0, |before| total.saturating_sub(before));
                (Some(total), off_cpu.saturating_sub(waited), self.core_wait.is_some())
            }
            // It slept, so all its time off the core counts as blocked, and its wait for one is no longer known.
            None if has_slept => (self.core_wait.filter(|_| off_cpu <= computing), off_cpu, true),
            // It never slept, so all its time off the core was a wait for one.
            None => (self.core_wait.map(|before| before + off_cpu), 0, true),
        };
        // The window's other jobs were short, so they are taken to have computed.
        let own_computing = computing.saturating_sub(self.run_time - self.run_time_of_kind);
        let of_kind = self.kind.map(|kind| (kind, own_computing, blocked.min(self.run_time_of_kind)));
        let is_measured = usage.is_some();
        let sample = Sample {
            jobs: self.jobs,
            computing,
            blocked,
            is_measured,
            of_kind: of_kind.filter(|_| is_core_wait_known),
        };
        *self = Self::opening(usage, core_wait);
        sample
    }
}
