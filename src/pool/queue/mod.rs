//! Every job that a pool holds and has not started.
//!
//! A *runnable* job needs only a worker. The first `free` of them, where `free` is the number of
//! workers without a job, are *assigned*: each will be taken at once, uses no queue capacity, and is
//! never overtaken or evicted.

mod keys;
mod lane;
mod line;
mod ranking;

use std::collections::VecDeque;

use keys::Keys;
use lane::Lane;
pub(super) use lane::shrink;
use line::Line;
use ranking::Ranking;

use super::settings::Order;
use crate::clock::Nanos;
use crate::task::{JobRef, Kind, Place};

#[derive(Default)]
#[repr(C)]
pub(super) struct JobQueue {
    in_fifo: usize,
    /// Every runnable job, or while there is a ranking, the assigned ones.
    fifo: Lane,
    ranked: usize,
    held: usize,
    jobs_in_line: usize,
    tickets_in_line: usize,
    order: Order,
    /// A priority queue is ranked from its first job that has a priority until it is next idle.
    ranking: Option<Box<Ranking>>,
    keys: Keys,
    line: Line,
    /// Every job that did not go straight into `fifo`, oldest first.
    aside: Lane,
}

impl JobQueue {
    #[inline]
    pub(super) fn runnable(&self) -> usize {
        self.in_fifo + self.ranked
    }

    pub(super) fn held(&self) -> usize {
        self.held
    }

    pub(super) fn jobs_in_line(&self) -> usize {
        self.jobs_in_line
    }

    #[inline]
    pub(super) fn in_line(&self) -> usize {
        self.jobs_in_line + self.tickets_in_line
    }

    pub(super) fn len(&self) -> usize {
        self.runnable() + self.held + self.in_line()
    }

    #[inline]
    pub(super) fn is_ranked(&self) -> bool {
        self.ranking.is_some()
    }

    /// Whether a job's priority can be looked at later, or never.
    pub(super) fn takes_priorities(&self) -> bool {
        self.is_ranked() || self.order == Order::Arrival
    }

    pub(super) fn key_leader(&self, job: &JobRef) -> Option<&JobRef> {
        self.keys.leader(job.options().key?)
    }

    /// Gives its key, which must be free, to a job that starts without being queued.
    pub(super) fn take_key(&mut self, job: &JobRef) {
        let leads = job.options().key.is_none_or(|key| self.keys.enter(key, job));
        debug_assert!(leads, "a job started out of its turn");
    }

    /// Takes a new job, or with `Place::Line` the one that `leave_line` gave.
    pub(super) fn admit(&mut self, job: JobRef, from: Place, free: usize) {
        if !self.takes_priorities() && job.options().priority != 0 {
            self.reorder(self.order, free);
        }
        let is_held = job.options().key.is_some_and(|key| !self.keys.enter(key, &job));
        if from == Place::Fifo && (is_held || self.must_rank(free)) {
            self.set_aside(&job);
        }
        if is_held {
            job.relocate(from, Place::Held);
            self.held += 1;
        } else {
            self.make_runnable(job, from, free);
        }
    }

    /// Takes the intake's jobs, which have no keys.
    #[inline]
    pub(super) fn admit_all(&mut self, jobs: &mut VecDeque<JobRef>, free: usize) {
        if self.is_ranked() {
            jobs.drain(..).for_each(|job| self.admit(job, Place::Fifo, free));
        } else {
            self.in_fifo += jobs.len();
            self.fifo.append(jobs);
        }
    }

    fn must_rank(&self, free: usize) -> bool {
        self.is_ranked() && (self.ranked > 0 || self.in_fifo >= free)
    }

    fn make_runnable(&mut self, job: JobRef, from: Place, free: usize) {
        let to = if self.must_rank(free) { Place::Ranked } else { Place::Fifo };
        if from != to {
            job.relocate(from, to);
        }
        match &mut self.ranking {
            Some(ranking) if to == Place::Ranked => {
                ranking.push(job);
                self.ranked += 1;
            }
            _ => {
                self.fifo.push(job);
                self.in_fifo += 1;
            }
        }
    }

    fn set_aside(&mut self, job: &JobRef) {
        self.aside.compact(self.len());
        self.aside.push(job.clone());
    }

    /// Gives the most urgent jobs to workers that have become free.
    #[inline]
    pub(super) fn assign(&mut self, free: usize) {
        while self.ranked > 0 && self.in_fifo < free {
            let job = self.ranking.as_mut().and_then(|ranking| ranking.take_first()).expect("a ranked job");
            job.relocate(Place::Ranked, Place::Fifo);
            self.fifo.push(job);
            self.ranked -= 1;
            self.in_fifo += 1;
        }
    }

    /// Claims the next job to run.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<JobRef> {
        self.assign(1);
        self.in_fifo = self.in_fifo.checked_sub(1)?;
        self.fifo.claim_first()
    }

    /// Claims `job` wherever it is, and returns where that was. Unless it was in the line,
    /// `pass_key` must follow when it has ended.
    pub(super) fn claim(&mut self, job: &JobRef) -> Option<Place> {
        let place = job.claim()?;
        match place {
            Place::Fifo => {
                self.in_fifo -= 1;
                self.fifo.compact(self.in_fifo);
            }
            Place::Ranked => {
                self.ranked -= 1;
                self.ranking.iter_mut().for_each(|ranking| ranking.compact(self.ranked));
            }
            Place::Held => self.held -= 1,
            Place::Line => {
                *self.line_count(job) -= 1;
                self.line.compact(self.in_line());
            }
        }
        Some(place)
    }

    /// Claims a job that will never run. Returns false if someone else has it.
    pub(super) fn remove(&mut self, job: &JobRef, free: usize) -> bool {
        let place = self.claim(job);
        if place.is_some_and(|place| place != Place::Line) {
            self.pass_key(job, free);
        }
        place.is_some()
    }

    /// Lets the next job with the same key go.
    #[inline]
    pub(super) fn pass_key(&mut self, ended: &JobRef, free: usize) {
        if !self.keys.is_empty()
            && let Some(next) = ended.options().key.and_then(|key| self.keys.leave(key, ended))
        {
            self.held -= 1;
            self.make_runnable(next, Place::Held, free);
        }
    }

    /// The job that has been in the queue proper for longest. Not for priority queues.
    pub(super) fn oldest_unassigned(&mut self, free: usize) -> Option<JobRef> {
        let runnable = self.fifo.nth(free).cloned();
        self.aside.first();
        let held = (self.held > 0).then(|| self.aside.iter().find(|job| job.state().place() == Some(Place::Held)));
        runnable.into_iter().chain(held.flatten().cloned()).min_by_key(|job| job.submitted())
    }

    fn line_count(&mut self, job: &JobRef) -> &mut usize {
        if job.state().kind() == Kind::Ticket { &mut self.tickets_in_line } else { &mut self.jobs_in_line }
    }

    pub(super) fn join_line(&mut self, job: JobRef) {
        job.relocate(Place::Fifo, Place::Line);
        if job.state().kind() != Kind::Ticket {
            self.set_aside(&job);
        }
        *self.line_count(&job) += 1;
        self.line.push(job);
    }

    /// The first job in the line that has the same key as `job`.
    pub(super) fn first_in_line_like(&self, job: &JobRef) -> Option<JobRef> {
        let is_like =
            |other: &&JobRef| other.state().kind() != Kind::Ticket && other.options().key == job.options().key;
        self.line.iter().find(is_like).cloned()
    }

    /// Removes, unclaimed, the waiter who should have the room that there is. With no slot in the
    /// queue, that room is a worker, which a job whose key is taken cannot use.
    pub(super) fn leave_line(&mut self, has_slot: bool) -> Option<JobRef> {
        let job = self.line.take_next(|key| has_slot || self.keys.leader(key).is_none())?;
        *self.line_count(&job) -= 1;
        Some(job)
    }

    pub(super) fn tickets(&self) -> Vec<JobRef> {
        self.line.iter().filter(|job| job.state().kind() == Kind::Ticket).cloned().collect()
    }

    /// Every job, some of them twice. The newest come first: they are the last to leave.
    pub(super) fn jobs(&self) -> impl Iterator<Item = &JobRef> {
        self.fifo.iter().rev().chain(self.aside.iter().rev())
    }

    /// About `most` of the jobs, evenly spread, and how many there are in all.
    pub(super) fn sample(&self, most: usize) -> (Vec<JobRef>, usize) {
        let total = self.len() - self.tickets_in_line;
        let step = total.div_ceil(most).max(1);
        let aside = self.aside.every(step).filter(|job| job.state().place() != Some(Place::Fifo));
        (self.fifo.every(step).chain(aside).cloned().collect(), total)
    }

    /// At least the jobs that came since the last call.
    pub(super) fn take_fresh(&mut self) -> impl Iterator<Item = &JobRef> {
        self.fifo.take_fresh().chain(self.aside.take_fresh())
    }

    pub(super) fn oldest(&mut self) -> Option<&JobRef> {
        self.fifo.first().into_iter().chain(self.aside.first()).min_by_key(|job| job.submitted())
    }

    pub(super) fn oldest_submitted(&mut self) -> Option<Nanos> {
        self.oldest().map(|job| job.submitted())
    }

    /// Claims all but the assigned jobs, in the order in which they would have started.
    pub(super) fn drain_unassigned(&mut self, free: usize) -> Vec<JobRef> {
        let kept = free.min(self.runnable());
        self.assign(usize::MAX);
        let aside = self.aside.iter().filter(|job| job.state().place() != Some(Place::Fifo));
        let jobs: Vec<_> = self.fifo.iter().skip(kept).chain(aside).cloned().collect();
        // Last first, so that no follower becomes a leader on the way.
        for job in jobs.iter().rev() {
            self.remove(job, free);
        }
        jobs
    }

    /// What `drain_unassigned` left.
    pub(super) fn assigned(&self) -> impl Iterator<Item = &JobRef> {
        self.fifo.iter()
    }

    /// Changes the order of the jobs that are not assigned.
    pub(super) fn reorder(&mut self, order: Order, free: usize) {
        let mut jobs: Vec<_> = std::iter::from_fn(|| self.fifo.take_first()).map(|job| (job, Place::Fifo)).collect();
        let ranked = self.ranking.take().into_iter().flat_map(|ranking| ranking.into_arrival_order());
        jobs.extend(ranked.map(|job| (job, Place::Ranked)));
        self.order = order;
        self.ranking = match order {
            Order::Arrival => None,
            Order::Priority { ageing } => Some(Box::new(Ranking::new(ageing.map(crate::clock::nanos)))),
        };
        (self.in_fifo, self.ranked) = (0, 0);
        for (job, from) in &jobs {
            self.make_runnable(job.clone(), *from, free);
        }
        let mut all: Vec<_> = std::iter::from_fn(|| self.aside.take_first()).collect();
        all.extend(jobs.into_iter().map(|(job, _)| job));
        all.sort_unstable_by_key(|job| (job.submitted(), job.state().id()));
        all.dedup_by_key(|job| job.state().id());
        all.into_iter().for_each(|job| self.aside.push(job));
    }

    /// Lets go of dead entries and spare memory.
    pub(super) fn tidy(&mut self) {
        if self.len() == 0 {
            self.ranking = None;
        }
        self.aside.compact(self.len());
        self.fifo.compact(self.in_fifo);
        self.fifo.shrink();
        self.aside.shrink();
    }
}
