//! Writes readings as metric families: a series for each row, a family for each column.

use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

use crate::Histogram;

/// The buckets end at these powers of two of nanoseconds, which are bounds of `Histogram`'s own:
/// every doubling from 1 ms to 1 s, and every other one out to 16 µs and 69 s.
const BUCKET_POWERS: [u32; 17] = [14, 16, 18, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 32, 34, 36];

pub(super) type Labels<'a> = Vec<(&'static str, &'a str)>;

pub(super) struct Table<'a, 'e, T> {
    encoder: &'a mut DescriptorEncoder<'e>,
    rows: Vec<(Labels<'a>, T)>,
}

impl<'a, 'e, T> Table<'a, 'e, T> {
    pub(super) fn new(encoder: &'a mut DescriptorEncoder<'e>, rows: impl IntoIterator<Item = (Labels<'a>, T)>) -> Self {
        Self { encoder, rows: rows.into_iter().collect() }
    }

    pub(super) fn gauge<V: Value>(&mut self, name: &str, help: &str, read: impl Fn(&T) -> V) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, |family, labels, row| {
            family.encode_family(labels)?.encode_gauge(&read(row).number())
        })
    }

    /// The encoder adds `_total` to the name.
    pub(super) fn counter<V: Value>(&mut self, name: &str, help: &str, read: impl Fn(&T) -> V) -> fmt::Result {
        self.family(name, help, MetricType::Counter, |family, labels, row| {
            ConstCounter::new(read(row).number()).encode(family.encode_family(labels)?)
        })
    }

    /// A counter with the further label `outcome`.
    pub(super) fn outcomes<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn(&T) -> [(&'static str, u64); N],
    ) -> fmt::Result {
        self.family(name, help, MetricType::Counter, |family, labels, row| {
            read(row).into_iter().try_for_each(|(outcome, count)| {
                ConstCounter::new(count).encode(family.encode_family(&(labels.as_slice(), [("outcome", outcome)]))?)
            })
        })
    }

    pub(super) fn histogram(&mut self, name: &str, help: &str, read: impl Fn(&T) -> &Histogram) -> fmt::Result {
        self.family(name, help, MetricType::Histogram, |family, labels, row| {
            let times = read(row);
            let (sum, count) = (times.sum().number(), times.count());
            family.encode_family(labels)?.encode_histogram::<NoLabelSet>(sum, count, &coarse_buckets(times), None)
        })
    }

    fn family(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        write: impl Fn(&mut MetricEncoder<'_>, &Labels<'_>, &T) -> fmt::Result,
    ) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let name = format!("corepool_{name}");
        let mut family = self.encoder.encode_descriptor(&name, help, None, kind)?;
        self.rows.iter().try_for_each(|(labels, row)| write(&mut family, labels, row))
    }
}

/// Each exported bucket's bound in seconds, and its own count.
fn coarse_buckets(times: &Histogram) -> Vec<(f64, u64)> {
    let bounds = BUCKET_POWERS.map(|power| Duration::from_nanos(1 << power));
    let mut buckets: Vec<_> = bounds.iter().map(|bound| (bound.number(), 0)).chain([(f64::INFINITY, 0)]).collect();
    for (end, count) in times.buckets().filter(|(_, count)| *count > 0) {
        buckets[bounds.partition_point(|bound| *bound < end)].1 += count;
    }
    buckets
}

/// A reading, in Prometheus's base unit.
pub(super) trait Value {
    fn number(&self) -> f64;
}

impl Value for u64 {
    fn number(&self) -> f64 {
        *self as f64
    }
}

impl Value for usize {
    fn number(&self) -> f64 {
        *self as f64
    }
}

impl Value for bool {
    fn number(&self) -> f64 {
        f64::from(*self)
    }
}

impl Value for Duration {
    // One rounding, where `as_secs_f64` has two, so that bounds print as they are.
    fn number(&self) -> f64 {
        self.as_nanos() as f64 / 1e9
    }
}

/// A bound, where `None` is no bound.
impl Value for Option<usize> {
    fn number(&self) -> f64 {
        self.map_or(f64::INFINITY, |bound| bound as f64)
    }
}
