//! Polls dependent stages.
//!
//! When a stage is woken, it is polled on its [`Role`]'s pool. So it runs whether or not anyone awaits
//! it, and a slow stage holds up no runtime, no timer and no worker of the user's. The stages that it
//! then completes follow on the same thread, in a loop, so a chain of any length takes one hand-over
//! and no stack.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use smallvec::SmallVec;
use tracing::Span;

use super::Role;
use crate::clock::{self, NEVER};
use crate::pool::chores;
use crate::sync::{AtomicU64, Mutex, Ordering, per_thread};
use crate::task::{Abort, Error, JobRef, Origin, Reach, abort_all, in_span, with_inline_job};
use crate::unwind;

per_thread! {
    /// On a thread that is driving stages, those that it will run next.
    static WOKEN: RefCell<Option<VecDeque<Arc<Driver>>>> = RefCell::new(None);
}

per_thread! {
    static IS_PUBLISHING: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

type Body = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(super) struct Driver {
    /// Wake-ups that no poll has answered. Whoever raises it from zero schedules the driver.
    wakes: AtomicU64,
    /// `None` before the stage starts, while it is polled, and after it ends.
    live: Mutex<Option<Live>>,
    /// The jobs that it is waiting for.
    inputs: Mutex<Vec<JobRef>>,
    /// The internal job that will poll it. A closure that joins this stage can run that job itself.
    turn: Mutex<Option<JobRef>>,
    role: Role,
    /// On its role's pool.
    origin: Arc<Origin>,
}

struct Live {
    cell: JobRef,
    body: Body,
    span: Span,
}

/// Runs `publish`, which must run no user closure. If this thread is driving stages, those that
/// `publish` wakes run here afterwards, in the order in which they were woken.
pub(super) fn run_woken_next(publish: impl FnOnce()) {
    IS_PUBLISHING.with(|flag| flag.set(true));
    publish();
    IS_PUBLISHING.with(|flag| flag.set(false));
}

/// Call before blocking on a result, which may be behind a stage that this thread was to run next.
pub(super) fn hand_over_followers() {
    let followers = WOKEN.try_with(|woken| woken.borrow_mut().as_mut().map(mem::take));
    let Ok(Some(followers)) = followers else { return };
    // The caller may be the destructor of a result that nobody wants.
    IS_PUBLISHING.with(|flag| flag.set(false));
    followers.into_iter().for_each(|driver| dispatch(driver, VecDeque::new()));
}

/// Has `first`'s pool run it, and then `followers`.
fn dispatch(first: Arc<Driver>, followers: VecDeque<Arc<Driver>>) {
    let all: SmallVec<[_; 1]> = [&first].into_iter().chain(&followers).cloned().collect();
    let (pool, origin) = (first.role.pool(), first.origin.clone());
    let Some(job) = chores::run_on(pool, origin, move || run_in_order(first, followers)) else { return };
    for driver in all {
        let mut turn = driver.turn.lock();
        // If this job has started, a later one may be here already.
        if job.state().place().is_some() {
            *turn = Some(job.clone());
        }
    }
}

fn run_in_order(first: Arc<Driver>, followers: VecDeque<Arc<Driver>>) {
    // A closure that joins a stage may run it here, so there can be an outer list.
    let outer = WOKEN.with(|woken| woken.replace(Some(followers)));
    let may_block = first.role == Role::Closure;
    let mut next = Some(first);
    while let Some(driver) = next.take_if(|driver| may_block || driver.role == Role::Relay) {
        driver.run();
        next = WOKEN.with(|woken| woken.borrow_mut().as_mut()?.pop_front());
    }
    let followers = WOKEN.with(|woken| woken.replace(outer));
    if let Some(closure) = next {
        dispatch(closure, followers.unwrap_or_default());
    }
}

impl Wake for Driver {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.wakes.fetch_add(1, Ordering::AcqRel) == 0 {
            self.schedule();
        }
    }
}

impl Driver {
    pub(super) fn new(role: Role, origin: Arc<Origin>) -> Arc<Self> {
        let (live, inputs, turn) = (Mutex::new(None), Mutex::new(Vec::new()), Mutex::new(None));
        // The count starts at one, so that nothing schedules the driver before it has its body.
        Arc::new(Self { wakes: AtomicU64::new(1), live, inputs, turn, role, origin })
    }

    /// Gives it the future that completes `cell`, and answers any wake-up so far.
    pub(super) fn start(self: &Arc<Self>, cell: JobRef, body: Body) {
        *self.live.lock() = Some(Live { cell, body, span: Span::current() });
        if self.wakes.fetch_sub(1, Ordering::AcqRel) > 1 {
            self.schedule();
        }
    }

    /// Appends the jobs that it is waiting for.
    pub(super) fn upstream(&self, reach: Reach, into: &mut Vec<JobRef>) {
        into.extend_from_slice(&self.inputs.lock());
        if reach == Reach::Help {
            into.extend(self.turn.lock().clone());
        }
    }

    /// Gives the earlier ones, to be dropped outside the lock.
    pub(super) fn replace_inputs(&self, inputs: Vec<JobRef>) -> Vec<JobRef> {
        mem::replace(&mut self.inputs.lock(), inputs)
    }

    fn schedule(self: &Arc<Self>) {
        if IS_PUBLISHING.with(std::cell::Cell::get) {
            let keep = |woken: &RefCell<Option<VecDeque<_>>>| {
                woken.borrow_mut().as_mut().map(|next| next.push_back(self.clone()))
            };
            if WOKEN.try_with(keep).is_ok_and(|kept| kept.is_some()) {
                return;
            }
        }
        dispatch(self.clone(), VecDeque::new());
    }

    /// Polls until every wake-up is answered. A stage that has ended leaves the count above zero.
    fn run(self: &Arc<Self>) {
        let _runtime = self.origin.host.as_ref().map(|host| host.enter());
        let waker = Waker::from(self.clone());
        loop {
            let answered = self.wakes.load(Ordering::Acquire);
            let mut live = self.live.lock().take().expect("a driver runs on one thread at a time");
            // Its input may have timed out a moment before this stage's own timer fires.
            if live.cell.deadline() != NEVER && live.cell.is_late(clock::now()) {
                live.cell.abort(Abort::TimedOut);
            }
            if let Some(why) = live.cell.state().aborted() {
                self.take_inputs().iter().for_each(|input| abort_all(input, why));
                return unwind::dispose(live);
            }
            let poll = || in_span(&live.span, || live.body.as_mut().poll(&mut Context::from_waker(&waker)));
            match with_inline_job(&live.cell, || unwind::catch(poll)) {
                Ok(Poll::Pending) => *self.live.lock() = Some(live),
                ended => {
                    if let Err(panic) = ended {
                        run_woken_next(|| live.cell.fail(Error::Panicked(panic)));
                    }
                    self.take_inputs();
                    return unwind::dispose(live);
                }
            }
            if self.wakes.fetch_sub(answered, Ordering::AcqRel) == answered {
                return;
            }
        }
    }

    pub(super) fn take_inputs(&self) -> Vec<JobRef> {
        self.replace_inputs(Vec::new())
    }
}
