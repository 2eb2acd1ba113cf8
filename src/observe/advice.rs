//! Suggests a pool's size.
//!
//! Two laws bound it. By Little's, the load needs `arrival rate × run time` threads. And the cores
//! can feed only `cores × (1 + wait / compute)`. The advice is the smaller of the two.
//!
//! An adaptive pool finds its own size, so its advice explains that size. The two laws are used only when the pool's
//! ceiling is what holds it back.

use std::cmp::Reverse;
use std::fmt;
use std::time::{Duration, Instant};

use super::kinds;
use crate::{Constraint, JobKind, Pool, Settings, Stats, Usage};

const FEWEST_JOBS: u64 = 8;
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
/// Arrivals are uneven, so a pool sized for exactly their mean would always queue.
const HEADROOM: f64 = 1.25;
/// The suggested size also works off the waiting jobs in this many seconds.
const CATCH_UP: f64 = 5.0;
/// A pool that uses this share of the cores has filled them.
const FULL_CORES: f64 = 0.85;
/// Advice goes into chat messages, so it describes only this many kinds of job.
const MOST_KINDS: usize = 5;

/// A suggested size, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Advice {
    /// The [`max`](crate::Settings::max) that suits the load. It is at least 1.
    pub suggested_max: usize,
    /// False for an adaptive pool that its ceiling does not hold back. Such a pool needs no other size, and
    /// `suggested_max` is the ceiling that it has.
    pub suggests_size: bool,
    /// A sentence or two, with the readings behind the advice.
    pub reason: String,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.suggests_size {
            write!(f, "Suggested max: {}. ", self.suggested_max)?;
        }
        f.write_str(&self.reason)
    }
}

/// Watches one pool, and suggests its size from the arrival rate, the jobs' CPU time and the cores.
///
/// For an adaptive pool it says what limits each kind of job, and suggests a size only if the ceiling is too low.
///
/// It changes nothing, and a pool may have any number of advisors. It assumes that the pool may use
/// every core, and that whatever the jobs wait for can take more callers. CPU time is measured on
/// Linux; elsewhere the advice rests on the arrival rate and the run time alone.
///
/// ```
/// use corepool::{Pool, observe::Advisor};
///
/// let pool = Pool::builder("reports").build()?;
/// let mut advisor = Advisor::new(&pool);
/// // Later, and from time to time:
/// if let Some(advice) = advisor.advise(&pool) {
///     println!("{advice}");
/// }
/// # Ok::<(), corepool::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Advisor {
    since: Instant,
    start: Totals,
    last_submitted: u64,
}

impl Advisor {
    /// Starts watching. It does not keep the pool alive.
    pub fn new(pool: &Pool) -> Self {
        let start = Totals::of(&pool.stats());
        Self { since: Instant::now(), last_submitted: start.submitted, start }
    }

    /// Judges the time since the last advice, or since [`new`](Self::new), which must have had the same pool.
    ///
    /// Gives `None` until that time covers 50 ms and 8 measured jobs. If the pool has had no job since
    /// the last call, the time starts afresh, so that a quiet night does not dilute the morning's rate.
    pub fn advise(&mut self, pool: &Pool) -> Option<Advice> {
        self.advise_on(pool, &pool.stats())
    }

    /// Like `advise`, for a caller that has just read the pool's `stats`.
    pub(super) fn advise_on(&mut self, pool: &Pool, stats: &Stats) -> Option<Advice> {
        let now = Instant::now();
        let settings = pool.settings();
        let advice = self.period(&settings, stats, now).map(|period| match settings.is_adaptive() {
            true => period.adaptive_advice(stats),
            false => period.advice(),
        });
        let is_idle = stats.submitted == self.last_submitted && stats.in_flight() == 0;
        // A registry can give a name to a new pool, whose counters start again.
        let is_new_pool = stats.submitted < self.last_submitted;
        self.last_submitted = stats.submitted;
        if advice.is_some() || is_idle || is_new_pool {
            (self.since, self.start) = (now, Totals::of(stats));
        }
        advice
    }

    fn period(&self, settings: &Settings, end: &Stats, now: Instant) -> Option<Period> {
        let (start, length) = (&self.start, now - self.since);
        let completed = end.completed.saturating_sub(start.completed);
        let before = start.usage;
        let measured = end.usage.map_or(completed, |usage| usage.jobs.saturating_sub(before.jobs));
        if completed.min(measured) < FEWEST_JOBS || length < SHORTEST_PERIOD {
            return None;
        }
        let mean = |end: Duration, start, jobs: u64| end.saturating_sub(start).as_secs_f64() / jobs as f64;
        // A pool that is working off an earlier burst has that load, though nothing arrives.
        let offered = end.submitted.saturating_sub(start.submitted).max(completed);
        let is_held_at_core = !settings.get_queue().is_eager() && end.queued > 0 && end.pool_size < settings.get_max();
        Some(Period {
            // The default core size is the number of cores, as pools count them.
            cores: Settings::default().get_core(),
            max: settings.get_max(),
            held_at: is_held_at_core.then_some(end.pool_size),
            arrival_rate: offered as f64 / length.as_secs_f64(),
            backlog: end.queued + end.waiting + end.waiting_submitters,
            completion_rate: completed as f64 / length.as_secs_f64(),
            turned_away: turned_away(end).saturating_sub(start.turned_away),
            run: mean(end.run_time.sum(), start.run_time, completed),
            split: end.usage.map(|usage| Split {
                compute: mean(usage.computing, before.computing, measured),
                wait: mean(usage.blocked, before.blocked, measured),
            }),
        })
    }
}

/// What an advisor keeps of a pool's `Stats`, whose histograms are large.
#[derive(Clone, Debug)]
struct Totals {
    submitted: u64,
    completed: u64,
    turned_away: u64,
    run_time: Duration,
    usage: Usage,
}

impl Totals {
    fn of(stats: &Stats) -> Self {
        let (run_time, usage) = (stats.run_time.sum(), stats.usage.unwrap_or_default());
        Self {
            submitted: stats.submitted,
            completed: stats.completed,
            turned_away: turned_away(stats),
            run_time,
            usage,
        }
    }
}

/// The jobs that found no room, whatever the rejection policy made of them.
pub(crate) fn turned_away(stats: &Stats) -> u64 {
    stats.rejected + stats.discarded + stats.diverted + stats.ran_on_caller
}

/// What a pool did for a while. Times are a job's mean, in seconds, and rates are per second.
#[derive(Clone, Copy)]
struct Period {
    cores: usize,
    max: usize,
    /// The size at which a plain queue holds the pool, if that is below `max`.
    held_at: Option<usize>,
    arrival_rate: f64,
    backlog: usize,
    completion_rate: f64,
    turned_away: u64,
    run: f64,
    split: Option<Split>,
}

/// How long a job computed and how long it was blocked. It spent the rest of its run time waiting for a core.
#[derive(Clone, Copy)]
struct Split {
    compute: f64,
    wait: f64,
}

impl Period {
    fn advice(&self) -> Advice {
        let Self { cores, max, arrival_rate, backlog, turned_away, .. } = *self;
        let threads = self.held_at.unwrap_or(max);
        let (needed, useful) = (self.needed_threads(), self.useful_threads(threads));
        let cores = plural(cores, "core");
        let waiting = if backlog > 0 { format!(" (and {backlog} waiting)") } else { String::new() };
        let load = format!("{arrival_rate:.1} jobs/s{waiting}");
        let jobs = match self.split {
            Some(Split { compute, wait: 0.0 }) => format!("compute for {:.1?} and never wait", time(compute)),
            Some(Split { compute, wait }) => {
                format!("compute for {:.1?} and wait for {:.1?}", time(compute), time(wait))
            }
            None => format!("run for {:.1?}", time(self.run)),
        };

        let (suggested_max, reason) = if useful <= needed && useful <= threads {
            let enough = plural(useful, "thread");
            (useful, format!("CPU-bound: more threads will not help, as jobs that {jobs} fill {cores} with {enough}"))
        } else if needed <= threads && turned_away > 0 {
            let (lost, needed) = (plural(turned_away as usize, "job"), plural(needed, "thread"));
            let mean = format!("{load} need only {needed} on average");
            (max, format!("Bursts: {mean}, yet {lost} found no room, so lengthen the queue"))
        } else if needed <= threads {
            (needed, format!("Enough threads: {load} that {jobs} need {needed} of the {threads} allowed"))
        } else {
            let mut reason = format!("Too few threads: {load} that {jobs} need {needed}");
            if useful < needed {
                reason += &format!(", of which {cores} can feed {useful}");
            }
            if self.held_at.is_some() {
                reason += &format!(", but the pool stays at {threads} until its queue is full, so raise core too");
            }
            (needed.min(useful), reason)
        };
        Advice { suggested_max, suggests_size: true, reason: reason + "." }
    }

    /// Explains the limit that the pool had at the end of the period, as `stats` gives it.
    fn adaptive_advice(&self, stats: &Stats) -> Advice {
        let Self { max, turned_away, .. } = *self;
        let waits_for_a_worker =
            |kind: &JobKind| kind.limited_by == Constraint::Ceiling && (kind.queued > 0 || turned_away > 0);
        // The pool may keep its last worker free for short jobs, and is then still at its ceiling.
        let is_at_ceiling = stats.pool_size + 1 >= max && stats.kinds.iter().any(waits_for_a_worker);
        let wanted = self.needed_threads().min(self.useful_threads(max));
        let suggests_size = is_at_ceiling && wanted > max;

        let mut clauses = vec![match suggests_size {
            true => {
                format!("Ceiling too low: the pool may run only {} at once, and could use {wanted}", plural(max, "job"))
            }
            false => format!(
                "Adaptive: the pool runs up to {} at once, under a ceiling of {max}",
                plural(stats.limit, "job")
            ),
        }];
        let mut kinds: Vec<_> = stats.kinds.iter().collect();
        kinds.sort_by_key(|kind| Reverse(kind.queued));
        clauses.extend(kinds.iter().take(MOST_KINDS).map(|kind| kinds::describe(kind)));
        if kinds.len() > MOST_KINDS {
            clauses.push(format!("it has {} besides", plural(kinds.len() - MOST_KINDS, "kind")));
        }
        if turned_away > 0 {
            clauses.push(format!("{} found no room", plural(turned_away as usize, "job")));
        }
        Advice {
            suggested_max: if suggests_size { wanted } else { max },
            suggests_size,
            reason: clauses.join("; ") + ".",
        }
    }

    /// The threads that the load needs, by Little's law.
    fn needed_threads(&self) -> usize {
        let service = self.split.map_or(self.run, |split| split.compute + split.wait);
        let rate = self.arrival_rate * HEADROOM + self.backlog as f64 / CATCH_UP;
        ((rate * service).ceil() as usize).max(1)
    }

    /// The most threads that the cores can feed, for a pool that now may have `threads`.
    fn useful_threads(&self, threads: usize) -> usize {
        let Some(Split { compute, wait }) = self.split else { return usize::MAX };
        let cores = self.cores as f64;
        let by_formula = (cores * (1.0 + wait / compute.max(1e-9))).round() as usize;
        // On full cores a job's wait includes queueing for one, and would call for ever more threads.
        let are_cores_full = self.completion_rate * compute >= FULL_CORES * cores;
        if are_cores_full { by_formula.min(threads) } else { by_formula }
    }
}

fn time(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Behavior;

    /// Eight cores, with jobs that compute and wait for so many milliseconds.
    fn period(max: usize, arrival_rate: f64, compute: f64, wait: f64) -> Period {
        let (compute, wait) = (compute / 1e3, wait / 1e3);
        let completion_rate = arrival_rate.min(max as f64 / (compute + wait)).min(8.0 / compute);
        let (run, split) = (compute + wait, Some(Split { compute, wait }));
        Period { cores: 8, max, held_at: None, arrival_rate, backlog: 0, completion_rate, turned_away: 0, run, split }
    }

    #[track_caller]
    fn assert_advises(period: Period, max: usize, reason: &str) {
        let advice = period.advice();
        assert!(advice.suggested_max == max && advice.reason.contains(reason), "{advice}");
    }

    #[test]
    fn computing_jobs_get_a_thread_per_core() {
        assert_advises(period(64, 5_000.0, 10.0, 0.0), 8, "CPU-bound: more threads will not help");
        assert_advises(period(8, 5_000.0, 10.0, 0.1), 8, "CPU-bound: more threads will not help");
        assert_advises(period(2, 5_000.0, 10.0, 0.0), 8, "Too few threads");
    }

    #[test]
    fn sleeping_jobs_follow_littles_law() {
        let reason = "Too few threads: 399.0 jobs/s that compute for 0.0ns and wait for 100.0ms need 50.";
        assert_advises(period(10, 399.0, 0.0, 100.0), 50, reason);
        assert_advises(period(200, 399.0, 0.0, 100.0), 50, "need 50 of the 200 allowed");
    }

    #[test]
    fn mixed_jobs_get_what_the_cores_can_feed() {
        assert_advises(period(10, 5_000.0, 5.0, 15.0), 32, "of which 8 cores can feed 32");
        assert_advises(period(32, 5_000.0, 5.0, 15.0), 32, "CPU-bound");
    }

    #[test]
    fn readings_recorded_on_two_busy_cores() {
        let recorded = |max, completion_rate, run, compute, wait| {
            let split = Some(Split { compute, wait });
            Period { cores: 2, completion_rate, run, split, ..period(max, 1_990.0, 1.0, 1.0) }
        };
        // 2 ms of CPU, which took 18 ms for want of a core.
        assert_advises(recorded(6, 327.9, 0.017938, 0.002008, 0.0), 2, "CPU-bound");
        // A sleep of 10 ms.
        assert_advises(recorded(2, 197.9, 0.010094, 0.000024, 0.010070), 26, "Too few threads");
        // 4 ms of CPU and a sleep of 12 ms, which quiet cores would put at 8.
        assert_advises(recorded(1, 53.0, 0.018708, 0.004040, 0.014668), 9, "2 cores can feed 9");
    }

    #[test]
    fn a_backlog_adds_the_threads_that_clear_it() {
        let period = Period { backlog: 500, ..period(50, 399.0, 0.0, 100.0) };
        assert_advises(period, 60, "399.0 jobs/s (and 500 waiting)");
    }

    #[test]
    fn queueing_for_full_cores_does_not_pass_for_waiting() {
        assert_advises(period(100, 5_000.0, 5.0, 65.0), 100, "CPU-bound");
    }

    #[test]
    fn a_light_load_is_not_called_cpu_bound() {
        assert_advises(period(64, 10.0, 10.0, 0.0), 1, "Enough threads");
    }

    #[test]
    fn a_pool_that_rejects_is_not_shrunk_to_its_mean_load() {
        assert_advises(Period { turned_away: 30, ..period(20, 10.0, 0.0, 100.0) }, 20, "30 jobs found no room");
    }

    #[test]
    fn a_plain_queue_that_holds_the_pool_back_is_named() {
        assert_advises(Period { held_at: Some(4), ..period(200, 399.0, 0.0, 100.0) }, 50, "stays at 4");
    }

    /// An adaptive pool with one kind of job, all of whose workers are busy.
    fn adaptive(behavior: Behavior, limit: usize, limited_by: Constraint, queued: usize) -> Stats {
        let kind = JobKind { name: Some("job".into()), behavior, limit, limited_by, queued, ..JobKind::default() };
        Stats { pool_size: limit, limit, kinds: vec![kind], ..Stats::default() }
    }

    #[test]
    fn an_adaptive_pool_is_given_no_size_that_it_finds_itself() {
        let computing = adaptive(Behavior::Computes, 8, Constraint::Cores, 30);
        assert_eq!(
            period(512, 5_000.0, 10.0, 0.0).adaptive_advice(&computing).to_string(),
            "Adaptive: the pool runs up to 8 jobs at once, under a ceiling of 512; \
             \"job\" computes, and the cores limit it to 8 at once (30 held back)."
        );
        for (max, stats) in [
            (16, adaptive(Behavior::Blocks, 15, Constraint::Service, 900)),
            (16, adaptive(Behavior::Blocks, 16, Constraint::Ceiling, 0)),
            (512, Stats { pool_size: 20, ..adaptive(Behavior::Blocks, 512, Constraint::Ceiling, 1) }),
        ] {
            let advice = period(max, 50_000.0, 0.0, 100.0).adaptive_advice(&stats);
            assert_eq!((advice.suggests_size, advice.suggested_max), (false, max), "{advice}");
        }
    }

    #[test]
    fn a_ceiling_that_holds_jobs_back_is_raised_as_far_as_the_cores_can_feed() {
        let stats = adaptive(Behavior::Blocks, 10, Constraint::Ceiling, 5);
        let advice = period(10, 399.0, 0.0, 100.0).adaptive_advice(&stats);
        assert!(advice.to_string().starts_with("Suggested max: 50. Ceiling too low"), "{advice}");
        assert_eq!(period(10, 5_000.0, 5.0, 15.0).adaptive_advice(&stats).suggested_max, 32);
    }

    #[test]
    fn without_cpu_time_littles_law_stands_alone() {
        assert_advises(Period { split: None, ..period(10, 399.0, 50.0, 50.0) }, 50, "run for 100.0ms need 50.");
    }
}
