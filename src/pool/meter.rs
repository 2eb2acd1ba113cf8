//! Splits a worker's run time into computing and blocking.
//!
//! Wall time alone cannot: on busy cores a preempted job looks blocked, and answering that with more
//! workers only makes it worse. So a few times per millisecond of work, a worker asks the OS how
//! much CPU it has used and whether it has slept.

use super::pace::SHORT;
use crate::clock::{MICROSECOND, MILLISECOND, Nanos};
use crate::rt::{self, ThreadUsage};

/// A window closes after this much run time, or this many jobs.
const WINDOW_TIME: Nanos = 300 * MICROSECOND;
const WINDOW_JOBS: u32 = 512;
const LONGEST_WINDOW: Nanos = 128 * WINDOW_TIME;
/// A window this long can afford to ask how much of it was spent waiting for a core.
const LONG_WINDOW: Nanos = 8 * MILLISECOND;
/// A new worker's windows start small and double, so that a new pool learns quickly.
const FIRST_WINDOW_JOBS: u32 = 4;

/// What one worker's recent jobs did.
#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) jobs: u32,
    pub(super) computing: Nanos,
    pub(super) blocked: Nanos,
    /// By the OS, not guessed from the jobs' lengths.
    pub(super) is_measured: bool,
}

pub(super) struct Meter {
    jobs: u32,
    most_jobs: u32,
    most_time: Nanos,
    run_time: Nanos,
    /// The part of `run_time` spent in jobs that were long enough to have slept.
    long_run_time: Nanos,
    /// Sleeps that were the pool's doing, not a job's.
    own_sleeps: u64,
    last: Option<ThreadUsage>,
    /// The OS's count of waiting for a core when it was last read, plus what is known since.
    core_wait: Nanos,
}

impl Meter {
    pub(super) fn new() -> Self {
        let last = rt::thread_usage();
        Self {
            jobs: 0,
            most_jobs: FIRST_WINDOW_JOBS,
            most_time: WINDOW_TIME,
            run_time: 0,
            long_run_time: 0,
            own_sleeps: 0,
            last,
            core_wait: 0,
        }
    }

    pub(super) fn note_own_sleep(&mut self) {
        self.own_sleeps += 1;
    }

    /// Gives a sample when this job closes a window.
    #[inline]
    pub(super) fn record(&mut self, run_time: Nanos) -> Option<Sample> {
        self.jobs += 1;
        self.run_time += run_time;
        self.long_run_time += if run_time > SHORT { run_time } else { 0 };
        (self.jobs >= self.most_jobs || self.run_time >= self.most_time).then(|| self.close_window())
    }

    #[cold]
    fn close_window(&mut self) -> Sample {
        let usage = rt::thread_usage();
        let (computing, has_slept) = match self.last.zip(usage) {
            Some((last, now)) => {
                (self.run_time.min(now.cpu.saturating_sub(last.cpu)), now.sleeps - last.sleeps > self.own_sleeps)
            }
            None => (self.run_time - self.long_run_time, true),
        };
        let off_cpu = self.run_time - computing;
        let mut core_wait = self.core_wait + if has_slept { 0 } else { off_cpu };
        if has_slept && self.run_time >= LONG_WINDOW {
            core_wait = rt::time_waited_for_cores().unwrap_or(core_wait);
        }
        let blocked = off_cpu.saturating_sub(core_wait.saturating_sub(self.core_wait));
        let sample = Sample { jobs: self.jobs, computing, blocked, is_measured: usage.is_some() };
        let most_jobs = WINDOW_JOBS.min(2 * self.most_jobs);
        // While every job is long the answer hardly changes, so ask less and less often.
        let is_all_long = self.long_run_time == self.run_time;
        let most_time = if is_all_long { LONGEST_WINDOW.min(2 * self.most_time) } else { WINDOW_TIME };
        *self = Self {
            jobs: 0,
            most_jobs,
            most_time,
            run_time: 0,
            long_run_time: 0,
            own_sleeps: 0,
            last: usage,
            core_wait,
        };
        sample
    }
}
