//! The submitters' fast path, which shares no lock or cache line with workers that are taking jobs.
//!
//! The pool grants the intake *credit*: a number of jobs that it would queue with nothing else to do, no
//! thread to start and no worker to wake. A submitter that finds credit leaves its job here. One that
//! finds none takes the pool's lock and the full admission path.
//!
//! Whatever could make the credit untrue holds the intake's lock, takes its jobs and sets the credit
//! afresh. That includes every worker that is about to sleep, so no wake-up can be lost.

use std::collections::VecDeque;

use crate::policy::JobList;
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering, Padded};
use crate::task::{Due, JobRef};

pub(in crate::pool) struct Intake {
    inner: Padded<Mutex<Inner>>,
    /// It holds jobs that may outrank the queued ones. It is written under the lock.
    has_contenders: Padded<AtomicBool>,
}

#[derive(Default)]
struct Inner {
    jobs: VecDeque<JobRef>,
    credit: Credit,
}

#[derive(Default)]
pub(in crate::pool) struct Credit {
    pub(in crate::pool) jobs: usize,
    /// A worker is spinning, and has not been told of a job.
    pub(in crate::pool) has_spinner: bool,
    pub(in crate::pool) is_by_priority: bool,
    /// How soon the next jobs' results are expected, so that their waiters can choose to spin, and for how many jobs.
    pub(in crate::pool) forecast: Option<(Due, u8)>,
}

/// Keeps submitters out.
pub(in crate::pool) struct IntakeGuard<'a> {
    intake: &'a Intake,
    inner: MutexGuard<'a, Inner>,
}

impl Intake {
    pub(in crate::pool) fn new() -> Self {
        Self { inner: Padded(Mutex::new(Inner::default())), has_contenders: Padded(AtomicBool::new(false)) }
    }

    /// Takes a job that has no key, if there is credit. Then says whether a spinning worker should be told.
    #[inline]
    pub(in crate::pool) fn try_push(&self, job: JobRef) -> Option<bool> {
        let Inner { jobs, credit } = &mut *self.inner.lock();
        credit.jobs = credit.jobs.checked_sub(1)?;
        if let Some((due, left @ 1..)) = &mut credit.forecast {
            job.mark_due(*due);
            *left -= 1;
        }
        if credit.is_by_priority && jobs.is_empty() {
            self.has_contenders.store(true, Ordering::Relaxed);
        }
        jobs.push_back(job);
        Some(std::mem::take(&mut credit.has_spinner))
    }

    #[inline]
    pub(in crate::pool) fn has_contenders(&self) -> bool {
        self.has_contenders.load(Ordering::Relaxed)
    }

    #[inline]
    pub(in crate::pool) fn lock(&self) -> IntakeGuard<'_> {
        IntakeGuard { intake: self, inner: self.inner.lock() }
    }
}

impl IntakeGuard<'_> {
    /// The caller must take them all.
    #[inline]
    pub(in crate::pool) fn jobs(&mut self) -> &mut VecDeque<JobRef> {
        if self.inner.credit.is_by_priority {
            self.intake.has_contenders.store(false, Ordering::Relaxed);
        }
        &mut self.inner.jobs
    }

    #[inline]
    pub(in crate::pool) fn grant(&mut self, credit: Credit) {
        self.inner.credit = credit;
    }

    pub(in crate::pool) fn shrink(&mut self) {
        JobList::shrink_entries(&mut self.inner.jobs);
    }
}
