//! What a pool counts.

use std::fmt;
use std::time::Duration;

use super::meter::Sample;
use super::state::State;
use super::{Histogram, Pool, RunState};
use crate::clock::{self, Nanos};
use crate::task::{Abort, JobRef, Outcome};

/// The jobs that one worker ran.
#[derive(Clone, Default)]
pub(super) struct RunRecord {
    wait_time: Histogram,
    run_time: Histogram,
}

impl RunRecord {
    #[inline]
    pub(super) fn add(&mut self, wait_time: Nanos, run_time: Nanos) {
        self.wait_time.record(wait_time);
        self.run_time.record(run_time);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.wait_time.merge(&other.wait_time);
        self.run_time.merge(&other.run_time);
    }
}

/// The counters of `Stats` that no single worker keeps.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) submitted: u64,
    pub(super) rejected: u64,
    pub(super) discarded: u64,
    pub(super) diverted: u64,
    pub(super) ran_on_caller: u64,
    pub(super) cancelled: u64,
    pub(super) timed_out: u64,
    pub(super) abandoned: u64,
    pub(super) shed: u64,
    pub(super) panicked: u64,
    pub(super) failed: u64,
    pub(super) threads_refused: u64,
    usage: Option<Usage>,
}

impl State {
    pub(super) fn count_abort(&mut self, job: &JobRef, why: Abort) {
        self.marks.note_unserved(job);
        match why {
            Abort::Cancelled => self.tally.cancelled += 1,
            Abort::TimedOut => {
                self.tally.timed_out += 1;
                self.roster.sites().of(job).timed_out += 1;
            }
        }
    }

    /// Counts a job that was refused or went to the rejection policy, in the counter that `ending` picks.
    pub(super) fn count_turned_away(&mut self, job: &JobRef, ending: fn(&mut Tally) -> &mut u64) {
        *ending(&mut self.tally) += 1;
        self.roster.sites().of(job).rejected += 1;
    }

    #[cold]
    pub(super) fn learn(&mut self, sample: Sample) {
        self.pace.learn(sample);
        if sample.is_measured {
            let usage = self.tally.usage.get_or_insert_default();
            usage.jobs += u64::from(sample.jobs);
            usage.computing += Duration::from_nanos(sample.computing);
            usage.blocked += Duration::from_nanos(sample.blocked);
        }
    }
}

/// How workers have spent their jobs' run time. What is left of it, they spent waiting for a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The jobs measured. A worker reports in batches, so this trails `completed`.
    pub jobs: u64,
    /// Thread CPU time.
    pub computing: Duration,
    /// Time asleep. Where jobs of microseconds are mixed with ones that sleep, it includes some waiting for a core.
    pub blocked: Duration,
}

impl Tally {
    #[inline]
    pub(super) fn count_outcome(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Returned => {}
            Outcome::Failed => self.failed += 1,
            Outcome::Panicked => self.panicked += 1,
        }
    }
}

/// A pool at one instant.
///
/// The counts always add up: `submitted` is [`in_flight`](Stats::in_flight) plus
/// [`ended`](Stats::ended). A job that is cancelled or times out after it has started still counts
/// as `completed`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Where the pool is in its life.
    pub state: RunState,
    /// Workers, busy or idle.
    pub pool_size: usize,
    /// The limit in force: see [`Pool::limit`].
    pub limit: usize,
    /// The most workers that there have been at once.
    pub largest_pool_size: usize,
    /// Workers that are inside a job.
    pub active: usize,
    /// Jobs that a free or starting worker is about to take.
    pub starting: usize,
    /// Jobs that a worker is running inside its `join` of them.
    pub nested: usize,
    /// Jobs in the queue, with those that wait for their key.
    pub queued: usize,
    /// Jobs that `CallerRuns` has put in line for room.
    pub waiting: usize,
    /// `submit` calls that are waiting for room. Their jobs do not count as submitted yet.
    pub waiting_submitters: usize,
    /// Schedules that have not ended. Each run counts as a job once it is due.
    pub scheduled: usize,
    /// How long the oldest job that has not started has been waiting.
    pub oldest_wait: Duration,

    /// Jobs offered to the pool, whatever came of them.
    pub submitted: u64,
    /// Jobs that workers ran, panics included.
    pub completed: u64,
    /// Jobs that `CallerRuns` gave to their caller.
    pub ran_on_caller: u64,
    /// Jobs refused, because the pool was full, shut down or had no thread.
    pub rejected: u64,
    /// Jobs dropped by `Discard` or `DiscardOldest`.
    pub discarded: u64,
    /// Jobs that a custom rejection handler took over.
    pub diverted: u64,
    /// Jobs cancelled before they started.
    pub cancelled: u64,
    /// Jobs that timed out before they started.
    pub timed_out: u64,
    /// Jobs dropped by `shutdown_now`.
    pub abandoned: u64,

    /// Of `timed_out`, those given up early under overload.
    pub shed: u64,
    /// Of `completed` and `ran_on_caller`, those that panicked.
    pub panicked: u64,
    /// Of `completed` and `ran_on_caller`, those that returned their own error to a `try_` call.
    pub failed: u64,
    /// Times that the OS refused a worker thread.
    pub threads_refused: u64,

    /// From submission to start, for the `completed` jobs.
    pub wait_time: Histogram,
    /// From start to end, hooks included, for the `completed` jobs.
    pub run_time: Histogram,
    /// `None` until a worker has reported, and always on systems other than Linux.
    pub usage: Option<Usage>,
    /// What an adaptive pool knows about the kinds of job that it has lately had, the busiest first.
    /// It is empty on other pools.
    pub kinds: Vec<JobKind>,
}

/// The jobs of one closure and line, or of one name, as an adaptive pool sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobKind {
    /// The line that submitted the first of them.
    pub location: Option<&'static std::panic::Location<'static>>,
    /// Their name, if that is what they have in common.
    pub name: Option<String>,
    /// Whether they compute or block.
    pub behavior: Behavior,
    /// How much of a core one of them uses while it runs, if that has been measured.
    pub cpu_percent: Option<u8>,
    /// The most of them that may run at once, as things stand.
    pub limit: usize,
    /// What sets that limit.
    pub limited_by: Constraint,
    /// Jobs that are running, or are about to.
    pub running: usize,
    /// Jobs that the pool is holding back.
    pub queued: usize,
    /// Whether more arrive than can finish in time, so that the newest start first.
    pub is_overloaded: bool,
}

/// What a [kind of job](JobKind) does with its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Behavior {
    /// It has not been measured yet, or the OS does not say.
    #[default]
    Unknown,
    /// It uses a core for at least half of its run.
    Computes,
    /// It sleeps for most of its run.
    Blocks,
}

/// Why no more jobs of a [kind](JobKind) run at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// More would only take turns on the cores.
    Cores,
    /// What they call finishes no more with more callers.
    Service,
    /// The pool's `max`.
    #[default]
    Ceiling,
}

impl fmt::Display for Behavior {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["unknown", "computes", "blocks"][*self as usize])
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["cores", "service", "ceiling"][*self as usize])
    }
}

impl Stats {
    /// Jobs that have been accepted and have not ended.
    pub fn in_flight(&self) -> u64 {
        (self.active + self.starting + self.nested + self.queued + self.waiting) as u64
    }

    /// Jobs that have ended, in any way.
    pub fn ended(&self) -> u64 {
        let ran = self.completed + self.ran_on_caller;
        ran + self.rejected + self.discarded + self.diverted + self.cancelled + self.timed_out + self.abandoned
    }
}

/// One line, for a log.
impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { state, active, pool_size, largest_pool_size, queued, completed, .. } = self;
        write!(f, "{state}, {active} of {pool_size} workers active (largest {largest_pool_size}), ")?;
        write!(f, "{queued} queued, {completed} completed")?;
        let endings = [
            (self.panicked, "panicked"),
            (self.ran_on_caller, "ran on the caller"),
            (self.rejected, "rejected"),
            (self.discarded, "discarded"),
            (self.diverted, "diverted"),
            (self.cancelled, "cancelled"),
            (self.timed_out, "timed out"),
            (self.abandoned, "abandoned"),
        ];
        for (count, ending) in endings.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, ", {count} {ending}")?;
        }
        for (name, times) in [("wait", &self.wait_time), ("run", &self.run_time)] {
            write!(f, "; {name} p50 {:.1?}, p99 {:.1?}", times.quantile(0.5), times.quantile(0.99))?;
        }
        Ok(())
    }
}

impl Pool {
    /// How many jobs the pool would run at once, as things stand. On a pool of fixed size, that is `max`.
    ///
    /// Size a window of work in flight by this. Keep the window a few times larger, so that an adaptive
    /// pool always has a job with which to try a higher limit.
    pub fn limit(&self) -> usize {
        self.shared().state.lock().limits.max
    }

    /// Takes a consistent snapshot of the pool's sizes, counters and histograms.
    pub fn stats(&self) -> Stats {
        self.shared().update(|pool| {
            let RunRecord { wait_time, run_time } = pool.roster.total_record();
            let oldest = pool.queue.oldest_submitted();
            let (active, tally) = (pool.roster.running(), &pool.tally);
            Stats {
                state: pool.run_state(),
                pool_size: pool.workers(),
                limit: pool.limits.max,
                kinds: Vec::new(),
                largest_pool_size: pool.largest_pool_size.max(pool.workers()),
                active,
                starting: pool.roster.busy() - active + pool.queue.runnable() - pool.unassigned(),
                nested: pool.inline.len(),
                queued: pool.queued(),
                waiting: pool.queue.jobs_in_line(),
                waiting_submitters: pool.queue.in_line() - pool.queue.jobs_in_line(),
                scheduled: pool.bookings.len(),
                oldest_wait: Duration::from_nanos(oldest.map_or(0, |oldest| clock::now().saturating_sub(oldest))),
                submitted: tally.submitted,
                completed: run_time.count(),
                ran_on_caller: tally.ran_on_caller,
                rejected: tally.rejected,
                discarded: tally.discarded,
                diverted: tally.diverted,
                cancelled: tally.cancelled,
                timed_out: tally.timed_out,
                abandoned: tally.abandoned,
                shed: tally.shed,
                panicked: tally.panicked,
                failed: tally.failed,
                threads_refused: tally.threads_refused,
                wait_time,
                run_time,
                usage: tally.usage,
            }
        })
    }
}
