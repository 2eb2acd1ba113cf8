//! A list of jobs in arrival order, from which any job can be removed in constant time.

use std::collections::VecDeque;

use super::Job;

/// A job is removed by ceasing to wait. Its entry stays until it reaches an end of the list, or until
/// such entries outnumber the others.
pub(crate) struct JobList<J> {
    entries: VecDeque<J>,
    /// How many entries were pushed since the last `take_recent`.
    recent: usize,
}

impl<J> Default for JobList<J> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), recent: 0 }
    }
}

/// Whether enough of `entries` are dead to pay for a pass over them all.
pub(super) fn is_sparse(entries: usize, live: usize) -> bool {
    entries > 2 * live
}

impl<J: Job> JobList<J> {
    #[inline]
    pub(crate) fn push(&mut self, job: J) {
        self.entries.push_back(job);
        self.recent = self.recent.saturating_add(1);
    }

    #[inline]
    pub(crate) fn append(&mut self, jobs: &mut VecDeque<J>) {
        self.recent = self.recent.saturating_add(jobs.len());
        if self.entries.is_empty() {
            std::mem::swap(&mut self.entries, jobs);
        } else {
            self.entries.append(jobs);
        }
    }

    #[inline]
    pub(crate) fn pop_first(&mut self) -> Option<J> {
        std::iter::from_fn(|| self.entries.pop_front()).find(J::is_waiting)
    }

    pub(super) fn pop_last(&mut self) -> Option<J> {
        std::iter::from_fn(|| self.entries.pop_back()).find(J::is_waiting)
    }

    #[inline]
    pub(crate) fn first(&mut self) -> Option<&J> {
        self.nth(0)
    }

    /// The job that has `n` jobs before it.
    #[inline]
    pub(crate) fn nth(&mut self, n: usize) -> Option<&J> {
        let mut index = 0;
        loop {
            if !self.entries.get(index)?.is_waiting() {
                self.entries.remove(index);
            } else if index == n {
                return self.entries.get(index);
            } else {
                index += 1;
            }
        }
    }

    /// Drops dead entries if that is worth it. The list holds at most `live` jobs.
    pub(crate) fn compact(&mut self, live: usize) {
        if is_sparse(self.entries.len(), live) {
            self.entries.retain(J::is_waiting);
        }
    }

    /// Gives back the memory that a large burst left.
    pub(crate) fn shrink(&mut self) {
        Self::shrink_entries(&mut self.entries);
    }

    pub(crate) fn shrink_entries(entries: &mut VecDeque<J>) {
        const KEPT: usize = 1 << 14;
        if entries.is_empty() && entries.capacity() > KEPT {
            *entries = VecDeque::new();
        }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &J> {
        self.entries.iter().filter(|job| job.is_waiting())
    }

    /// The jobs among every `step`th entry. It touches no other job.
    pub(crate) fn every(&self, step: usize) -> impl Iterator<Item = &J> {
        self.entries.iter().step_by(step).filter(|job| job.is_waiting())
    }

    /// At least the jobs that were pushed since the last call.
    pub(crate) fn take_recent(&mut self) -> impl Iterator<Item = &J> {
        self.entries.iter().rev().take(std::mem::take(&mut self.recent))
    }
}
