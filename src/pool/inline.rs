//! Running a job on a thread that would otherwise only wait for it.

use std::sync::Arc;

use super::run::{Ending, Terms, veto};
use super::state::{Duty, Locked};
use super::{Shared, worker};
use crate::clock;
use crate::rt;
use crate::task::{self, Help, JobRef, Kind, Outcome, Place, RejectReason};

/// The stack that each job inside another is allowed. The pool's own frames take 3 KiB in a debug build.
const STACK_PER_LEVEL: usize = 8 << 10;
/// What Rust gives a thread.
const USUAL_STACK: usize = 2 << 20;

/// Whether blocking this thread stalls no runtime, and it has room for one more job.
pub(super) fn may_run_here() -> bool {
    (worker::is_worker() || task::in_job() || rt::current_runtime().is_none()) && !is_too_deep()
}

/// Jobs that join jobs recurse where their author sees no recursion, and an overflow would end the process.
pub(super) fn is_too_deep() -> bool {
    task::inline_depth() >= worker::stack_size().unwrap_or(USUAL_STACK) / STACK_PER_LEVEL
}

/// Runs a claimed job that holds no place in its pool, and ends its task.
pub(super) fn run_outside_pool(job: &JobRef) -> Option<Outcome> {
    let _runtime = job.origin().host.as_ref().map(|host| host.enter());
    if let Some(why) = veto(job, clock::now()) {
        job.fail(why.into_error());
        return None;
    }
    let (outcome, _) = task::with_inline_job(job, || job.run());
    job.publish(outcome != Outcome::Returned);
    Some(outcome)
}

enum Verdict {
    RunAsWorker(JobRef, Terms),
    RunAsCaller,
    Leave(Help),
}

impl Shared {
    /// Runs a job that is already counted in `ran_on_caller`.
    pub(super) fn run_on_caller(&self, job: &JobRef) {
        if let Some(outcome) = run_outside_pool(job).filter(|outcome| *outcome != Outcome::Returned) {
            self.state.lock().tally.count_outcome(outcome);
        }
    }

    /// See `Owner::help`.
    pub(super) fn help(&self, wanted: &JobRef) -> Help {
        let worker = worker::id_in(self);
        if worker.is_none() && wanted.state().place() != Some(Place::Line) {
            return Help::NotNeeded;
        }
        match self.update(|pool| pool.lend_job(wanted, worker.is_some())) {
            Verdict::Leave(help) => return help,
            Verdict::RunAsCaller => {
                take_own_timer(wanted);
                self.run_on_caller(wanted);
            }
            Verdict::RunAsWorker(job, terms) => {
                take_own_timer(&job);
                let ending = {
                    let _runtime = job.origin().host.as_ref().map(|host| host.enter());
                    task::with_inline_job(&job, || self.run(&job, terms, &mut clock::now()))
                };
                self.finish_inline(&job, ending, worker.expect("only a worker is lent a queued job"));
            }
        }
        Help::Given
    }

    fn finish_inline(&self, job: &JobRef, ending: Ending, worker: super::roster::WorkerId) {
        self.update(|pool| {
            pool.inline.retain(|other| !Arc::ptr_eq(other, job));
            pool.account(job, ending, worker);
            if job.finish(ending.is_error()) {
                pool.duties.push(Duty::Deliver(job.clone()));
            }
        });
    }
}

/// The pool's alarm looks for jobs only in the queue and on the roster.
fn take_own_timer(job: &JobRef) {
    if job.give_own_timer() {
        job.set_timer();
    }
}

impl Locked<'_> {
    fn lend_job(&mut self, wanted: &JobRef, is_own_worker: bool) -> Verdict {
        let Some(place) = wanted.state().place() else { return Verdict::Leave(Help::NotNeeded) };
        if place == Place::Line && wanted.options().key.is_none() {
            if is_too_deep() {
                return self.reject(wanted, RejectReason::TooDeep);
            }
            self.queue.claim(wanted);
            self.count_turned_away(wanted, |tally| &mut tally.ran_on_caller);
            return Verdict::RunAsCaller;
        }
        if !is_own_worker {
            return Verdict::Leave(Help::NotNeeded);
        }
        let job = match self.queue.key_leader(wanted) {
            Some(leader) => Some(leader.clone()),
            // Room may never come while this worker waits, so the key's next job goes without it.
            None if place == Place::Line => self.queue.first_in_line_like(wanted),
            None => Some(wanted.clone()),
        };
        let Some(job) = job else { return Verdict::Leave(Help::AskAgain) };
        if task::is_running_here(&job) {
            return self.reject(wanted, RejectReason::WouldDeadlock);
        }
        let is_in_line = job.state().place() == Some(Place::Line);
        // With a worker free for every job, stay responsive to timeouts and leave it to them.
        if (self.unassigned() == 0 && !is_in_line) || job.state().place().is_none() {
            return Verdict::Leave(Help::AskAgain);
        }
        if is_too_deep() {
            return self.reject(wanted, RejectReason::TooDeep);
        }
        self.queue.claim(&job);
        if is_in_line {
            self.queue.take_key(&job);
        }
        self.inline.push(job.clone());
        Verdict::RunAsWorker(job, Terms { max_wait: self.limits.max_wait, ..Terms::NONE })
    }

    fn reject(&mut self, job: &JobRef, reason: RejectReason) -> Verdict {
        // It drives stages, which would never end if it were dropped.
        if job.state().kind() == Kind::Detached {
            return Verdict::Leave(Help::GiveUp(self.rejection(reason)));
        }
        let free = self.free();
        self.queue.remove(job, free);
        self.count_turned_away(job, |tally| &mut tally.rejected);
        let error = self.rejection(reason);
        self.duties.push(Duty::Fail(job.clone(), Box::new(error)));
        Verdict::Leave(Help::Given)
    }
}
