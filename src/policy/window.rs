//! Measures a kind's throughput and concurrency over a stretch of time.

use crate::clock::Nanos;

/// A throughput is good enough once its standard error is this fraction of it.
const PRECISION: f64 = 0.05;
/// No window closes on fewer jobs than this, or needs more than its square.
pub(super) const FEWEST_JOBS: f64 = 16.0;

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
    pub(super) concurrency: f64,
    /// In jobs a nanosecond.
    pub(super) throughput: f64,
}

impl Reading {
    pub(super) fn run_time(self) -> f64 {
        self.concurrency / self.throughput
    }

    /// How throughput followed concurrency between the two: 1 if in proportion, 0 if not at all, and less if
    /// it went the other way. `None` if concurrency hardly changed.
    pub(super) fn elasticity(self, other: Self) -> Option<f64> {
        let change = (other.concurrency / self.concurrency).ln();
        (change.abs() > PRECISION).then(|| (other.throughput / self.throughput).ln() / change)
    }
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

    pub(super) fn occupancy(&self) -> f64 {
        self.occupancy
    }

    pub(super) fn peak(&self) -> usize {
        self.peak
    }

    pub(super) fn finished(&self) -> f64 {
        self.finished
    }

    /// By counting the finished jobs, or as if one had just finished.
    pub(super) fn counted(&self) -> Reading {
        Reading { concurrency: self.occupancy / self.length(), throughput: self.finished.max(1.0) / self.length() }
    }

    /// `None` while the window is too short to trust.
    ///
    /// Throughput can be had from the run times, by Little's law, or by counting. Run times are exact
    /// after a few jobs, but leave out those that starve. Counting leaves out nothing, but is far off
    /// when jobs finish in bunches. So the two must agree, or the count must be large.
    pub(super) fn reading(&self) -> Option<Reading> {
        let mean = self.run_time / self.finished;
        let relative_variance = self.squared_run_time / self.finished / mean.powi(2) - 1.0;
        let needed = (relative_variance / PRECISION.powi(2)).clamp(FEWEST_JOBS, FEWEST_JOBS.powi(2));
        if self.finished < needed.max(FEWEST_JOBS) {
            return None;
        }
        let counted = self.counted();
        if (counted.run_time() / mean).ln().abs() < 4.0 * PRECISION {
            Some(Reading { throughput: counted.concurrency / mean, ..counted })
        } else {
            (self.finished >= 3.0 * counted.concurrency).then_some(counted)
        }
    }
}
