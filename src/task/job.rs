//! The untyped half of a job: what pools and combinators do with one.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;

use smallvec::SmallVec;

use super::state::{Snapshot, State};
use super::{Abort, Due, Error, Extras, Options, Origin, Outcome, Place, Reach, Site};
use crate::clock::{self, NEVER, Nanos};
use crate::sync::AtomicU64;
use crate::unwind;

/// Public in name only, like `Body`, for the sealed half of `Stage`.
#[expect(missing_debug_implementations)]
#[repr(C)]
pub struct Job<B: ?Sized + Body = dyn Body> {
    pub(super) header: Header,
    pub(crate) body: B,
}

pub(crate) type JobRef = Arc<Job>;

pub(crate) struct Header {
    pub(super) state: State,
    /// It only moves earlier.
    pub(super) deadline: AtomicU64,
    pub(super) submitted: Nanos,
    pub(super) origin: Arc<Origin>,
    pub(super) site: Site,
    /// It orders nothing, so loom need not see it.
    pub(super) tag: AtomicU32,
}

/// A cell with its types erased. Typed values cross as `&mut Option<_>` behind `Any`.
#[expect(private_interfaces)]
pub trait Body: Send + Sync {
    fn extras(&self) -> &dyn Extras;
    /// Runs the closure and stores its result, unpublished. Returns how and when it ended.
    fn run(&self, header: &Header) -> (Outcome, Nanos);
    fn work_type(&self) -> TypeId;
    fn drop_work(&self);
    fn take_closure(&self, into: &mut dyn Any);
    fn store_error(&self, header: &Header, error: Error);
    fn swap_work_for_error(&self, header: &Header, error: Error) -> Option<Box<dyn Send>>;
    fn store_value(&self, header: &Header, value: &mut dyn Any);
    fn set_waker(&self, waker: &Waker);
    fn take_waker(&self) -> Option<Waker>;
    /// Ends the `Task`'s part by moving the result out, unless `into` is for another type.
    fn take_result(&self, into: &mut dyn Any);
    /// Ends the `Task`'s part by dropping the result, now or when it comes.
    fn close(&self, header: &Header);
}

impl Header {
    #[cold]
    pub(super) fn log_unseen(&self, error: &Error) {
        let (pool, site) = (&*self.origin.pool_name, self.site);
        unwind::contain("logging an error", || match error {
            Error::Panicked(panic) => tracing::error!(pool, %site, panic, "a job that nobody awaits panicked"),
            _ => tracing::warn!(pool, %site, %error, "a job that nobody awaits failed"),
        });
    }
}

impl Job {
    #[inline]
    pub(crate) fn state(&self) -> Snapshot {
        self.header.state.load()
    }

    #[inline]
    pub(crate) fn origin(&self) -> &Arc<Origin> {
        &self.header.origin
    }

    #[inline]
    pub(crate) fn submitted(&self) -> Nanos {
        self.header.submitted
    }

    pub(crate) fn site(&self) -> Site {
        self.header.site
    }

    #[inline]
    pub(crate) fn options(&self) -> &Options {
        self.body.extras().options()
    }

    pub(crate) fn work_type(&self) -> TypeId {
        self.options().closure.unwrap_or_else(|| self.body.work_type())
    }

    /// Rule 1. Returns where the job was, or `None` if someone else has it.
    #[inline]
    pub(crate) fn claim(&self) -> Option<Place> {
        self.header.state.claim()
    }

    /// Claims a ticket, and ends it with its slot. Like `finish`, it returns whether `deliver` must follow.
    #[must_use]
    pub(crate) fn grant(&self) -> bool {
        self.header.state.grant();
        self.body.store_value(&self.header, &mut Some(()));
        self.finish(false)
    }

    /// A number that is its pool's to use, under that pool's lock. It starts at zero.
    #[inline]
    pub(crate) fn tag(&self) -> u32 {
        self.header.tag.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_tag(&self, tag: u32) {
        self.header.tag.store(tag, Relaxed);
    }

    /// Why a claimed job must not start, if there is a reason in the job itself.
    #[inline]
    pub(crate) fn veto(&self, now: Nanos) -> Option<Abort> {
        self.state().aborted().or(self.is_late(now).then_some(Abort::TimedOut))
    }

    /// Restarts the wait time of a job that has been with its caller until now.
    pub(crate) fn restamp(self: &mut Arc<Self>) {
        if let Some(job) = Arc::get_mut(self) {
            job.header.submitted = clock::stamp();
        }
    }

    /// Takes back a claim, before the job has a handle and after it has left every list.
    pub(crate) fn unclaim(&self) {
        self.header.state.unclaim();
    }

    pub(crate) fn relocate(&self, from: Place, to: Place) {
        self.header.state.relocate(from, to);
    }

    #[inline]
    pub(crate) fn mark_due(&self, due: Due) {
        self.header.state.mark_due(due);
    }

    pub(crate) fn mark_staged(&self) {
        self.header.state.mark_staged();
    }

    pub(crate) fn mark_missed_deadline(&self) {
        self.header.state.mark_missed_deadline();
    }

    /// Runs a claimed job. Its result stays hidden until `finish`.
    #[inline]
    pub(crate) fn run(&self) -> (Outcome, Nanos) {
        let (outcome, ended) = self.body.run(&self.header);
        if self.is_late(ended) {
            self.resolve_as(Abort::TimedOut);
        }
        (outcome, ended)
    }

    /// Ends a claimed job without running it. The error stays hidden until `finish`.
    pub(crate) fn skip(&self, error: Error) {
        if error == Error::TimedOut && self.is_late(clock::now()) {
            self.mark_missed_deadline();
        }
        self.drop_work();
        self.body.store_error(&self.header, error);
    }

    /// Destructors see the submitter's runtime, as the closure would have.
    fn drop_work(&self) {
        let _runtime = self.origin().host.as_ref().map(|host| host.enter());
        self.body.drop_work();
    }

    /// Takes the closure of a job that no pool took.
    pub(crate) fn take_closure<F: 'static>(&self) -> F {
        let mut closure = None::<F>;
        self.body.take_closure(&mut closure);
        closure.expect("a refused job still has its closure")
    }

    /// Makes the stored result visible. Runs no user code, so it may be called under a lock.
    /// Returns whether `deliver` must follow.
    #[inline]
    #[must_use]
    pub(crate) fn finish(&self, is_error: bool) -> bool {
        let before = self.header.state.finish();
        let must_deliver = !before.is_resolved() && (before.wants_wake(is_error) || before.has_timer());
        if must_deliver && self.origin().host.as_ref().is_some_and(|host| host.hold_guard_if(before.is_staged())) {
            self.header.state.mark_holding_guard();
        }
        must_deliver
    }

    /// Rule 2: the duties of whoever resolved the job. Returns whether anyone was still waiting.
    pub(crate) fn deliver(&self) -> bool {
        self.clear_timer();
        let woken = self.body.take_waker().map(|waker| unwind::contain("a waker", || waker.wake()));
        if self.state().holds_guard() {
            self.origin().host.iter().for_each(|host| host.release_guard());
        }
        woken.is_some()
    }

    /// `finish` and `deliver` in one. Returns whether the stored result won.
    pub(crate) fn publish(&self, is_error: bool) -> bool {
        if self.finish(is_error) {
            self.deliver();
        }
        self.state().aborted().is_none()
    }

    /// Resolves a cell that has no closure. Call it at most once. Returns whether this result won.
    pub(crate) fn complete<T: 'static>(&self, result: Result<T, Error>) -> bool {
        if self.deadline() != NEVER && self.is_late(clock::now()) {
            self.resolve_as(Abort::TimedOut);
        }
        let is_error = result.is_err();
        match result {
            Ok(value) => self.body.store_value(&self.header, &mut Some(value)),
            Err(error) => self.body.store_error(&self.header, error),
        }
        self.publish(is_error)
    }

    /// Ends a job that the caller has claimed, or that no pool took.
    pub(crate) fn fail(&self, error: Error) {
        self.skip(error);
        self.publish(true);
    }

    /// Like `fail`, but runs no user code here: the job is resolved at once, and the pool's callback
    /// threads wake its waiter and drop its closure. Call it with no lock held.
    pub(crate) fn fail_in_background(self: &Arc<Self>, error: Error) {
        if error == Error::TimedOut && self.is_late(clock::now()) {
            self.mark_missed_deadline();
        }
        let (work, callbacks) = (self.body.swap_work_for_error(&self.header, error), self.origin().callbacks());
        if self.finish(true) {
            let job = self.clone();
            callbacks.run(move || _ = job.deliver());
        }
        if let Some(work) = work {
            let host = self.origin().host.clone();
            callbacks.run_user(move || {
                let _runtime = host.as_ref().map(|host| host.enter());
                unwind::dispose(work);
            });
        }
    }

    /// Gives the job up. If it has not started it never will, and its place is freed (rule 3).
    pub(crate) fn abort(self: &Arc<Self>, why: Abort) {
        let state = self.state();
        if state.is_resolved() {
            return;
        }
        if state.place().is_some() && self.origin().owner().is_some_and(|pool| pool.withdraw(self, why)) {
            self.drop_work();
        }
        self.resolve_as(why);
    }

    fn resolve_as(&self, why: Abort) {
        if self.header.state.abort(why).is_some() {
            self.body.extras().aborted();
            self.deliver();
        }
    }
}

/// Visits `job`, and the jobs behind each one for which `visit` returns true. It loops instead of
/// recursing, because a chain of stages can be any length.
#[inline]
pub(crate) fn walk_upstream(job: &JobRef, reach: Reach, mut visit: impl FnMut(&JobRef) -> bool) {
    if !visit(job) || job.state().kind() != super::Kind::Promised {
        return;
    }
    let mut behind = Vec::new();
    job.body.extras().upstream(reach, &mut behind);
    while let Some(job) = behind.pop() {
        if visit(&job) {
            job.body.extras().upstream(reach, &mut behind);
        }
    }
}

/// Aborts `job` and everything that it is waiting for.
pub(crate) fn abort_all(job: &JobRef, why: Abort) {
    // An aborted stage lets go of its links, so read them all first; it aborts any that it adds
    // later. Stages go before their inputs, so that none reacts to its input's abort.
    let mut jobs = SmallVec::<[JobRef; 1]>::new();
    walk_upstream(job, Reach::Control, |job| {
        let is_open = !job.state().is_resolved();
        jobs.extend(is_open.then(|| job.clone()));
        is_open
    });
    jobs.iter().for_each(|job| job.abort(why));
}
