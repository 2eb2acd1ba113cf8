//! Everything that the pool's lock guards, and the one way to change it.
//!
//! A change locks, edits, and calls `unlock`. That restores the pool's invariants (`settle`), lets
//! go, and only then does whatever is slow or runs user code: the `Duty` list.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::delivery::Held;
use super::growth::Refusal;
use super::intake::Intake;
use super::pace::Pace;
use super::peaks::Marks;
use super::queue::JobQueue;
use super::roster::{Roster, WorkerId};
use super::stats::Tally;
use super::{Booking, RunState, Settings, Shared};
use crate::clock::{self, NEVER, Nanos};
use crate::sync::{MutexGuard, Ordering, Parker};
use crate::task::{Error, JobRef};

/// What workers write for every job comes first, to share the lock's cache lines.
#[repr(C)]
pub(super) struct State {
    pub(super) pace: Pace,
    pub(super) roster: Roster,
    pub(super) held: Held,
    pub(super) queue: JobQueue,
    /// When a worker last ran out of jobs.
    pub(super) last_idle: Nanos,
    /// Since when there have always been jobs with no worker for them.
    pub(super) standing_since: Nanos,
    pub(super) limits: Limits,
    /// Slots promised to `submit` calls that have not used them yet.
    pub(super) reserved: usize,
    /// The alarm is set for the wait budget.
    pub(super) budget_is_timed: bool,
    pub(super) refusal: Option<Refusal>,
    pub(super) tally: Tally,
    pub(super) largest_pool_size: usize,
    pub(super) marks: Marks,
    /// Jobs that a blocked `join` is running.
    pub(super) inline: Vec<JobRef>,
    /// Scheduled work, by id. It keeps the pool from terminating.
    pub(super) bookings: BTreeMap<u64, Arc<dyn Booking>>,
    pub(super) settings: Settings,
    /// The pool itself, from `shutdown` to termination. While the OS refuses threads it may have
    /// jobs but no handle and no worker, and its alarm alone would not keep it alive.
    pub(super) draining: Option<Arc<Shared>>,
}

/// The settings that every job's path reads, resolved to plain numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) core: usize,
    pub(super) max: usize,
    pub(super) capacity: usize,
    pub(super) keep_alive: Nanos,
    pub(super) max_wait: Nanos,
    pub(super) is_eager: bool,
    pub(super) core_times_out: bool,
}

impl Limits {
    pub(super) fn of(settings: &Settings) -> Self {
        let queue = settings.get_queue();
        Self {
            core: settings.get_core(),
            max: settings.get_max(),
            capacity: queue.capacity().unwrap_or(usize::MAX / 2),
            keep_alive: clock::nanos(settings.get_keep_alive()),
            max_wait: settings.get_max_wait().map_or(NEVER, clock::nanos),
            is_eager: queue.is_eager(),
            core_times_out: settings.get_core_timeout(),
        }
    }
}

impl State {
    pub(super) fn new(settings: Settings) -> Self {
        let mut queue = JobQueue::default();
        queue.reorder(settings.get_queue().order, 0);
        Self {
            pace: Pace::new(),
            queue,
            roster: Roster::default(),
            held: Held::default(),
            last_idle: 0,
            standing_since: NEVER,
            limits: Limits::of(&settings),
            reserved: 0,
            budget_is_timed: false,
            refusal: None,
            tally: Tally::default(),
            largest_pool_size: 0,
            marks: Marks::default(),
            inline: Vec::new(),
            bookings: BTreeMap::new(),
            settings,
            draining: None,
        }
    }
}

/// Something to do once the lock is released.
pub(super) enum Duty {
    Unpark(Parker),
    StartThread(WorkerId),
    Deliver(JobRef),
    SendCourier(JobRef),
    /// Tells a ticket's holder that its slot is reserved.
    Grant(JobRef),
    Fail(JobRef, Box<Error>),
    StartWatch,
    SetAlarm(Nanos),
    Terminate,
}

/// The locked pool. The intake's lock is always taken second.
#[must_use = "call `unlock`"]
pub(super) struct Locked<'a> {
    pub(super) shared: &'a Shared,
    state: MutexGuard<'a, State>,
    pub(super) intake: Option<MutexGuard<'a, Intake>>,
    pub(super) duties: SmallVec<[Duty; 4]>,
}

impl Shared {
    /// Makes one change, with every submitted job in view.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Locked<'_>) -> R) -> R {
        let mut pool = Locked::new(self, self.state.lock());
        pool.collect();
        let output = change(&mut pool);
        pool.unlock();
        output
    }
}

impl<'a> Locked<'a> {
    /// Without `collect`, the only change allowed is a busy worker's move to its next job.
    #[inline]
    pub(super) fn new(shared: &'a Shared, state: MutexGuard<'a, State>) -> Self {
        Self { shared, state, intake: None, duties: SmallVec::new() }
    }

    /// Moves the intake's jobs to the queue, and keeps the intake shut until `unlock`.
    #[inline]
    pub(super) fn collect(&mut self) {
        if self.intake.is_none() {
            let mut intake = self.shared.intake.lock();
            if !intake.jobs.is_empty() {
                if intake.is_ranked {
                    self.shared.has_contenders.store(false, Ordering::Relaxed);
                }
                let free = self.free();
                self.pace.note_batch(intake.jobs.len(), intake.slack.into());
                self.tally.submitted += intake.jobs.len() as u64;
                self.queue.admit_all(&mut intake.jobs, free);
                self.note_peaks();
            }
            self.intake = Some(intake);
        }
    }

    /// Returns whether there were duties, and so whether time has passed.
    #[inline(always)]
    pub(super) fn unlock(mut self) -> bool {
        self.settle();
        drop(self.intake);
        drop(self.state);
        let had_duties = !self.duties.is_empty();
        if had_duties {
            self.shared.perform_all(&mut self.duties);
        }
        had_duties
    }

    /// Afterwards: nobody waits in line beside free room, the admission order asks for no more
    /// workers, and some worker is bound to come for each assigned job.
    #[inline]
    fn settle(&mut self) {
        if self.queue.in_line() > 0 {
            // Queued jobs have the first right to new workers.
            self.grow();
            self.serve_line();
        }
        self.grow();
        let free = self.free();
        self.queue.assign(free);
        self.rouse();
        if self.run_state() != RunState::Running {
            self.wind_down();
        }
        if self.intake.is_some() {
            self.note_peaks();
            self.time_wait_budget();
            self.grant_credit();
        }
    }

    #[inline]
    pub(super) fn run_state(&self) -> RunState {
        self.shared.ctl.load().state()
    }

    #[inline]
    pub(super) fn workers(&self) -> usize {
        self.shared.ctl.load().workers()
    }

    /// Workers that can take a job. Those above `max` are about to exit.
    #[inline]
    pub(super) fn free(&self) -> usize {
        self.workers().min(self.limits.max).saturating_sub(self.roster.busy())
    }

    /// Runnable jobs with no worker for them.
    #[inline]
    pub(super) fn unassigned(&self) -> usize {
        self.queue.runnable().saturating_sub(self.free())
    }

    /// Jobs that use queue capacity.
    pub(super) fn queued(&self) -> usize {
        self.unassigned() + self.queue.held()
    }
}

impl Shared {
    /// The pool's own duties go first, so that a slow waker or destructor strands no job.
    fn perform_all(&self, duties: &mut SmallVec<[Duty; 4]>) {
        duties.sort_by_key(|duty| match duty {
            Duty::Unpark(_) | Duty::StartThread(_) | Duty::StartWatch | Duty::SetAlarm(_) => 0,
            Duty::Deliver(_) | Duty::SendCourier(_) | Duty::Grant(_) => 1,
            Duty::Fail(..) | Duty::Terminate => 2,
        });
        duties.drain(..).for_each(|duty| self.perform(duty));
    }

    fn perform(&self, duty: Duty) {
        match duty {
            Duty::Unpark(parker) => parker.unpark(),
            Duty::StartThread(id) => drop(self.start_thread(id)),
            Duty::Deliver(job) => _ = job.deliver(),
            Duty::SendCourier(job) => self.send_courier(&job),
            Duty::Grant(ticket) => _ = ticket.complete(Ok(())),
            Duty::Fail(job, error) => job.fail(*error),
            Duty::StartWatch => self.start_watch(),
            Duty::SetAlarm(at) => self.set_alarm(at),
            Duty::Terminate => self.terminate(),
        }
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
