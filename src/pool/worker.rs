//! The loop that each worker thread runs.

use std::cell::Cell;
use std::sync::Arc;

use super::meter::Meter;
use super::pace::WAKE_UP;
use super::roster::WorkerId;
use super::run::Terms;
use super::state::Locked;
use super::{RunState, Shared, queue};
use crate::clock::{self, NEVER, Nanos};
use crate::sync::{Ordering, Parker, per_thread, spin_until};
use crate::task::{self, JobRef};

/// The longest spin: about what the sleep and the wake-up that it may save would cost.
const SPIN: Nanos = 2 * WAKE_UP;
/// How many finished jobs a worker frees at a time.
const SPENT: usize = 64;

per_thread! {
    /// The address of the pool that this thread works for, and its place on the roster.
    static EMPLOYER: Cell<Option<(usize, WorkerId)>> = Cell::new(None);
}

per_thread! {
    static STACK_SIZE: Cell<Option<usize>> = Cell::new(None);
}

/// This thread's, if it is a worker whose pool set one.
pub(super) fn stack_size() -> Option<usize> {
    STACK_SIZE.try_with(Cell::get).ok()?
}

pub(super) fn is_worker() -> bool {
    EMPLOYER.try_with(Cell::get).is_ok_and(|employer| employer.is_some())
}

pub(super) fn id_in(pool: &Shared) -> Option<WorkerId> {
    let (address, id) = EMPLOYER.try_with(Cell::get).ok()??;
    (address == std::ptr::from_ref(pool).addr()).then_some(id)
}

enum Step {
    Run(JobRef, Terms),
    /// Until the bell rings.
    Spin,
    /// For this long, bell or not.
    Gather(Nanos),
    Park {
        until: Nanos,
    },
    Exit,
}

struct Worker<'a> {
    pool: &'a Shared,
    id: WorkerId,
    /// The latest reading of the clock. One job's end is the next one's start.
    now: Nanos,
    idle_since: Nanos,
    meter: Meter,
    /// Finished jobs that nobody else holds. Freeing each at once would take the allocator's and the
    /// origin's cache lines from the submitter every time.
    spent: Vec<JobRef>,
}

pub(super) fn run(pool: &Arc<Shared>, id: WorkerId, stack_size: Option<usize>) {
    STACK_SIZE.with(|size| size.set(stack_size));
    pool.hooks.thread_started();
    EMPLOYER.with(|employer| employer.set(Some((Arc::as_ptr(pool).addr(), id))));
    let parker = Parker::for_this_thread();
    let first_job = pool.update(|pool| {
        pool.forget_refusal();
        pool.largest_pool_size = pool.largest_pool_size.max(pool.workers());
        pool.roster.arrive(id, parker.clone(), clock::now())
    });
    let now = clock::now();
    let mut worker = Worker { pool, id, now, idle_since: now, meter: Meter::new(), spent: Vec::new() };
    let mut step = first_job.map_or_else(|| worker.look(false), |job| Step::Run(job, Terms::NONE));
    loop {
        step = match step {
            Step::Run(job, terms) => worker.serve_runtime(job, terms),
            Step::Exit => break,
            idle => worker.idle(&idle, &parker),
        };
    }
    EMPLOYER.with(|employer| employer.set(None));
    pool.hooks.thread_stopping();
    pool.update(|pool| pool.roster.remove(id));
}

impl Worker<'_> {
    /// Works inside one runtime for as long as jobs keep coming from it. Entering it for each job
    /// would write to a reference count that all its threads share.
    fn serve_runtime(&mut self, job: JobRef, terms: Terms) -> Step {
        let host = job.origin().host.clone().expect("a job with no runtime is refused");
        let _runtime = host.enter();
        let mut step = Step::Run(job, terms);
        loop {
            step = match step {
                Step::Run(job, terms) if job.origin().runs_on(&host) => self.run_job(job, terms),
                Step::Spin => self.spin(),
                Step::Gather(time) => self.gather(time),
                other => return other,
            };
        }
    }

    fn idle(&mut self, step: &Step, parker: &Parker) -> Step {
        let Step::Park { until } = step else { return self.spin() };
        self.spent.clear();
        parker.park_until(*until);
        self.meter.note_own_sleep();
        self.look(true)
    }

    fn gather(&mut self, time: Nanos) -> Step {
        spin_until(time, || false);
        self.look(true)
    }

    fn spin(&mut self) -> Step {
        let was_rung = spin_until(SPIN, || self.pool.bell.load(Ordering::Relaxed));
        self.look(was_rung)
    }

    #[inline]
    fn run_job(&mut self, job: JobRef, terms: Terms) -> Step {
        // Kept to the end, so that a finished job is not freed under the lock.
        let (ending, finished) = task::with_job_in_hand(job, |job| self.pool.run(job, terms, &mut self.now));
        let sample = ending.run_time().and_then(|run_time| self.meter.record(run_time));
        let (state, has_waited) = self.pool.state.lock_noting_wait();
        let mut pool = Locked::new(self.pool, state);
        if self.pool.has_contenders.load(Ordering::Relaxed) {
            // Jobs that came while this worker was busy compete for it by priority.
            pool.collect();
        }
        let job = pool.roster.end_job(self.id);
        pool.account(&job, ending, self.id);
        let seemed_blocked = pool.roster.is_stalled(self.id);
        pool.pace.job_finished(seemed_blocked);
        sample.into_iter().for_each(|sample| pool.learn(sample));
        self.idle_since = self.now;
        let step = match pool.time_to_gather() {
            Some(time) => self.begin_spin(&mut pool, Step::Gather(time)),
            None => self.choose(&mut pool, true),
        };
        // Last, so that whoever sees the result finds this worker free and the intake open soon.
        let may_hold = matches!(step, Step::Run(..));
        pool.publish(job, ending.is_error(), may_hold, self.now);
        let has_worked = pool.unlock();
        self.let_go(finished);
        if has_waited || has_worked || sample.is_some() {
            let ended = std::mem::replace(&mut self.now, clock::stamp());
            if has_waited && !has_worked && self.now.saturating_sub(ended) > WAKE_UP / 4 {
                self.meter.note_own_sleep();
            }
        }
        step
    }

    #[inline]
    fn let_go(&mut self, job: JobRef) {
        if Arc::strong_count(&job) == 1 {
            self.spent.push(job);
            if self.spent.len() == SPENT {
                self.spent.clear();
            }
        }
    }

    /// Looks at the pool after being idle.
    fn look(&mut self, may_spin: bool) -> Step {
        self.now = clock::stamp();
        let step = self.pool.update(|pool| {
            pool.roster.look(self.id);
            let last_idle = pool.last_idle;
            let step = self.choose(pool, may_spin);
            if let Step::Run(job, _) = &step {
                // The gap may include the submitter's own wake-up, which spinning would also save.
                pool.pace.spinning_pays = job.submitted().saturating_sub(last_idle) < SPIN + WAKE_UP;
            }
            step
        });
        self.now = clock::stamp();
        step
    }

    /// Every reason to run, exit, spin or sleep.
    #[inline]
    fn choose(&self, pool: &mut Locked<'_>, may_spin: bool) -> Step {
        let is_surplus = pool.workers() > pool.limits.max;
        // A queued job may have been admitted on this worker, so it never retires past one.
        let is_crowded = pool.is_crowded() && self.retires_at(pool) > self.now;
        if is_surplus || is_crowded || pool.queue.runnable() == 0 {
            pool.collect();
            // Otherwise a worker could exit just before the line starts another.
            if pool.queue.in_line() > 0 {
                pool.serve_line();
            }
        }
        if !is_surplus
            && !is_crowded
            && let Some(job) = pool.queue.pop()
        {
            pool.roster.begin_job(self.id, job.clone(), self.now);
            return Step::Run(job, pool.terms(self.now));
        }
        if pool.queue.runnable() == 0 {
            pool.standing_since = NEVER;
        }
        let until = self.retires_at(pool);
        if is_surplus || until <= self.now || pool.run_state() != RunState::Running {
            // A worker that is still starting has not recorded the peak yet.
            pool.largest_pool_size = pool.largest_pool_size.max(pool.workers());
            pool.roster.retire(self.id);
            self.pool.ctl.remove_worker();
            return Step::Exit;
        }
        pool.last_idle = pool.last_idle.max(self.idle_since);
        if may_spin && !is_crowded && pool.should_spin() {
            return self.begin_spin(pool, Step::Spin);
        }
        pool.queue.tidy();
        pool.intake.iter_mut().for_each(|intake| queue::shrink(&mut intake.jobs));
        pool.roster.park(self.id);
        Step::Park { until }
    }

    fn retires_at(&self, pool: &Locked<'_>) -> Nanos {
        let may_expire = pool.limits.core_times_out || pool.workers() > pool.limits.core;
        if may_expire { self.idle_since.saturating_add(pool.limits.keep_alive) } else { NEVER }
    }

    fn begin_spin(&self, pool: &mut Locked<'_>, step: Step) -> Step {
        self.pool.bell.store(false, Ordering::Relaxed);
        pool.roster.spin(self.id);
        step
    }
}
