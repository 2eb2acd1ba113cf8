//! A first-in, first-out list of jobs from which any job can be removed in constant time.

use std::collections::VecDeque;

use crate::task::JobRef;

/// Lists shorter than this are never worth compacting or shrinking.
const SMALL: usize = 64;

/// A job is removed by claiming it. Its entry stays until it reaches the front, or until such
/// entries outnumber the live ones.
#[derive(Default)]
#[repr(C)]
pub(super) struct Lane {
    entries: VecDeque<JobRef>,
    /// Entries pushed since the last `take_fresh`.
    fresh: usize,
}

pub(super) fn is_live(job: &JobRef) -> bool {
    job.state().place().is_some()
}

/// Whether a list has enough dead entries to pay for a pass over it.
pub(super) fn is_sparse(entries: usize, live: usize) -> bool {
    entries > 2 * live + SMALL || (live == 0 && entries > 0)
}

impl Lane {
    pub(super) fn push(&mut self, job: JobRef) {
        self.entries.push_back(job);
        self.fresh = self.fresh.saturating_add(1);
    }

    #[inline]
    pub(super) fn append(&mut self, jobs: &mut VecDeque<JobRef>) {
        self.fresh = self.fresh.saturating_add(jobs.len());
        if self.entries.is_empty() {
            std::mem::swap(&mut self.entries, jobs);
        } else {
            self.entries.append(jobs);
        }
    }

    /// Claims and removes the first live job.
    #[inline]
    pub(super) fn claim_first(&mut self) -> Option<JobRef> {
        std::iter::from_fn(|| self.entries.pop_front()).find(|job| job.claim().is_some())
    }

    pub(super) fn first(&mut self) -> Option<&JobRef> {
        self.nth(0)
    }

    /// The live job that has `n` live jobs before it.
    pub(super) fn nth(&mut self, n: usize) -> Option<&JobRef> {
        let mut index = 0;
        loop {
            if !is_live(self.entries.get(index)?) {
                self.entries.remove(index);
            } else if index == n {
                return self.entries.get(index);
            } else {
                index += 1;
            }
        }
    }

    /// Removes the first live job without claiming it, to put it somewhere else.
    pub(super) fn take_first(&mut self) -> Option<JobRef> {
        std::iter::from_fn(|| self.entries.pop_front()).find(is_live)
    }

    /// `live` is an upper bound.
    pub(super) fn compact(&mut self, live: usize) {
        if is_sparse(self.entries.len(), live) {
            self.entries.retain(is_live);
        }
    }

    pub(super) fn shrink(&mut self) {
        shrink(&mut self.entries);
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &JobRef> {
        self.entries.iter().filter(|job| is_live(job))
    }

    /// The live ones among every `step`th entry. It touches no other job.
    pub(super) fn every(&self, step: usize) -> impl Iterator<Item = &JobRef> {
        self.entries.iter().step_by(step).filter(|job| is_live(job))
    }

    /// At least the jobs pushed since the last call.
    pub(super) fn take_fresh(&mut self) -> impl Iterator<Item = &JobRef> {
        self.entries.iter().rev().take(std::mem::take(&mut self.fresh))
    }
}

/// Gives back what a large burst left allocated.
pub(in crate::pool) fn shrink(jobs: &mut VecDeque<JobRef>) {
    const KEPT: usize = 1 << 14;
    if jobs.is_empty() && jobs.capacity() > KEPT {
        *jobs = VecDeque::new();
    }
}
