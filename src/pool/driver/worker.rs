//! The loop that each worker thread runs.

use std::cell::Cell;
use std::sync::Arc;

use super::{Shared, resources};
use crate::clock::{self, Nanos};
use crate::pool::resources::review_due;
use crate::pool::scheduling::Tag;
use crate::pool::state::{Actions, Assignment, Step};
use crate::pool::statistics::{Meter, Sample, WorkerRecorder};
use crate::pool::waking::{Delivery, GATHER, SPIN};
use crate::pool::workers::WorkerId;
use crate::rt::OsThread;
use crate::sync::{Parker, per_thread, spin_until};
use crate::task;

per_thread! {
    /// The address of the pool that this thread works for, and which of its workers this is.
    static CURRENT_POOL: Cell<Option<(usize, WorkerId)>> = Cell::new(None);
}

pub(super) fn is_worker() -> bool {
    CURRENT_POOL.try_with(Cell::get).is_ok_and(|pool| pool.is_some())
}

/// Which of `pool`'s workers this thread is, if any.
pub(super) fn id_in(pool: &Shared) -> Option<WorkerId> {
    let (address, id) = CURRENT_POOL.try_with(Cell::get).ok()??;
    (address == std::ptr::from_ref(pool).addr()).then_some(id)
}

struct Worker<'a> {
    pool: &'a Shared,
    id: WorkerId,
    parker: Parker,
    /// The latest reading of the clock. One job's end is the next one's start.
    now: Nanos,
    idle_since: Nanos,
    recorder: WorkerRecorder<'a>,
    meter: Meter,
    /// It is taken after a result has gone out, and given to the pool when the lock is next held.
    sample: Option<Sample>,
    actions: Actions,
}

pub(super) fn run(pool: &Arc<Shared>, id: WorkerId) {
    pool.hooks.thread_started();
    CURRENT_POOL.with(|current| current.set(Some((Arc::as_ptr(pool).addr(), id))));
    let (parker, recorder, meter) = (Parker::for_this_thread(), pool.recorder.add_worker(), Meter::new());
    let thread = OsThread::current();
    let mut step = pool.update(|pool| pool.arrive(id, parker.clone(), thread));
    let now = clock::now();
    let mut worker =
        Worker { pool, id, parker, now, idle_since: now, recorder, meter, sample: None, actions: Actions::new() };
    loop {
        step = match step {
            Step::Run(assignment) => worker.serve_runtime(assignment),
            Step::Exit => break,
            other => worker.wait(other),
        };
    }
    drop(worker);
    resources::close_all();
    CURRENT_POOL.with(|current| current.set(None));
    pool.hooks.thread_stopping();
    pool.update(|pool| pool.depart(id));
}

impl Worker<'_> {
    /// Works inside one runtime for as long as jobs keep coming from it. Entering it for each job
    /// would write to a reference count that all its threads share.
    fn serve_runtime(&mut self, first: Assignment) -> Step {
        let runtime = first.job.origin().runtime.clone().expect("a job with no runtime is refused");
        let _runtime = runtime.enter();
        let mut step = Step::Run(first);
        loop {
            step = match step {
                Step::Run(assignment) if assignment.job.origin().runs_on(&runtime) => self.run_job(assignment),
                Step::Run(_) | Step::Park { .. } | Step::Exit => return step,
                brief => self.wait(brief),
            };
        }
    }

    #[inline]
    fn run_job(&mut self, Assignment { job, max_wait, is_shed }: Assignment) -> Step {
        // The job is kept to the end, so that it is not freed under the lock.
        let (ending, job) = task::with_job_in_hand(job, |job| self.pool.run(job, max_wait, is_shed, &mut self.now));
        ending.run_time().into_iter().for_each(|run_time| self.meter.record(Tag::of(&job).kind, run_time));
        let recording = self.recorder.record(&job, ending);
        self.idle_since = self.now;
        let (mut pool, has_waited) = self.pool.state.lock_between_jobs(self.now, &mut self.actions);
        let step = pool.finish_job(self.id, ending, self.sample.take());
        pool.unlock();
        drop(recording);
        if has_waited || !self.actions.is_empty() || self.meter.is_due() {
            self.pool.perform(&mut self.actions);
            if !matches!(step, Step::Deliver(_)) {
                self.measure();
            }
            self.now = clock::stamp();
        }
        step
    }

    fn measure(&mut self) {
        if self.meter.is_due() {
            self.sample = Some(self.meter.take()).inspect(|sample| self.recorder.measured(sample));
        }
    }

    /// Carries out a step that has no job in it, and asks for the next.
    fn wait(&mut self, step: Step) -> Step {
        let mut may_spin = true;
        match step {
            Step::Deliver(Delivery::One(job)) => _ = job.deliver(),
            Step::Deliver(Delivery::Batch) => {
                std::iter::from_fn(|| self.pool.state.next_to_deliver()).for_each(|job| _ = job.deliver());
            }
            Step::Spin => may_spin = spin_until(SPIN, || self.pool.state.has_work_hint()),
            Step::Gather => _ = spin_until(GATHER, || false),
            Step::Park { until } => {
                self.parker.park_until(until.min(review_due()));
                self.meter.note_own_sleep();
                self.pool.close_unwanted_resources(self.id);
            }
            Step::Run(_) | Step::Exit => return step,
        }
        self.measure();
        let (id, idle_since, sample) = (self.id, self.idle_since, self.sample.take());
        let step = self.pool.state.update(&mut self.actions, |pool| pool.next_step(id, idle_since, may_spin, sample));
        if !self.actions.is_empty() {
            self.pool.perform(&mut self.actions);
        }
        self.now = clock::stamp();
        step
    }
}
