//! What a pool has learnt about its jobs. It decides only speed, never whether a job runs.

use super::meter::Sample;
use crate::clock::{MICROSECOND, MILLISECOND, Nanos};
use crate::rt;

/// A job is short if it costs little more than waking a thread for it would.
pub(super) const SHORT: Nanos = 80 * MICROSECOND;
/// Roughly how long a sleeping thread takes to get going.
pub(super) const WAKE_UP: Nanos = 25 * MICROSECOND;
/// Roughly how long the pool's lock takes to pass between cores. Workers whose jobs are shorter
/// than that would only queue for it.
const HAND_OVER: Nanos = 500;
/// Jobs this small are worth waiting for on the spot.
const TINY: Nanos = MICROSECOND;
/// One very long job must not be remembered for ever.
const LONGEST_SAMPLE: Nanos = 2 * MILLISECOND;
/// The totals follow about this many samples.
const MEMORY: u64 = 8;
/// Jobs that block for this many times as long as they compute get a worker each.
const MOSTLY_BLOCKED: u64 = 4;
/// Jobs that block for less than one part in this many count as never blocking.
const NOISE: u64 = 32;
/// A batch this large comes from submitters that are not waiting for it, so the next can pile up for a while.
const STREAM: usize = 13;
const STREAM_GATHER: Nanos = 1_500;
/// A larger batch would save nothing more.
const FULL_BATCH: usize = 64;
const LONGEST_GATHER: Nanos = 3_000;
const GATHER_STEP: Nanos = 256;

#[repr(C)]
pub(super) struct Pace {
    /// Jobs finished since the watch's last tick.
    pub(super) finished: u16,
    /// Patience has failed: every queued job gets a wake-up, until this many more have finished.
    rush: u16,
    /// How many moving workers keep the cores busy. Zero if jobs are not short, or not known to be.
    lanes: u32,
    mean_run: u32,
    /// The watch will tick.
    pub(super) is_watched: bool,
    /// The last idle spell was short enough to spin through.
    pub(super) spinning_pays: bool,
    /// How long the next batch may gather, in `GATHER_STEP`s.
    gather: u8,
    history: Box<History>,
}

#[derive(Default)]
struct History {
    jobs: u64,
    computing: Nanos,
    blocked: Nanos,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            finished: 0,
            rush: 0,
            lanes: 0,
            mean_run: u32::MAX,
            is_watched: false,
            spinning_pays: false,
            gather: 0,
            history: Box::default(),
        }
    }

    #[inline]
    pub(super) fn job_finished(&mut self, seemed_blocked: bool) {
        self.finished = self.finished.saturating_add(1);
        // A worker that is back so soon was only preempted.
        self.rush = if seemed_blocked { 0 } else { self.rush.saturating_sub(1) };
    }

    #[cold]
    pub(super) fn learn(&mut self, sample: Sample) {
        let History { jobs, computing, blocked } = &mut *self.history;
        // Scaled up, so that small counts survive the divisions.
        let weight = (1024 * LONGEST_SAMPLE / (sample.computing + sample.blocked).max(LONGEST_SAMPLE)).max(1);
        let blend = |total: &mut u64, new: u64| *total = *total - *total / MEMORY + new * weight;
        blend(jobs, sample.jobs.into());
        blend(computing, sample.computing);
        blend(blocked, sample.blocked);
        let (computing, total) = ((*computing).max(1), *computing + *blocked);
        let mean_run = total / (*jobs).max(1);
        self.mean_run = mean_run.try_into().unwrap_or(u32::MAX);
        self.lanes = if mean_run < SHORT && *blocked < MOSTLY_BLOCKED * computing {
            // Little's law: each core is kept busy by one worker, plus those blocked meanwhile.
            // Jobs block at random, so if they do so at all, round up and keep one more.
            let cores = rt::cores() as u64;
            let to_fill_cores =
                if *blocked * NOISE > computing { (cores * total).div_ceil(computing) + 1 } else { cores };
            to_fill_cores.clamp(1, 1 + mean_run / HAND_OVER) as u32
        } else {
            0
        };
    }

    #[inline]
    pub(super) fn mean_run(&self) -> Nanos {
        self.mean_run.into()
    }

    #[inline]
    pub(super) fn lanes(&self) -> usize {
        self.lanes as usize
    }

    #[inline]
    pub(super) fn is_short(&self) -> bool {
        self.lanes > 0
    }

    /// Whether a busy worker will probably be back before a woken one could arrive.
    #[inline]
    pub(super) fn is_brisk(&self) -> bool {
        self.is_short() && self.rush == 0
    }

    pub(super) fn is_tiny(&self) -> bool {
        self.mean_run() < TINY
    }

    /// The intake gave up `jobs`, whose submitters will not want their results for about `slack`.
    /// Gathering lengthens that, so only a part of it is spent.
    #[inline]
    pub(super) fn note_batch(&mut self, jobs: usize, slack: Nanos) {
        let least = if jobs >= STREAM { STREAM_GATHER } else { 0 };
        let time = if jobs < FULL_BATCH { (slack / 3).clamp(least, LONGEST_GATHER) } else { 0 };
        self.gather = (time / GATHER_STEP) as u8;
    }

    #[inline]
    pub(super) fn gather_time(&self) -> Option<Nanos> {
        (self.gather > 0).then_some(Nanos::from(self.gather) * GATHER_STEP)
    }

    /// The watch found this many jobs stuck behind workers that seem blocked.
    pub(super) fn begin_rush(&mut self, jobs: usize) {
        self.rush = jobs.try_into().unwrap_or(u16::MAX);
    }

    #[inline]
    pub(super) fn end_rush(&mut self) {
        self.rush = 0;
    }

    #[cfg(corepool_loom)]
    pub(super) fn assume_tiny_jobs(&mut self) {
        self.learn(Sample { jobs: 1, computing: 1, ..Sample::default() });
        self.spinning_pays = true;
    }
}
