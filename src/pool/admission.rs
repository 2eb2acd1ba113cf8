//! Whether a job is taken, and where it goes.
//!
//! Admission only counts. A worker is free from the moment its job ends, asleep or not, and which
//! thread really takes a job is left to `wake`.

use super::roster::WorkerId;
use super::state::{Duty, Locked};
use super::{RejectionHandler, RunState, Shared};
use crate::clock::NEVER;
use crate::task::{Abort, Error, JobRef, Kind, Load, Place, RejectReason, Rejected};

/// How a job asks to be let in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// If there is no room, the rejection policy decides.
    Policy,
    /// If there is no room or others are waiting for it, the caller will wait too.
    Turn,
    /// It brings a slot that the line reserved for it.
    Reserved,
    /// It was accepted when it was scheduled, so neither bounds nor `shutdown` keep it out.
    Booked,
}

pub(super) enum Admission {
    Taken,
    /// Counted as rejected. The job is untouched.
    Refused(Error),
    /// Not counted yet. The job is untouched.
    NoRoom,
    /// Claimed, and counted in `ran_on_caller`.
    RunOnCaller,
    /// Not counted yet. The job is untouched.
    AskHandler(RejectionHandler, Error),
}

enum Step {
    Done(Admission),
    Start(WorkerId),
}

impl Shared {
    pub(super) fn admit(&self, job: &JobRef, mut entry: Entry, may_run_inline: bool) -> Admission {
        let mut is_retry = false;
        loop {
            let id = match self.update(|pool| pool.admit(job, entry, may_run_inline, is_retry)) {
                Step::Done(admission) => return admission,
                Step::Start(id) => id,
            };
            let undo = |pool: &mut Locked<'_>| {
                let free = pool.free();
                pool.queue.pass_key(job, free);
                pool.tally.submitted -= 1;
                job.unclaim();
            };
            if self.start_thread_or(id, undo).is_ok() {
                return Admission::Taken;
            }
            is_retry = true;
            if entry == Entry::Reserved {
                entry = Entry::Turn;
            }
        }
    }
}

impl Locked<'_> {
    fn admit(&mut self, job: &JobRef, entry: Entry, may_run_inline: bool, is_retry: bool) -> Step {
        let last_open_state = if entry == Entry::Booked { RunState::Shutdown } else { RunState::Running };
        if self.run_state() > last_open_state {
            return Step::Done(Admission::Refused(self.refuse(job, Error::ShutDown)));
        }
        if entry == Entry::Reserved {
            self.release_slot();
        }
        if job.origin().host.is_none() {
            let reason = RejectReason::NoThread("the OS refused a thread for the job's runtime".into());
            return Step::Done(Admission::Refused(self.refuse(job, self.rejection(reason))));
        }
        self.resume_growth(!is_retry);
        if self.workers() == 0 && self.headroom() == 0 {
            return Step::Done(Admission::Refused(self.refuse(job, self.saturation())));
        }
        // A slot was reserved under the settings of its time, and is good even if they have changed.
        let has_room = match entry {
            Entry::Policy => self.has_room_for(job) && (self.queue.jobs_in_line() == 0 || job.options().key.is_none()),
            Entry::Turn => self.has_room_for(job) && self.queue.in_line() == 0,
            Entry::Reserved | Entry::Booked => true,
        };
        if !has_room {
            return Step::Done(match entry {
                Entry::Policy => self.apply_policy(job, may_run_inline),
                _ => Admission::NoRoom,
            });
        }
        self.tally.submitted += 1;
        // As in the JDK, the job that causes a thread is that thread's first.
        if self.next_job_starts_worker() && self.queue.key_leader(job).is_none() {
            job.claim();
            self.queue.take_key(job);
            return Step::Start(self.add_worker(Some(job.clone())));
        }
        self.enqueue(job.clone(), Place::Fifo);
        Step::Done(Admission::Taken)
    }

    /// Counts a job as rejected.
    pub(super) fn refuse(&mut self, job: &JobRef, error: Error) -> Error {
        self.tally.submitted += 1;
        self.count_turned_away(job, |tally| &mut tally.rejected);
        error
    }

    /// How many more jobs fit: on free workers, on workers yet to start, and in the queue.
    fn room(&self) -> usize {
        // Counted apart, so that a queue that was cut below its length takes no worker's place.
        let spare_workers = self.free().saturating_sub(self.queue.runnable());
        let slots = self.limits.capacity.saturating_sub(self.queued());
        (spare_workers + self.headroom() + slots).saturating_sub(self.reserved)
    }

    /// A job whose key is taken can use no worker, only the queue.
    fn has_room_for(&self, job: &JobRef) -> bool {
        self.room() > 0 && (self.queue.key_leader(job).is_none() || self.has_slot())
    }

    fn has_slot(&self) -> bool {
        self.queued() + self.reserved < self.limits.capacity
    }

    /// The admission order. Plain: core thread, queue, extra thread. Eager: idle worker, new thread.
    fn next_job_starts_worker(&self) -> bool {
        self.headroom() > 0 && self.jobs_before_next_worker() == 0
    }

    fn jobs_before_next_worker(&self) -> usize {
        let spare_workers = self.free().saturating_sub(self.queue.runnable());
        if self.limits.is_eager {
            spare_workers
        } else if self.workers() < self.limits.core.max(1) {
            0
        } else {
            spare_workers + self.limits.capacity.saturating_sub(self.queued())
        }
    }

    pub(super) fn enqueue(&mut self, job: JobRef, from: Place) {
        if self.next_job_starts_worker() && self.queue.key_leader(&job).is_none() {
            self.add_idle_worker();
        }
        let free = self.free();
        self.queue.admit(job, from, free);
    }

    /// Gives free room to those waiting for it, first come first served.
    pub(super) fn serve_line(&mut self) {
        while self.room() > 0 {
            let has_slot = self.has_slot();
            let Some(first) = self.queue.leave_line(has_slot) else { break };
            if first.state().kind() != Kind::Ticket {
                self.enqueue(first, Place::Line);
                continue;
            }
            first.grant();
            self.reserved += 1;
            self.duties.push(Duty::Grant(first));
        }
    }

    /// Removes a job that has not started. Returns false if someone else has claimed it.
    pub(super) fn withdraw(&mut self, job: &JobRef, why: Abort) -> bool {
        let free = self.free();
        let is_ours = self.queue.remove(job, free);
        if is_ours && job.state().kind() != Kind::Ticket {
            self.count_abort(job, why);
        }
        is_ours
    }

    /// Tells the intake how many jobs `admit` would queue with nothing else to do.
    pub(super) fn grant_credit(&mut self) {
        let is_open = self.run_state() == RunState::Running
            && self.workers() > 0
            && self.queue.in_line() == 0
            && (self.limits.max_wait == NEVER || self.budget_is_timed)
            && self.is_attended();
        let credit = match is_open {
            false => 0,
            true if self.workers() < self.limits.max => self.room().min(self.jobs_before_next_worker()),
            true => self.room(),
        };
        let (has_listener, forecast) = (self.roster.has_spinner(), self.forecast());
        let (takes_priorities, is_ranked) = (self.queue.takes_priorities(), self.queue.is_ranked());
        if let Some(intake) = &mut self.intake {
            (intake.takes_priorities, intake.is_ranked) = (takes_priorities, is_ranked);
            intake.credit = credit.try_into().unwrap_or(u32::MAX);
            intake.has_listener = has_listener;
            intake.forecast = forecast;
        }
    }

    /// Why there is no room.
    pub(super) fn saturation(&self) -> Error {
        self.rejection(match &self.refusal {
            Some(refusal) if self.growth_resumes_at().is_some() => RejectReason::NoThread(refusal.cause.clone()),
            _ => RejectReason::Full,
        })
    }

    pub(super) fn rejection(&self, reason: RejectReason) -> Error {
        let load = Load {
            busy: self.roster.busy() + self.queue.runnable().min(self.free()),
            max: self.limits.max,
            queued: self.queued() + self.reserved,
            capacity: self.settings.get_queue().capacity(),
        };
        Error::Rejected(Rejected::new(self.shared.name.clone(), reason, load))
    }
}
