//! Starting workers, and carrying on when the OS refuses a thread.

use super::roster::WorkerId;
use super::state::{Duty, Locked};
use super::{RunState, Shared, worker};
use crate::clock::{self, MILLISECOND, Nanos};
use crate::rt;
use crate::task::{Error, JobRef, Kind, RejectReason};

/// After a refusal the pool stops growing for a pause, which doubles while refusals go on.
const FIRST_PAUSE: Nanos = 10 * MILLISECOND;
const LONGEST_PAUSE: Nanos = 1_000 * MILLISECOND;

pub(super) struct Refusal {
    pub(super) cause: String,
    pause: Nanos,
    /// `None` once the pool may try again.
    paused_until: Option<Nanos>,
}

impl Locked<'_> {
    /// How many more workers may start now.
    #[inline]
    pub(super) fn headroom(&self) -> usize {
        let is_paused = self.refusal.as_ref().is_some_and(|refusal| refusal.paused_until.is_some());
        if is_paused { 0 } else { self.limits.max.saturating_sub(self.workers()) }
    }

    /// Starts the workers that queued jobs are entitled to.
    #[inline]
    pub(super) fn grow(&mut self) {
        let ceiling = if self.limits.is_eager { self.limits.max } else { self.limits.core.max(1) };
        while self.workers() < ceiling && self.unassigned() > 0 && self.headroom() > 0 {
            if self.run_state() >= RunState::Stop {
                break;
            }
            self.add_idle_worker();
        }
    }

    pub(super) fn add_idle_worker(&mut self) {
        let id = self.add_worker(None);
        self.duties.push(Duty::StartThread(id));
    }

    /// Counts a worker whose thread the caller must start. A first job must be claimed.
    pub(super) fn add_worker(&mut self, first_job: Option<JobRef>) -> WorkerId {
        self.shared.ctl.add_worker();
        self.roster.enlist(first_job)
    }

    /// A pool with no worker never waits out a pause: trying is all that it can do for a caller.
    pub(super) fn resume_growth(&mut self, is_for_caller: bool) {
        let must_try = is_for_caller && self.workers() == 0;
        let Some(refusal) = &mut self.refusal else { return };
        refusal.paused_until.take_if(|until| must_try || *until <= clock::now());
    }

    /// A thread has started. If that was the retry, the next refusal begins with a short pause.
    pub(super) fn forget_refusal(&mut self) {
        self.refusal.take_if(|refusal| refusal.paused_until.is_none());
    }

    pub(super) fn growth_resumes_at(&self) -> Option<Nanos> {
        self.refusal.as_ref()?.paused_until
    }

    fn undo_worker(&mut self, id: WorkerId, cause: String) {
        self.shared.ctl.remove_worker();
        self.roster.remove(id);
        self.tally.threads_refused += 1;
        let pause = self.refusal.as_ref().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
        let until = clock::now() + pause;
        self.refusal = Some(Refusal { cause: cause.clone(), pause, paused_until: Some(until) });
        self.duties.push(Duty::SetAlarm(until));
        if self.workers() > 0 {
            return;
        }
        // Others were admitted on the strength of this worker. Those who are waiting are told. A
        // job that has nobody to tell stays queued until a thread can be had.
        let error = self.rejection(RejectReason::NoThread(cause));
        let is_stopped = self.run_state() >= RunState::Stop;
        let awaited = self.queue.jobs().filter(|job| is_stopped || job.state().kind() == Kind::Awaited);
        for job in awaited.cloned().chain(self.queue.tickets()).collect::<Vec<_>>() {
            if self.queue.remove(&job, 0) {
                if job.state().kind() != Kind::Ticket {
                    self.count_turned_away(&job, |tally| &mut tally.rejected);
                }
                self.duties.push(Duty::Fail(job, Box::new(error.clone())));
            }
        }
    }
}

impl Shared {
    /// Starts the thread of a worker that `add_worker` counted, or uncounts it.
    pub(super) fn start_thread(&self, id: WorkerId) -> Result<(), String> {
        self.start_thread_or(id, |_| {})
    }

    /// If the OS refuses, `undo` runs under the same lock that uncounts the worker.
    pub(super) fn start_thread_or(&self, id: WorkerId, undo: impl FnOnce(&mut Locked<'_>)) -> Result<(), String> {
        let (number, stack_size) = {
            let state = self.state.lock();
            (state.roster.thread_number(id), state.settings.get_stack_size())
        };
        let pool = self.arc();
        let name = format!("{}-{number}", self.thread_name);
        rt::spawn_worker(name, stack_size, move || worker::run(&pool, id, stack_size)).inspect_err(|cause| {
            self.update(|pool| {
                pool.undo_worker(id, cause.clone());
                undo(pool);
            });
            tracing::error!(pool = &*self.name, cause, "the OS refused a worker thread");
        })
    }

    pub(crate) fn no_thread(&self, cause: &str) -> Error {
        self.update(|pool| pool.rejection(RejectReason::NoThread(cause.into())))
    }

    /// Starts one missing core worker. Returns whether it did.
    pub(super) fn prestart(&self) -> bool {
        let id = self.update(|pool| {
            let is_wanted = pool.run_state() == RunState::Running && pool.workers() < pool.limits.core;
            is_wanted.then(|| pool.add_worker(None))
        });
        id.is_some_and(|id| self.start_thread(id).is_ok())
    }
}
