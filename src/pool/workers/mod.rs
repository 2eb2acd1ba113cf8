//! The table of workers, and what each one is doing. It may touch nothing else.
//!
//! ```text
//!             ┌─▶ Running ────────────────┐
//!             ├─▶ Delivering ─────────────┤
//! Starting ─▶ Choosing ◀──────────────────┤
//!             ├─▶ Spinning ───────────────┤
//!             ├─▶ Parked ──▶ Notified ────┤
//!             │      └─────(time-out)─────┘
//!             └─▶ Exiting
//! ```
//!
//! Every transition is made under the pool's lock, and `Choosing` lasts only while the worker itself holds
//! it. A worker that was started for a job goes from `Starting` straight to `Running`. The waker, not the
//! sleeper, moves a worker from `Parked` to `Notified`, so two submitters never count on one thread.

use slab::Slab;

use crate::clock::Nanos;
use crate::rt::OsThread;
use crate::sync::{Padded, Parker};
use crate::task::JobRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Its thread has been asked for. It may have been given its first job.
    Starting,
    Choosing,
    Running,
    /// It is free, but is waking the waiters of finished jobs. Their wakers are users' code, and may block.
    Delivering,
    Spinning,
    Parked,
    Notified,
    /// It no longer counts as a worker, and is running the stop hook.
    Exiting,
}

/// What is expected of a worker that is running or delivering.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// It will be back soon.
    Moving,
    /// It is presumed blocked.
    Stalled,
    /// It has been delivering for so long that another worker may be started in its place.
    Stuck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WorkerId(usize);

struct Worker {
    phase: Phase,
    progress: Progress,
    job: Option<JobRef>,
    /// When it began to run or deliver.
    since: Nanos,
    /// What its thread's name ends in.
    number: u64,
    /// `None` until its thread is up.
    thread: Option<(Parker, OsThread)>,
}

/// A job that a worker is inside.
pub(super) struct Running<'a> {
    pub(super) job: &'a JobRef,
    pub(super) since: Nanos,
    pub(super) number: u64,
    pub(super) thread: OsThread,
}

#[derive(Default)]
pub(super) struct Workers {
    /// Those whose thread is starting count, and those that are exiting do not.
    count: usize,
    /// Those that hold a job.
    busy: usize,
    moving: usize,
    /// Spinning or notified: they will look at the queue without being asked.
    searching: usize,
    spinning: usize,
    /// Those that are delivering, by their `Progress`.
    delivering: [usize; 3],
    /// The last one parked is woken first: its caches are warm, and the others get to retire.
    parked: Vec<WorkerId>,
    table: Slab<Box<Padded<Worker>>>,
    largest: usize,
    ever_started: u64,
}

impl Workers {
    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    /// Those that are running or delivering, and are not presumed blocked.
    #[inline]
    pub(super) fn moving(&self) -> usize {
        self.moving
    }

    #[inline]
    pub(super) fn searching(&self) -> usize {
        self.searching
    }

    #[inline]
    pub(super) fn spinning(&self) -> usize {
        self.spinning
    }

    #[inline]
    pub(super) fn delivering(&self) -> usize {
        self.delivering.iter().sum()
    }

    /// Those that are delivering, and are not presumed blocked.
    #[inline]
    pub(super) fn delivering_promptly(&self) -> usize {
        self.delivering[Progress::Moving as usize]
    }

    #[inline]
    pub(super) fn stuck(&self) -> usize {
        self.delivering[Progress::Stuck as usize]
    }

    /// Those that have been delivering for at least `time`, whether or not a stall check has seen them.
    pub(super) fn delivering_for(&self, time: Nanos, now: Nanos) -> usize {
        let delivering = self.table.iter().filter(|(_, worker)| worker.phase == Phase::Delivering);
        delivering.take(self.delivering()).filter(|(_, worker)| worker.since + time <= now).count()
    }

    #[inline]
    pub(super) fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub(super) fn largest(&self) -> usize {
        self.largest.max(self.count)
    }

    /// True once every thread has run the stop hook.
    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    #[inline]
    fn transition(&mut self, id: WorkerId, from: Phase, to: Phase) -> &mut Worker {
        let worker = &mut self.table[id.0].0;
        debug_assert_eq!(worker.phase, from, "illegal worker transition to {to:?}");
        worker.phase = to;
        worker
    }

    /// Counts a worker whose thread the caller must start. Returns it with its thread's number.
    pub(super) fn add(&mut self, job: Option<JobRef>) -> (WorkerId, u64) {
        self.count += 1;
        self.busy += usize::from(job.is_some());
        self.ever_started += 1;
        let (phase, progress, number) = (Phase::Starting, Progress::Stalled, self.ever_started);
        let worker = Worker { phase, progress, job, since: 0, number, thread: None };
        (WorkerId(self.table.insert(Box::new(Padded(worker)))), number)
    }

    /// The thread is up. Returns its first job, if it was given one.
    pub(super) fn arrive(&mut self, id: WorkerId, parker: Parker, thread: OsThread, now: Nanos) -> Option<JobRef> {
        self.largest = self.largest();
        let worker = &mut self.table[id.0].0;
        (worker.thread, worker.since) = (Some((parker, thread)), now);
        let job = worker.job.clone()?;
        self.transition(id, Phase::Starting, Phase::Running);
        Some(job)
    }

    /// A worker that has no job has taken the lock. Returns whether it was idle.
    pub(super) fn begin_choosing(&mut self, id: WorkerId) -> bool {
        let Worker { phase, progress, .. } = self.table[id.0].0;
        match phase {
            Phase::Starting => {}
            Phase::Parked => self.parked.retain(|parked| *parked != id),
            Phase::Notified => self.searching -= 1,
            Phase::Spinning => {
                self.searching -= 1;
                self.spinning -= 1;
            }
            Phase::Delivering => {
                self.delivering[progress as usize] -= 1;
                self.moving -= usize::from(progress == Progress::Moving);
            }
            Phase::Choosing | Phase::Running | Phase::Exiting => unreachable!("a {phase:?} worker is not idle"),
        }
        self.transition(id, phase, Phase::Choosing).progress = Progress::Stalled;
        phase != Phase::Delivering
    }

    #[inline]
    fn begin_moving(&mut self, id: WorkerId, phase: Phase, now: Nanos) -> &mut Worker {
        self.moving += 1;
        let worker = self.transition(id, Phase::Choosing, phase);
        (worker.since, worker.progress) = (now, Progress::Moving);
        worker
    }

    #[inline]
    pub(super) fn begin_job(&mut self, id: WorkerId, job: JobRef, now: Nanos) {
        self.begin_moving(id, Phase::Running, now).job = Some(job);
        self.busy += 1;
    }

    /// Returns the job, and whether the worker was presumed blocked in it.
    #[inline]
    pub(super) fn end_job(&mut self, id: WorkerId) -> (JobRef, bool) {
        let worker = self.transition(id, Phase::Running, Phase::Choosing);
        let job = worker.job.take().expect("a running worker has a job");
        let was_moving = std::mem::replace(&mut worker.progress, Progress::Stalled) == Progress::Moving;
        self.moving -= usize::from(was_moving);
        self.busy -= 1;
        (job, !was_moving)
    }

    pub(super) fn begin_delivery(&mut self, id: WorkerId, now: Nanos) {
        self.begin_moving(id, Phase::Delivering, now);
        self.delivering[Progress::Moving as usize] += 1;
    }

    pub(super) fn spin(&mut self, id: WorkerId) {
        self.transition(id, Phase::Choosing, Phase::Spinning);
        self.searching += 1;
        self.spinning += 1;
    }

    pub(super) fn park(&mut self, id: WorkerId) {
        self.transition(id, Phase::Choosing, Phase::Parked);
        self.parked.push(id);
    }

    /// The caller must unpark the worker, after it has let go of the lock.
    #[must_use]
    pub(super) fn notify_one(&mut self) -> Option<Parker> {
        let id = self.parked.pop()?;
        self.searching += 1;
        self.transition(id, Phase::Parked, Phase::Notified).thread.as_ref().map(|(parker, _)| parker.clone())
    }

    pub(super) fn retire(&mut self, id: WorkerId) {
        // A worker that is still starting has not recorded the peak yet.
        self.largest = self.largest();
        self.transition(id, Phase::Choosing, Phase::Exiting);
        self.count -= 1;
    }

    /// Forgets a worker that has exited, or whose thread never started.
    pub(super) fn remove(&mut self, id: WorkerId) {
        let worker = self.table.remove(id.0).0;
        debug_assert!(matches!(worker.phase, Phase::Starting | Phase::Exiting));
        self.count -= usize::from(worker.phase == Phase::Starting);
        self.busy -= usize::from(worker.job.is_some());
    }

    /// Presumes blocked every worker that has been running or delivering since `stalled_before`, and gives
    /// up on those that have been delivering since `stuck_before`.
    pub(super) fn mark_stalled(&mut self, stalled_before: Nanos, stuck_before: Nanos) {
        if self.moving + self.delivering() == 0 {
            return;
        }
        for (_, worker) in &mut self.table {
            let worker = &mut worker.0;
            let is_delivering = worker.phase == Phase::Delivering;
            let progress = match worker.progress {
                _ if is_delivering && worker.since <= stuck_before => Progress::Stuck,
                Progress::Moving if worker.since <= stalled_before => Progress::Stalled,
                _ => continue,
            };
            let before = std::mem::replace(&mut worker.progress, progress);
            self.moving -= usize::from(before == Progress::Moving);
            self.delivering[before as usize] -= usize::from(is_delivering);
            self.delivering[progress as usize] += usize::from(is_delivering);
        }
    }

    /// The jobs that workers are inside, or have been started for.
    pub(super) fn jobs(&self) -> impl Iterator<Item = &JobRef> {
        self.table.iter().filter_map(|(_, worker)| worker.job.as_ref())
    }

    pub(super) fn job_of(&self, id: WorkerId) -> Option<&JobRef> {
        self.table[id.0].job.as_ref()
    }

    pub(super) fn running(&self) -> impl Iterator<Item = Running<'_>> {
        self.table.iter().filter_map(|(_, worker)| {
            let (job, (_, thread)) = worker.job.as_ref().zip(worker.thread.as_ref())?;
            Some(Running { job, since: worker.since, number: worker.number, thread: *thread })
        })
    }
}
