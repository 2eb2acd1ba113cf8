//! Waiting for room.
//!
//! A waiting caller keeps its job and puts a *ticket* in the pool's line. When its turn comes, the
//! pool reserves a slot and completes the ticket; the caller then brings its job. So a caller that
//! stops waiting has started nothing, and its slot passes to the next in line.

use std::marker::PhantomData;

use super::admission::Entry;
use super::state::{Duty, Locked};
use super::{Draft, Refused, Rejection, RunState, Shared, inline, worker};
use crate::clock::Nanos;
use crate::rt::timer;
use crate::task::{self, Abort, Error, Job, JobRef, Kind, NoWork, Options, RejectReason, Task, Work};

type Submitted<W> = Result<Task<<W as Work>::Value>, Refused<<W as Work>::Closure>>;

impl Shared {
    pub(super) async fn submit<W: Work>(&self, draft: Draft, work: W, give_up_at: Nanos) -> Submitted<W> {
        let give_up_at = give_up_at.min(draft.deadline);
        let mut job = draft.build(work, Kind::Awaited, self.origin());
        let entered = self.wait_to_enter(&mut job, give_up_at).await;
        conclude::<W>(job, entered)
    }

    /// On `Err` the job is untouched.
    pub(crate) async fn wait_to_enter(&self, job: &mut JobRef, give_up_at: Nanos) -> Result<(), Error> {
        let mut has_entered = self.enter_in_turn(job)?;
        while !has_entered {
            let mut ticket = Ticket::take(self, job);
            let answer = timer::within(give_up_at, &mut ticket.task).await;
            has_entered = ticket.redeem(answer, job)?;
        }
        Ok(())
    }

    pub(super) fn submit_blocking<W: Work>(&self, draft: Draft, work: W, give_up_at: Nanos) -> Submitted<W> {
        let give_up_at = give_up_at.min(draft.deadline);
        let mut job = draft.build(work, Kind::Awaited, self.origin());
        let entered = self.block_to_enter(&mut job, give_up_at);
        conclude::<W>(job, entered)
    }

    /// On `Err` the job is untouched.
    pub(crate) fn block_to_enter(&self, job: &mut JobRef, give_up_at: Nanos) -> Result<(), Error> {
        let mut has_entered = self.enter_in_turn(job)?;
        while !has_entered {
            has_entered = self.avoid_blocking(job).unwrap_or_else(|| {
                let mut ticket = Ticket::take(self, job);
                let answer = task::block_on(give_up_at, &mut ticket.task);
                ticket.redeem(answer, job)
            })?;
        }
        Ok(())
    }

    /// Gives false, with the job untouched, if it would have to wait.
    pub(crate) fn enter_in_turn(&self, job: &JobRef) -> Result<bool, Error> {
        if self.enter_fast(job) { Ok(true) } else { self.enter(job, Entry::Turn, false) }
    }

    /// `CallerRuns` runs the job here. So does one of the pool's own workers, whatever the policy:
    /// if they all waited for room there would never be any.
    fn avoid_blocking(&self, job: &JobRef) -> Option<Result<bool, Error>> {
        let is_own_worker = worker::id_in(self).is_some();
        let has_key = job.options().key.is_some();
        let verdict = self.update(|pool| {
            if is_own_worker && has_key {
                return Some(Err(pool.refuse(job, pool.saturation())));
            }
            let runs_here = is_own_worker || (*pool.settings.get_rejection() == Rejection::CallerRuns && !has_key);
            runs_here.then(|| {
                if inline::is_too_deep() {
                    return Err(pool.refuse(job, pool.rejection(RejectReason::TooDeep)));
                }
                pool.give_to_caller(job);
                Ok(true)
            })
        });
        if verdict == Some(Ok(true)) {
            self.run_on_caller(job);
        }
        verdict
    }
}

fn conclude<W: Work>(job: JobRef, entered: Result<(), Error>) -> Submitted<W> {
    match entered {
        Ok(()) => Ok(Task::new(job)),
        Err(error) => Err(Refused::new(error, job.take_closure())),
    }
}

struct Ticket<'a> {
    pool: &'a Shared,
    cell: JobRef,
    task: Task<()>,
    is_redeemed: bool,
}

impl<'a> Ticket<'a> {
    fn take(pool: &'a Shared, job: &JobRef) -> Self {
        let options = Options { key: job.options().key, ..Options::NONE };
        let cell: JobRef = Job::new(NoWork::<()>(PhantomData), options, Kind::Ticket, job.origin().clone(), job.site());
        pool.update(|pool| match pool.run_state() {
            RunState::Running => pool.queue.join_line(cell.clone()),
            _ => {
                cell.claim();
                pool.duties.push(Duty::Fail(cell.clone(), Box::new(Error::ShutDown)));
            }
        });
        Self { pool, task: Task::new(cell.clone()), cell, is_redeemed: false }
    }

    /// `answer` is `None` if the caller's time ran out.
    fn redeem(mut self, answer: Option<Result<(), Error>>, job: &mut JobRef) -> Result<bool, Error> {
        match answer {
            Some(Ok(())) => {
                self.is_redeemed = true;
                Job::restamp(job);
                self.pool.enter(job, Entry::Reserved, false)
            }
            Some(Err(error)) => Err(self.pool.update(|pool| pool.refuse(job, error))),
            None => Err(self.pool.update(|pool| pool.refuse(job, Error::TimedOut))),
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if !self.is_redeemed {
            self.pool.update(|pool| {
                if !pool.withdraw(&self.cell, Abort::Cancelled) && self.cell.state().is_granted() {
                    pool.release_slot();
                }
            });
        }
    }
}

impl Locked<'_> {
    /// Ends a reservation. Shutdown has already ended them all.
    pub(super) fn release_slot(&mut self) {
        if self.run_state() == RunState::Running {
            self.reserved -= 1;
        }
    }
}
