//! The worker state machine. Every transition is made under the pool's lock.
//!
//! ```text
//!            ┌──────────────▶ Spinning ─────────────┐
//! Starting ─▶ Looking ◀─────────────────────────────┤
//!    │       │  │  └────────▶ Parked ──▶ Notified ──┤
//!    │       │  └─▶ Exiting      └──(time-out)──────┤
//!    │       ▼                                      │
//!    └────▶ Running ────────────────────────────────┘
//! ```
//!
//! `Looking` lasts only while the worker itself holds the lock. The waker, not the sleeper, moves a
//! worker from `Parked` to `Notified`, so two submitters never count on the same thread.

use slab::Slab;

use super::sites::{RecentSites, SiteTable};
use super::stats::RunRecord;
use crate::clock::Nanos;
use crate::sync::{Padded, Parker};
use crate::task::JobRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Its thread has been asked for. It may have been given its first job.
    Starting,
    Looking,
    Running,
    Spinning,
    Parked,
    Notified,
    /// No longer counted as a worker; running its stop hook.
    Exiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WorkerId(usize);

struct Worker {
    phase: Phase,
    job: Option<JobRef>,
    started: Nanos,
    /// It has a job, and is not presumed blocked.
    is_moving: bool,
    is_stalled: bool,
    /// What its thread's name ends in.
    number: u64,
    sites: RecentSites,
    parker: Option<Parker>,
    /// Kept per worker, so that recording a job writes to no shared cache line.
    record: RunRecord,
}

#[repr(C)]
#[derive(Default)]
pub(super) struct Roster {
    /// Workers that hold a job.
    busy: u32,
    /// Busy workers that are expected to finish soon.
    moving: u32,
    /// Spinning or notified: they will look at the queue without being asked.
    searching: u32,
    spinners: u32,
    /// Out of line, so that the counts share a cache line with the pool's lock.
    crew: Box<Crew>,
}

#[derive(Default)]
struct Crew {
    /// The most recently parked is last, and is woken first: its caches are warm, and the others
    /// get to retire.
    parked: Vec<WorkerId>,
    workers: Slab<Box<Padded<Worker>>>,
    /// What the workers that have gone did.
    departed: RunRecord,
    /// All that no worker is counting by itself.
    sites: SiteTable,
    enlisted: u64,
}

impl Roster {
    pub(super) fn busy(&self) -> usize {
        self.busy as usize
    }

    pub(super) fn moving(&self) -> usize {
        self.moving as usize
    }

    pub(super) fn searching(&self) -> usize {
        self.searching as usize
    }

    pub(super) fn has_spinner(&self) -> bool {
        self.spinners > 0
    }

    pub(super) fn spinners(&self) -> usize {
        self.spinners as usize
    }

    pub(super) fn has_parked(&self) -> bool {
        !self.crew.parked.is_empty()
    }

    /// True once every thread has run its stop hook.
    pub(super) fn is_empty(&self) -> bool {
        self.crew.workers.is_empty()
    }

    #[inline]
    fn transition(&mut self, id: WorkerId, from: Phase, to: Phase) -> &mut Worker {
        let worker = &mut self.crew.workers[id.0].0;
        debug_assert_eq!(worker.phase, from, "illegal worker transition to {to:?}");
        worker.phase = to;
        worker
    }

    pub(super) fn enlist(&mut self, job: Option<JobRef>) -> WorkerId {
        self.busy += u32::from(job.is_some());
        let record = RunRecord::default();
        self.crew.enlisted += 1;
        let (number, sites) = (self.crew.enlisted, RecentSites::default());
        let worker = Worker {
            phase: Phase::Starting,
            job,
            started: 0,
            is_moving: false,
            is_stalled: false,
            number,
            sites,
            parker: None,
            record,
        };
        WorkerId(self.crew.workers.insert(Box::new(Padded(worker))))
    }

    /// The thread is up. Returns its first job, if it was given one.
    pub(super) fn arrive(&mut self, id: WorkerId, parker: Parker, now: Nanos) -> Option<JobRef> {
        let worker = &mut self.crew.workers[id.0].0;
        worker.parker = Some(parker);
        worker.started = now;
        let job = worker.job.clone()?;
        self.transition(id, Phase::Starting, Phase::Running);
        Some(job)
    }

    /// An idle worker has the lock.
    pub(super) fn look(&mut self, id: WorkerId) {
        let phase = self.crew.workers[id.0].phase;
        match phase {
            Phase::Starting => {}
            Phase::Parked => self.crew.parked.retain(|parked| *parked != id),
            Phase::Notified => self.searching -= 1,
            Phase::Spinning => {
                self.searching -= 1;
                self.spinners -= 1;
            }
            Phase::Looking | Phase::Running | Phase::Exiting => unreachable!("a {phase:?} worker is not idle"),
        }
        self.transition(id, phase, Phase::Looking);
    }

    #[inline]
    pub(super) fn begin_job(&mut self, id: WorkerId, job: JobRef, now: Nanos) {
        let worker = self.transition(id, Phase::Looking, Phase::Running);
        worker.job = Some(job);
        (worker.started, worker.is_moving, worker.is_stalled) = (now, true, false);
        self.busy += 1;
        self.moving += 1;
    }

    /// Whether the watch has presumed this worker blocked in its latest job.
    #[inline]
    pub(super) fn is_stalled(&self, id: WorkerId) -> bool {
        self.crew.workers[id.0].is_stalled
    }

    #[inline]
    pub(super) fn end_job(&mut self, id: WorkerId) -> JobRef {
        let worker = self.transition(id, Phase::Running, Phase::Looking);
        let job = worker.job.take().expect("a running worker has a job");
        self.moving -= u32::from(std::mem::take(&mut worker.is_moving));
        self.busy -= 1;
        job
    }

    pub(super) fn spin(&mut self, id: WorkerId) {
        self.transition(id, Phase::Looking, Phase::Spinning);
        self.searching += 1;
        self.spinners += 1;
    }

    pub(super) fn park(&mut self, id: WorkerId) {
        self.transition(id, Phase::Looking, Phase::Parked);
        self.crew.parked.push(id);
    }

    /// The caller must unpark the worker, after it has let go of the lock.
    #[must_use]
    pub(super) fn notify_one(&mut self) -> Option<Parker> {
        let id = self.crew.parked.pop()?;
        self.searching += 1;
        self.transition(id, Phase::Parked, Phase::Notified).parker.clone()
    }

    pub(super) fn retire(&mut self, id: WorkerId) {
        self.transition(id, Phase::Looking, Phase::Exiting);
    }

    /// Forgets a worker that has exited, or whose thread never started.
    pub(super) fn remove(&mut self, id: WorkerId) {
        let worker = self.crew.workers.remove(id.0).0;
        debug_assert!(matches!(worker.phase, Phase::Starting | Phase::Exiting));
        self.busy -= u32::from(worker.job.is_some());
        self.crew.departed.merge(&worker.record);
        worker.sites.add_to(&mut self.crew.sites);
    }

    /// Presumes blocked every worker that has had its job since before `cutoff`.
    pub(super) fn mark_stalled(&mut self, cutoff: Nanos) {
        let mut unseen = self.moving;
        for (_, worker) in &mut self.crew.workers {
            if unseen == 0 {
                break;
            }
            unseen -= u32::from(worker.is_moving);
            if worker.is_moving && worker.started <= cutoff {
                (worker.0.is_moving, worker.0.is_stalled) = (false, true);
                self.moving -= 1;
            }
        }
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &JobRef> {
        self.crew.workers.iter().filter_map(|(_, worker)| worker.job.as_ref())
    }

    /// Workers that are inside a job.
    pub(super) fn running(&self) -> usize {
        self.crew.workers.iter().filter(|(_, worker)| worker.phase == Phase::Running).count()
    }

    /// Each one's job, thread number and start.
    pub(super) fn running_jobs(&self) -> Vec<(JobRef, u64, Nanos)> {
        let running = self.crew.workers.iter().filter(|(_, worker)| worker.phase == Phase::Running);
        running.filter_map(|(_, worker)| Some((worker.job.clone()?, worker.number, worker.started))).collect()
    }

    pub(super) fn thread_number(&self, id: WorkerId) -> u64 {
        self.crew.workers[id.0].number
    }

    #[inline]
    pub(super) fn record(&mut self, id: WorkerId, job: &JobRef, wait_time: Nanos, run_time: Nanos) {
        let worker = &mut self.crew.workers[id.0].0;
        worker.record.add(wait_time, run_time);
        worker.sites.record(job, wait_time, run_time, &mut self.crew.sites);
    }

    pub(super) fn sites(&mut self) -> &mut SiteTable {
        &mut self.crew.sites
    }

    pub(super) fn all_sites(&self) -> SiteTable {
        let mut table = SiteTable::clone(&self.crew.sites);
        self.crew.workers.iter().for_each(|(_, worker)| worker.sites.add_to(&mut table));
        table
    }

    pub(super) fn total_record(&self) -> RunRecord {
        let mut total = RunRecord::clone(&self.crew.departed);
        self.crew.workers.iter().for_each(|(_, worker)| total.merge(&worker.record));
        total
    }
}
