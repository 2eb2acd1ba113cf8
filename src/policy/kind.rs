//! One kind of job on an adaptive pool: its queue, and what has been learnt about it.

use std::fmt;

use super::cpu_share::{CORE, CpuShare};
use super::discipline::Discipline;
use super::service_limit::{Demand, ServiceLimit};
use super::{Backlog, Job, MeanRun, Order, PriorityQueue};
use crate::clock::{MICROSECOND, MILLISECOND, Nanos};

/// The least time without a finished job after which the running ones are looked at.
const FIRST_LOOK: Nanos = 250 * MICROSECOND;
/// After this long without a finished job, one more starts whatever the limits say.
const STARVATION: Nanos = 80 * MILLISECOND;

/// What a [kind of job](crate::JobKind) does with its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Behavior {
    /// It has not been measured yet, or the OS does not say.
    #[default]
    Unknown,
    /// It uses a core for at least half of its run.
    Computes,
    /// It sleeps for most of its run.
    Blocks,
}

/// Why no more jobs of a [kind](crate::JobKind) run at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// More would only take turns on the cores.
    Cores,
    /// What they call finishes no more with more callers.
    Service,
    /// The pool's `max`.
    #[default]
    Ceiling,
}

impl fmt::Display for Behavior {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["unknown", "computes", "blocks"][*self as usize])
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["cores", "service", "ceiling"][*self as usize])
    }
}

/// What a look at some of a kind's running jobs found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Activity {
    /// On a core, or waiting for one.
    pub(crate) computing: usize,
    pub(crate) asleep: usize,
}

pub(super) struct Kind<J> {
    pub(super) queue: PriorityQueue<J>,
    running: usize,
    /// The run time that it has been given. The kind with the least goes next.
    pub(super) service: Nanos,
    /// When a job last finished, or started with none running.
    last_progress: Nanos,
    mean_run: MeanRun,
    cpu: CpuShare,
    discipline: Discipline,
    stall: Option<Stall>,
    /// Since when its queue has not been empty.
    queued_since: Nanos,
    limit: ServiceLimit,
}

/// Jobs are held back, and none is finishing. They may be very long, or waiting for each other.
#[derive(Clone, Copy)]
struct Stall {
    next_look: Nanos,
    next_extra: Nanos,
    /// The jobs that were allowed past the limits, and how many of them have yet to start.
    extras: usize,
    unused: usize,
}

impl<J: Job> Kind<J> {
    /// Where the OS does not tell computing from blocking, give an `initial_limit`.
    pub(super) fn new(order: Order, initial_limit: Option<usize>, now: Nanos) -> Self {
        Self {
            queue: PriorityQueue::new(order),
            running: 0,
            service: 0,
            last_progress: now,
            mean_run: MeanRun::default(),
            cpu: if initial_limit.is_some() { CpuShare::UNMEASURABLE } else { CpuShare::UNKNOWN },
            discipline: Discipline::default(),
            stall: None,
            queued_since: now,
            limit: ServiceLimit::new(initial_limit, now),
        }
    }

    #[inline]
    pub(super) fn running(&self) -> usize {
        self.running
    }

    #[inline]
    pub(super) fn mean_run(&self) -> Nanos {
        self.mean_run.get()
    }

    /// One job's share of a core.
    #[inline]
    pub(super) fn share(&self) -> u64 {
        self.cpu.get()
    }

    /// The running jobs' shares together.
    #[inline]
    pub(super) fn load(&self) -> u64 {
        self.running as u64 * self.share()
    }

    #[inline]
    pub(super) fn service_limit(&self) -> Option<usize> {
        self.limit.get()
    }

    /// The service's limit, unless it is only being tried.
    pub(super) fn confirmed_limit(&self) -> Option<usize> {
        self.limit.get().filter(|_| self.limit.is_confirmed() || !self.cpu.is_known())
    }

    #[inline]
    pub(super) fn has_extra(&self) -> bool {
        self.stall.is_some_and(|stall| stall.unused > 0)
    }

    pub(super) fn last_active(&self, now: Nanos) -> Nanos {
        if self.running + self.queue.len() > 0 { now } else { self.last_progress }
    }

    pub(super) fn behavior(&self) -> (Behavior, Option<u8>) {
        let behavior = if self.cpu.mostly_computes() { Behavior::Computes } else { Behavior::Blocks };
        let percent = ((self.share() * 100 + CORE / 2) / CORE) as u8;
        if self.cpu.is_known() { (behavior, Some(percent)) } else { (Behavior::Unknown, None) }
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.discipline.is_overloaded()
    }

    pub(super) fn backlog(&self) -> Backlog {
        Backlog { jobs: self.queue.len(), gap: self.mean_run() / self.running.max(1) as u64 }
    }

    /// Whether its next job should not wait for the sake of others: it is at risk, or the kind has been
    /// short of workers for `patience` run times.
    pub(super) fn is_pressed(&mut self, patience: u64, now: Nanos) -> bool {
        let mean_run = self.mean_run();
        let is_at_risk = |job: &J| now.saturating_sub(job.submitted()) + 2 * mean_run >= job.budget() / 2;
        now.saturating_sub(self.queued_since) > patience * mean_run || self.queue.peek().is_some_and(is_at_risk)
    }

    #[inline]
    pub(super) fn push(&mut self, job: J, now: Nanos) {
        if self.queue.len() == 0 {
            (self.queued_since, self.discipline) = (now, Discipline::default());
            if self.running == 0 {
                self.wait_afresh(now);
            }
        }
        self.queue.push(job);
    }

    #[inline]
    pub(super) fn pop(&mut self, now: Nanos) -> Option<J> {
        let (jobs, mean_run, running) = (self.queue.len(), self.mean_run(), self.running);
        let backlog = || Backlog { jobs, gap: mean_run / (running as u64 + 1) };
        let Some(longest_wait) = self.discipline.newest_first(backlog, now) else { return self.queue.pop() };
        let is_patient = |job: &J| job.budget() > longest_wait && now.saturating_sub(job.submitted()) > longest_wait;
        if self.queue.peek().is_some_and(is_patient) { self.queue.pop() } else { self.queue.pop_newest() }
    }

    /// The cores already limit jobs that compute, and measuring would slow the tiny ones.
    #[inline]
    fn measures_service(&self) -> bool {
        !self.cpu.mostly_computes() || self.limit.get().is_some()
    }

    #[inline]
    fn demand(&self, ceiling: usize) -> Demand {
        Demand { running: self.running, queued: self.queue.len(), ceiling }
    }

    #[inline]
    pub(super) fn started(&mut self, ceiling: usize, now: Nanos) {
        if self.measures_service() {
            self.limit.changed(self.demand(ceiling), now);
        }
        if self.running == 0 {
            self.wait_afresh(now);
        }
        if let Some(stall) = &mut self.stall {
            stall.unused = stall.unused.saturating_sub(1);
        }
        self.running += 1;
        self.service += self.mean_run().max(1);
    }

    /// There is no `run_time` if the job ended without running.
    #[inline]
    pub(super) fn ended(&mut self, run_time: Option<Nanos>, ceiling: usize, now: Nanos) {
        if let Some(run_time) = run_time {
            if self.stall.take().is_some_and(|stall| stall.extras > 0) {
                self.limit.raise_to(self.running, now);
            }
            if self.measures_service() {
                self.limit.finished(run_time, self.demand(ceiling), now);
            }
            self.mean_run.record(run_time);
            self.last_progress = now;
        } else if self.measures_service() {
            self.limit.changed(self.demand(ceiling), now);
        }
        self.running -= 1;
    }

    pub(super) fn missed(&mut self, budget: Nanos, now: Nanos) {
        let backlog = self.backlog();
        self.discipline.missed(budget, backlog.drain_time() + self.mean_run() > budget, backlog, now);
    }

    pub(super) fn measured(&mut self, computing: Nanos, blocked: Nanos, now: Nanos) {
        self.change_share(now, |cpu| cpu.record(computing, blocked));
    }

    fn change_share<T>(&mut self, now: Nanos, change: impl FnOnce(&mut CpuShare) -> T) -> T {
        if !self.measures_service() {
            self.limit.restart(now);
        }
        change(&mut self.cpu)
    }

    #[inline]
    fn stall(&self) -> Stall {
        self.stall.unwrap_or_else(|| {
            let (next_look, next_extra) = (self.mean_run().max(FIRST_LOOK), STARVATION);
            let after = |delay| self.last_progress + delay;
            Stall { next_look: after(next_look), next_extra: after(next_extra), extras: 0, unused: 0 }
        })
    }

    /// Counts the time without a finished job from `now`.
    #[inline]
    pub(super) fn wait_afresh(&mut self, now: Nanos) {
        (self.last_progress, self.stall) = (now, None);
    }

    /// When `check` is due, while jobs are held back.
    #[inline]
    pub(super) fn next_check(&self) -> Nanos {
        let stall = self.stall();
        stall.next_look.min(stall.next_extra)
    }

    pub(super) fn wants_look(&self, now: Nanos) -> bool {
        self.running > 0 && now >= self.stall().next_look
    }

    /// Draws conclusions from no job having finished. Give the `activity` if `wants_look`.
    pub(super) fn check(&mut self, activity: Activity, cores: usize, now: Nanos) {
        let (mut stall, stalled_for) = (self.stall(), now.saturating_sub(self.last_progress));
        if now >= stall.next_look {
            let are_alike = (activity.computing == 0) != (activity.asleep == 0);
            let has_moved = are_alike && self.change_share(now, |cpu| cpu.correct(activity.asleep == 0));
            stall.next_look = now + if has_moved { FIRST_LOOK } else { stalled_for.clamp(FIRST_LOOK, STARVATION) };
        }
        if now >= stall.next_extra {
            // One more is always allowed, for a short job behind long ones. A kind that is known to be slow
            // gets no second until it is overdue. Later ones come more slowly but in growing numbers,
            // which spares the memory of jobs that take a second, and still frees hundreds that spin.
            if self.queue.len() > 0 && (stall.extras == 0 || stalled_for > 2 * self.mean_run()) {
                stall.unused = 1 + stall.extras / 8;
                stall.extras += stall.unused;
            }
            stall.next_extra = now + STARVATION * (stall.extras / cores).clamp(1, 4) as u64;
        }
        self.stall = Some(stall);
    }
}
