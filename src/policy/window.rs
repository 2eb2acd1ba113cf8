//! Measures a kind's throughput and concurrency over a stretch of time.

use crate::clock::Nanos;

/// No conclusion is drawn from fewer jobs than this.
pub(super) const FEWEST_JOBS: f64 = 16.0;
/// Jobs are alike if the variance of their run times is less than this, relative to the mean's square.
const ALIKE: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    start: Nanos,
    last_event: Nanos,
    /// The running jobs, summed over time.
    occupancy: f64,
    peak: usize,
    finished: f64,
    run_time: f64,
    squared_run_time: f64,
}

/// What a kind got done with a number of jobs running.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) jobs: f64,
    pub(super) concurrency: f64,
    /// In jobs a nanosecond.
    pub(super) throughput: f64,
    /// The square of the throughput's relative standard error.
    pub(super) variance: f64,
    /// Most of the running jobs are far older than those that finish, and may never end.
    pub(super) has_stragglers: bool,
}

impl Window {
    pub(super) fn starting(now: Nanos) -> Self {
        Self { start: now, last_event: now, ..Self::default() }
    }

    /// `running` jobs have run since the last call.
    pub(super) fn advance(&mut self, running: usize, now: Nanos) {
        self.occupancy += running as f64 * now.saturating_sub(self.last_event) as f64;
        self.last_event = self.last_event.max(now);
        self.peak = self.peak.max(running);
    }

    pub(super) fn record(&mut self, run_time: Nanos) {
        self.finished += 1.0;
        self.run_time += run_time as f64;
        self.squared_run_time += (run_time as f64).powi(2);
    }

    pub(super) fn start(&self) -> Nanos {
        self.start
    }

    pub(super) fn length(&self) -> f64 {
        (self.last_event - self.start).max(1) as f64
    }

    pub(super) fn concurrency(&self) -> f64 {
        self.occupancy / self.length()
    }

    pub(super) fn peak(&self) -> usize {
        self.peak
    }

    pub(super) fn finished(&self) -> f64 {
        self.finished
    }

    /// The least that a job can be taking, however many of those that are running are about to finish.
    /// Unlike the finished jobs' own run times, it rises as soon as jobs stop finishing.
    pub(super) fn least_run_time(&self) -> f64 {
        self.occupancy / (self.finished + self.concurrency()).max(1.0)
    }

    /// The most that a job can be taking, allowing for chance: one standard error, and much more for the
    /// first two or three jobs, which may be far quicker than the rest. It is infinite until one has finished.
    pub(super) fn most_run_time(&self) -> f64 {
        self.occupancy / self.finished * (1.0 + 1.0 / self.finished.sqrt() + FEWEST_JOBS / 2.0 / self.finished.powi(2))
    }

    /// `None` until it has lasted for a few jobs, and for as long as one runs.
    pub(super) fn reading(&self) -> Option<Reading> {
        let (mean, concurrency) = (self.run_time / self.finished, self.concurrency());
        if self.finished < FEWEST_JOBS || self.length() < mean {
            return None;
        }
        // Jobs that are all alike finish in bunches, which puts a count far off, but their run time gives the
        // throughput by Little's law. Other run times lag behind a change, and leave out jobs that starve.
        let spread = (self.squared_run_time / self.finished / mean.powi(2) - 1.0).max(0.0);
        let expected = self.occupancy / mean;
        let (jobs, spread) = match spread < ALIKE && expected <= self.finished + concurrency {
            true => (expected, spread),
            false => (self.finished, spread.clamp(2.0 * ALIKE, 1.0)),
        };
        Some(Reading {
            jobs: self.finished,
            concurrency,
            throughput: jobs / self.length(),
            variance: spread / self.finished,
            has_stragglers: expected > 2.0 * self.finished,
        })
    }
}

impl Reading {
    pub(super) fn run_time(self) -> f64 {
        self.concurrency / self.throughput
    }
}
