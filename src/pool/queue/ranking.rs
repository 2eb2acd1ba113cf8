//! Jobs in priority order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::lane::{is_live, is_sparse};
use crate::clock::Nanos;
use crate::task::JobRef;

pub(super) struct Ranking {
    /// The wait that is worth one level of priority.
    ageing: Option<Nanos>,
    heap: BinaryHeap<Entry>,
    arrivals: u64,
}

struct Entry {
    /// The lowest goes first.
    rank: (i128, u64),
    job: JobRef,
}

impl Ranking {
    pub(super) fn new(ageing: Option<Nanos>) -> Self {
        Self { ageing, heap: BinaryHeap::new(), arrivals: 0 }
    }

    pub(super) fn push(&mut self, job: JobRef) {
        let priority = i128::from(job.options().priority);
        // All jobs age at one rate, so a priority is a fixed head start and ranks never change.
        let rank = self.ageing.map_or(-priority, |step| i128::from(job.submitted()) - priority * i128::from(step));
        self.arrivals += 1;
        self.heap.push(Entry { rank: (rank, self.arrivals), job });
    }

    /// Removes the most urgent live job without claiming it.
    pub(super) fn take_first(&mut self) -> Option<JobRef> {
        std::iter::from_fn(|| self.heap.pop()).map(|entry| entry.job).find(is_live)
    }

    pub(super) fn compact(&mut self, live: usize) {
        if is_sparse(self.heap.len(), live) {
            self.heap.retain(|entry| is_live(&entry.job));
        }
    }

    pub(super) fn into_arrival_order(self) -> impl Iterator<Item = JobRef> {
        let mut entries = self.heap.into_vec();
        entries.sort_unstable_by_key(|entry| entry.rank.1);
        entries.into_iter().map(|entry| entry.job).filter(is_live)
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl Eq for Entry {}
