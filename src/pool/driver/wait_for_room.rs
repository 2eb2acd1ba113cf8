//! Waiting for room.
//!
//! A waiting caller keeps its job and puts a *ticket* in the pool's line. When its turn comes, the
//! pool reserves a slot and completes the ticket; the caller then brings its job. So a caller that
//! stops waiting has started nothing, and its slot passes to the next in line.

use std::marker::PhantomData;

use super::{JobSpec, Shared, join, worker};
use crate::clock::Nanos;
use crate::pool::settings::Refused;
use crate::pool::state::Entry;
use crate::task::{self, Error, Job, JobRef, NoWork, Options, Role, Task, Work};

type Submitted<W> = Result<Task<<W as Work>::Value>, Refused<<W as Work>::Closure>>;

impl Shared {
    pub(in crate::pool) async fn submit<W: Work>(&self, spec: JobSpec, work: W, give_up_at: Nanos) -> Submitted<W> {
        let give_up_at = give_up_at.min(spec.deadline);
        let mut job = spec.build(work, Role::Awaited, self.origin());
        let entered = self.wait_to_enter(&mut job, give_up_at).await;
        conclude::<W>(job, entered)
    }

    /// On `Err` the job is untouched.
    pub(crate) async fn wait_to_enter(&self, job: &mut JobRef, give_up_at: Nanos) -> Result<(), Error> {
        let mut has_entered = self.enter_in_turn(job)?;
        while !has_entered {
            let mut ticket = Ticket::take(self, job);
            let answer = self.callbacks().timeout_at(give_up_at, &mut ticket.task).await;
            has_entered = ticket.redeem(answer, job)?;
        }
        Ok(())
    }

    pub(in crate::pool) fn submit_blocking<W: Work>(&self, spec: JobSpec, work: W, give_up_at: Nanos) -> Submitted<W> {
        let give_up_at = give_up_at.min(spec.deadline);
        let mut job = spec.build(work, Role::Awaited, self.origin());
        let entered = self.block_to_enter(&mut job, give_up_at);
        conclude::<W>(job, entered)
    }

    /// On `Err` the job is untouched.
    pub(crate) fn block_to_enter(&self, job: &mut JobRef, give_up_at: Nanos) -> Result<(), Error> {
        let mut has_entered = self.enter_in_turn(job)?;
        while !has_entered {
            let (caller, is_own_worker) = (join::caller(job), worker::id_in(self).is_some());
            has_entered = self.follow(job, self.update(|pool| pool.avoid_blocking(job, caller, is_own_worker)))? || {
                let mut ticket = Ticket::take(self, job);
                let answer = task::block_on(give_up_at, &mut ticket.task);
                ticket.redeem(answer, job)?
            };
        }
        Ok(())
    }

    /// Gives false, with the job untouched, if it would have to wait.
    pub(crate) fn enter_in_turn(&self, job: &JobRef) -> Result<bool, Error> {
        if self.enter_fast(job) { Ok(true) } else { self.enter(job, Entry::Turn) }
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
        let options = Options { key: job.options().key, sharing: job.options().sharing.clone(), ..Options::NONE };
        let cell: JobRef = Job::new(NoWork::<()>(PhantomData), options, Role::Ticket, job.origin().clone(), job.site());
        if !pool.update(|pool| pool.wait_for_room(&cell)) {
            cell.claim();
            cell.fail(Error::ShutDown);
        }
        Self { pool, task: Task::new(cell.clone()), cell, is_redeemed: false }
    }

    /// `answer` is `None` if the caller's time ran out.
    fn redeem(mut self, answer: Option<Result<(), Error>>, job: &mut JobRef) -> Result<bool, Error> {
        match answer {
            Some(Ok(())) => {
                self.is_redeemed = true;
                Job::restamp(job);
                self.pool.enter(job, Entry::Reserved)
            }
            Some(Err(error)) => Err(self.pool.update(|pool| pool.refuse(job, error))),
            None => Err(self.pool.update(|pool| pool.refuse(job, Error::TimedOut))),
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if !self.is_redeemed {
            self.pool.update(|pool| pool.return_ticket(&self.cell));
        }
    }
}
