//! What happened during a trial, and the figures that follow from it.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::report::median;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// A request of this stream was sent.
    Sent(usize),
    /// A request of this stream was answered in time.
    Answered(usize),
    /// The async task woke, or the health endpoint answered.
    Probed,
}

pub struct Entry {
    pub event: Event,
    /// When the request or the probe was due, from the start of the trial.
    pub due: Duration,
    /// How long after that the event came.
    pub delay: Duration,
}

#[derive(Default)]
pub struct Log(pub Vec<Entry>);

/// One stream's figures. Counts are per second, except for a batch. Times are milliseconds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Served {
    pub offered: f64,
    pub in_time: f64,
    /// Latencies are those of the answers in time.
    pub p50: Option<f64>,
    pub p99: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub streams: Vec<Served>,
    pub peak_mib: f64,
    pub shed: Option<f64>,
    /// The median of the limit in force, summed over the pools.
    pub limit: Option<f64>,
    pub probe_p99: Option<f64>,
    /// How late the generator sent its requests.
    pub lag_p99: Option<f64>,
    /// Whether the trial was stopped for taking too much memory.
    pub is_cut_short: bool,
}

impl Log {
    /// The sorted delays, in milliseconds, of what was due in `span`.
    pub fn delays(&self, event: Event, span: &Range<Duration>) -> Vec<f64> {
        let entries = self.0.iter().filter(|entry| entry.event == event && span.contains(&entry.due));
        let mut delays: Vec<_> = entries.map(|entry| entry.delay.as_secs_f64() * 1e3).collect();
        delays.sort_by(f64::total_cmp);
        delays
    }

    pub fn served(&self, stream: usize, span: &Range<Duration>, seconds: f64) -> Served {
        let latencies = self.delays(Event::Answered(stream), span);
        Served {
            offered: self.delays(Event::Sent(stream), span).len() as f64 / seconds,
            in_time: latencies.len() as f64 / seconds,
            p50: percentile(&latencies, 50),
            p99: percentile(&latencies, 99),
        }
    }
}

pub fn percentile(sorted: &[f64], percent: usize) -> Option<f64> {
    sorted.get(sorted.len() * percent / 100).copied()
}

impl Served {
    pub fn share(&self) -> f64 {
        self.in_time / self.offered
    }
}

impl Reading {
    pub fn in_time(&self) -> f64 {
        self.streams.iter().map(|stream| stream.in_time).sum()
    }

    /// The median of each figure.
    pub fn median(runs: &[Self]) -> Option<Self> {
        let of = |field: &dyn Fn(&Self) -> Option<f64>| median(runs.iter().filter_map(field));
        let served = |stream: usize| {
            Some(Served {
                offered: of(&|run| Some(run.streams[stream].offered))?,
                in_time: of(&|run| Some(run.streams[stream].in_time))?,
                p50: of(&|run| run.streams[stream].p50),
                p99: of(&|run| run.streams[stream].p99),
            })
        };
        Some(Self {
            streams: (0..runs.first()?.streams.len()).map(served).collect::<Option<_>>()?,
            peak_mib: of(&|run| Some(run.peak_mib))?,
            shed: of(&|run| run.shed),
            limit: of(&|run| run.limit),
            probe_p99: of(&|run| run.probe_p99),
            lag_p99: of(&|run| run.lag_p99),
            is_cut_short: runs.iter().any(|run| run.is_cut_short),
        })
    }
}
