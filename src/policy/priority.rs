//! Jobs in priority order.

use std::collections::BTreeMap;

use super::job_list::is_sparse;
use super::{Job, JobList};
use crate::clock::Nanos;

/// Whether priorities count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Order {
    #[default]
    Arrival,
    /// `ageing` is the wait that is worth one level of priority.
    Priority { ageing: Option<Nanos> },
}

/// The lowest goes first.
pub(super) type Rank = i128;

impl Order {
    /// All jobs age at one rate, so a priority is a fixed head start and a rank never changes.
    #[inline]
    fn rank(self, job: &impl Job) -> Rank {
        match self {
            Self::Arrival => 0,
            Self::Priority { ageing: None } => -Rank::from(job.priority()),
            Self::Priority { ageing: Some(step) } => {
                Rank::from(job.submitted()) - Rank::from(job.priority()) * Rank::from(step)
            }
        }
    }

    /// Whether `job` has a place other than that of its arrival.
    #[inline]
    pub(crate) fn ranks(self, job: &impl Job) -> bool {
        self != Self::Arrival && job.priority() != 0
    }
}

/// Most jobs have no priority, so those are kept in a plain list.
pub(crate) struct PriorityQueue<J> {
    len: usize,
    order: Order,
    plain: JobList<J>,
    /// By rank, and then by arrival.
    ranked: BTreeMap<(Rank, u64), J>,
    arrivals: u64,
}

impl<J: Job> PriorityQueue<J> {
    pub(crate) fn new(order: Order) -> Self {
        Self { len: 0, order, plain: JobList::default(), ranked: BTreeMap::new(), arrivals: 0 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn push(&mut self, job: J) {
        self.len += 1;
        if self.order.ranks(&job) {
            self.arrivals += 1;
            self.ranked.insert((self.order.rank(&job), self.arrivals), job);
        } else {
            self.plain.push(job);
        }
    }

    /// One of its jobs has stopped waiting.
    pub(crate) fn withdrawn(&mut self) {
        self.len -= 1;
        self.plain.compact(self.len);
        if is_sparse(self.ranked.len(), self.len) {
            self.ranked.retain(|_, job| job.is_waiting());
        }
    }

    /// The rank of the first job that has a priority, if it goes before all that have none.
    #[inline]
    fn leading_rank(&mut self) -> Option<Rank> {
        while !self.ranked.first_key_value()?.1.is_waiting() {
            self.ranked.pop_first();
        }
        let (rank, _) = *self.ranked.first_key_value()?.0;
        self.plain.first().is_none_or(|plain| rank < self.order.rank(plain)).then_some(rank)
    }

    /// The rank of the next job.
    #[inline]
    pub(super) fn rank(&mut self) -> Rank {
        if self.order == Order::Arrival {
            return 0;
        }
        self.leading_rank().or_else(|| self.plain.first().map(|job| self.order.rank(job))).unwrap_or(Rank::MAX)
    }

    pub(super) fn peek(&mut self) -> Option<&J> {
        if self.leading_rank().is_some() { self.ranked.values().next() } else { self.plain.first() }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<J> {
        self.pop_with(JobList::pop_first)
    }

    /// Like `pop`, but follows what `Discipline::newest_first` has said about the jobs that have no priority.
    #[inline]
    pub(super) fn pop_under(&mut self, newest_first: Option<Nanos>, now: Nanos) -> Option<J> {
        let Some(longest_wait) = newest_first else { return self.pop() };
        let is_patient = |job: &J| job.budget() > longest_wait && now.saturating_sub(job.submitted()) > longest_wait;
        if self.peek().is_some_and(is_patient) { self.pop() } else { self.pop_with(JobList::pop_last) }
    }

    #[inline]
    fn pop_with(&mut self, take: impl FnOnce(&mut JobList<J>) -> Option<J>) -> Option<J> {
        self.len = self.len.checked_sub(1)?;
        if self.leading_rank().is_some() { self.ranked.pop_first().map(|(_, job)| job) } else { take(&mut self.plain) }
    }

    /// The jobs that have no priority.
    pub(crate) fn unranked(&mut self) -> &mut JobList<J> {
        &mut self.plain
    }

    /// Takes every job out, in no particular order, and orders later ones by `order`.
    pub(crate) fn reset(&mut self, order: Order) -> Vec<J> {
        let mut old = std::mem::replace(self, Self::new(order));
        std::iter::from_fn(|| old.pop()).collect()
    }
}
