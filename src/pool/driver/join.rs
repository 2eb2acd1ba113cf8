//! Running a job on a thread that would otherwise only wait for it.

use super::{Shared, worker};
use crate::pool::state::{Assignment, Caller, Loan};
use crate::task::{self, Help, JobRef, Outcome, Place};
use crate::{clock, rt};

/// Whether this thread could run `job`.
pub(super) fn caller(job: &JobRef) -> Caller {
    if !rt::has_stack_for_job(size_of_val(&**job)) {
        Caller::TooDeep
    } else if worker::is_worker() || task::in_job() || rt::current_runtime().is_none() {
        Caller::Plain
    } else {
        Caller::Async
    }
}

impl Shared {
    /// Runs a job that is already counted as run on its caller.
    pub(super) fn run_on_caller(&self, job: &JobRef) {
        if let Some(outcome) = task::run_here(job).filter(|outcome| *outcome != Outcome::Returned) {
            self.update(|pool| pool.ran_on_caller(outcome));
        }
    }

    /// This thread is about to block on `wanted`. It runs that job, or the one ahead of it, if it should.
    pub(super) fn help(&self, wanted: &JobRef) -> Help {
        let worker = worker::id_in(self);
        if worker.is_none() && wanted.state().place() != Some(Place::Waiting) {
            return Help::NotNeeded;
        }
        let is_too_deep = caller(wanted) == Caller::TooDeep;
        match self.update(|pool| pool.lend_job(wanted, worker, is_too_deep)) {
            Loan::Leave(help) => return help,
            Loan::RunAsCaller => {
                take_own_timer(wanted);
                self.run_on_caller(wanted);
            }
            Loan::RunAsWorker(Assignment { job, max_wait, is_shed }) => {
                take_own_timer(&job);
                let ending = {
                    let _runtime = job.origin().runtime.as_ref().map(|runtime| runtime.enter());
                    task::with_inline_job(&job, || self.run(&job, max_wait, is_shed, &mut clock::now()))
                };
                let recording = self.recorder.record(&job, ending);
                if self.update(|pool| (pool.finish_nested(&job, ending), drop(recording)).0) {
                    job.deliver();
                }
            }
        }
        Help::Given
    }
}

/// The pool's deadline timer looks only at queued jobs and at each worker's own.
pub(super) fn take_own_timer(job: &JobRef) {
    if job.give_own_timer() {
        job.set_timer();
    }
}
