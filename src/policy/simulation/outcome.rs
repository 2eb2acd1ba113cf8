//! What came of one stream's requests.

use std::fmt;

use crate::clock::Nanos;

#[derive(Clone, Default)]
pub(super) struct Outcome {
    /// Answers in time, a second.
    pub(super) in_time: f64,
    /// Their run time, in workers kept busy.
    pub(super) useful_workers: f64,
    pub(super) failed: usize,
    pub(super) shed: usize,
    /// Requests that had not ended when the simulation did.
    pub(super) unfinished: usize,
    /// Of the answers in time.
    pub(super) latencies: Vec<Nanos>,
    /// How many jobs were running, each 10 ms.
    pub(super) running: Vec<usize>,
    /// Over the whole run.
    pub(super) most_running: usize,
}

fn quantile<T: Copy + Ord + Default>(values: &[T], q: f64) -> T {
    let mut values = values.to_vec();
    values.sort_unstable();
    values.get(((values.len() as f64 - 1.0) * q).round() as usize).copied().unwrap_or_default()
}

impl Outcome {
    /// In milliseconds.
    pub(super) fn latency(&self, q: f64) -> f64 {
        quantile(&self.latencies, q) as f64 / 1e6
    }

    /// How far apart the high and the low numbers of running jobs are, as a ratio.
    pub(super) fn swing(&self) -> f64 {
        quantile(&self.running, 0.9) as f64 / quantile(&self.running, 0.1) as f64
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { in_time, failed, shed, most_running, .. } = self;
        let (p50, p99) = (self.latency(0.5), self.latency(0.99));
        let [low, high] = [0.1, 0.9].map(|q| quantile(&self.running, q));
        write!(f, "{in_time:.0} a second in time, p50 {p50:.1} ms, p99 {p99:.1} ms, {failed} failed, {shed} shed, ")?;
        write!(f, "{low} to {high} running, at most {most_running}")
    }
}
