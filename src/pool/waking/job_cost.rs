//! What a pool's recent jobs cost, beside what waking a thread does.

use crate::clock::{MICROSECOND, Nanos};

/// Roughly how long a sleeping thread takes to get going.
pub(super) const WAKE_UP: Nanos = 25 * MICROSECOND;
/// A job is short if it costs little more than waking a thread for it would.
pub(super) const SHORT: Nanos = 3 * WAKE_UP;
/// A job is tiny if it costs about as much as passing the pool's lock between cores.
const TINY: Nanos = MICROSECOND;
/// The totals follow about this many measurements.
const SPAN: f64 = 8.0;

pub(super) struct JobCost {
    mean_run: Nanos,
    /// How many moving workers keep the cores busy. It is zero unless jobs are known to be short.
    target_running: usize,
    jobs: f64,
    computing: f64,
    blocked: f64,
}

impl Default for JobCost {
    fn default() -> Self {
        Self { mean_run: SHORT, target_running: 0, jobs: 0.0, computing: 0.0, blocked: 0.0 }
    }
}

impl JobCost {
    pub(super) fn record(&mut self, jobs: u64, computing: Nanos, blocked: Nanos, cores: usize) {
        // One very long job must not be remembered for ever.
        let weight = (SPAN * SPAN * WAKE_UP as f64 / (computing + blocked) as f64).min(1.0);
        for (total, new) in [(&mut self.jobs, jobs), (&mut self.computing, computing), (&mut self.blocked, blocked)] {
            *total += new as f64 * weight - *total / SPAN;
        }
        self.mean_run = ((self.computing + self.blocked) / self.jobs) as Nanos;
        // Jobs that mostly sleep get a worker each.
        self.target_running = if self.mean_run < SHORT && self.blocked <= SPAN / 2.0 * self.computing {
            // By Little's law each core is kept busy by one worker, plus those blocked meanwhile. Jobs
            // block at random, so twice their mean is allowed for. Tiny jobs would only queue for the lock.
            let blocked = 2.0 * cores as f64 * self.blocked / self.computing.max(1.0);
            (cores + (blocked - 1.0 / SPAN).ceil() as usize).min(1 + (2 * self.mean_run / TINY) as usize)
        } else {
            0
        };
    }

    #[inline]
    pub(super) fn mean_run(&self) -> Nanos {
        self.mean_run
    }

    #[inline]
    pub(super) fn target_running(&self) -> usize {
        self.target_running
    }

    #[inline]
    pub(super) fn is_tiny(&self) -> bool {
        self.mean_run < TINY
    }
}
