//! A pool's recent past, for its charts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::Load;
use crate::console::latency::Latency;

const POINTS_KEPT: usize = 900;

/// One sample of every line in a pool's charts. A NaN is a gap in its line, and `null` in JSON.
#[derive(Clone, Copy)]
pub(in crate::console) struct Point {
    /// Seconds since 1970.
    pub(in crate::console) at: f64,
    values: [f32; Self::LINES.len()],
}

impl Point {
    pub(in crate::console) const LINES: [&str; 16] = [
        "active",
        "threads",
        "max",
        "limit",
        "queued",
        "capacity",
        "completed",
        "failed",
        "rejected",
        "timed-out",
        "wait-p50",
        "wait-p95",
        "wait-p99",
        "run-p50",
        "run-p95",
        "run-p99",
    ];

    /// Makes a point for this instant. Without a load, as while every instance is down, it is a gap in every line.
    fn now(load: Option<&Load>) -> Self {
        let values = load.map(|Load { levels, completed, failed, rejected, timed_out, wait, run }| {
            let [active, threads, max, queued] = [levels.active, levels.threads, levels.max, levels.queued];
            let limit = levels.limit_in_force() as f64;
            let capacity = levels.capacity.map_or(f64::NAN, |jobs| jobs as f64);
            let spread = |times: &Latency| [0.5, 0.95, 0.99].map(|q| times.quantile(q).unwrap_or(f64::NAN));
            let ([w50, w95, w99], [r50, r95, r99]) = (spread(wait), spread(run));
            let [active, threads, max, queued] = [active, threads, max, queued].map(|level| level as f64);
            [
                active, threads, max, limit, queued, capacity, *completed, *failed, *rejected, *timed_out, w50, w95,
                w99, r50, r95, r99,
            ]
        });
        Self {
            at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1e3,
            values: values.map_or([f32::NAN; _], |values| values.map(|value| value as f32)),
        }
    }

    /// The value of one of `LINES`.
    pub(in crate::console) fn get(&self, line: &str) -> f32 {
        Self::LINES.iter().position(|name| *name == line).map_or(f32::NAN, |index| self.values[index])
    }
}

/// A pool's latest points. Clones share them.
#[derive(Clone, Default)]
pub(in crate::console) struct Series(Arc<Mutex<VecDeque<Point>>>);

impl Series {
    pub(super) fn record(&self, load: Option<&Load>) {
        let (point, mut points) = (Point::now(load), self.0.lock());
        // A chart needs rising times, also after the clock was set back.
        while points.back().is_some_and(|last| last.at >= point.at) {
            points.pop_back();
        }
        if points.len() == POINTS_KEPT {
            points.pop_front();
        }
        points.push_back(point);
    }

    pub(in crate::console) fn last(&self, span: Duration) -> Vec<Point> {
        let points = self.0.lock();
        let start = points.back().map_or(0.0, |last| last.at - span.as_secs_f64());
        points.range(points.partition_point(|point| point.at < start)..).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_points_are_kept() {
        let series = Series::default();
        series.0.lock().extend((0..POINTS_KEPT).map(|at| Point { at: at as f64, ..Point::now(None) }));
        series.record(None);
        let points = series.last(Duration::MAX);
        assert_eq!((points.len(), points[0].at), (POINTS_KEPT, 1.0));
        assert_eq!(series.last(Duration::from_secs(60)).len(), 1);
    }
}
