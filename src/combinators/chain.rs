//! Drives dependent stages.
//!
//! A stage is a small future and a cell for its result. When its input wakes it, it is polled on an
//! internal pool. So it runs whether or not anyone awaits it, and a slow stage holds up no runtime,
//! no timer and no worker of the user's. The stages that it then completes follow on the same
//! thread, in a loop, so a chain of any length takes one hand-over and no stack.
//!
//! There are two such pools, one for each [`Role`], so that closures which block hold up no schedule
//! and no stage that has a pool of its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::{Future, poll_fn};
use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use smallvec::SmallVec;
use tracing::Span;

use crate::clock::{self, NEVER};
use crate::pool::{Pool, chores};
use crate::sync::{AtomicU64, Mutex, Ordering, global, per_thread};
use crate::task::{
    Abort, Cell, Error, Extras, Job, JobRef, Kind, NoWork, Options, Origin, Poller, Reach, Site, Stage, Task,
    abort_all, in_span, with_inline_job,
};
use crate::unwind;

/// Loom allows five threads in all.
const THREADS: usize = if cfg!(corepool_loom) { 1 } else { 64 };

global! {
    static CLOSURES: Pool = chores::internal_pool("corepool-stage", THREADS);
}

global! {
    static RELAYS: Pool = chores::internal_pool("corepool-relay", THREADS);
}

per_thread! {
    /// On a thread that is driving stages, those that it will run next.
    static WOKEN: RefCell<Option<VecDeque<Arc<Driver>>>> = RefCell::new(None);
}

per_thread! {
    static IS_PUBLISHING: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

/// What a stage does on the thread that drives it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It calls a user's closure, which may block.
    Closure,
    /// It passes results on and submits jobs.
    Relay,
}

impl Role {
    pub(crate) fn pool(self) -> &'static Pool {
        match self {
            Self::Closure => &CLOSURES,
            Self::Relay => &RELAYS,
        }
    }
}

/// A cell for a result that no queue produces.
pub(super) fn promised<T: Send + 'static, X: Extras>(extras: X, site: Site) -> Arc<Job<Cell<NoWork<T>, X>>> {
    Job::new(NoWork(PhantomData), extras, Kind::Promised, RELAYS.shared().origin(), site)
}

/// What a stage's cell knows about its surroundings.
pub(crate) struct Links {
    options: Options,
    driver: Arc<Driver>,
}

impl Extras for Links {
    fn options(&self) -> &Options {
        &self.options
    }

    fn upstream(&self, reach: Reach, into: &mut Vec<JobRef>) {
        into.extend_from_slice(&self.driver.inputs.lock());
        if reach == Reach::Help {
            into.extend(self.driver.turn.lock().clone());
        }
    }

    fn aborted(&self) {
        self.driver.wake_by_ref();
    }
}

type Body = Pin<Box<dyn Future<Output = ()> + Send>>;

struct Driver {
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

/// A stage's view of itself.
#[derive(Clone)]
pub(crate) struct Chain {
    driver: Arc<Driver>,
    cell: JobRef,
}

/// Starts a stage. The future that `body` makes is first polled when something wakes the chain.
pub(crate) fn start<T, F>(
    role: Role,
    origin: Arc<Origin>,
    options: Options,
    site: Site,
    body: impl FnOnce(Chain) -> F,
) -> Task<T>
where
    T: Send + 'static,
    F: Future<Output = Result<T, Error>> + Send + 'static,
{
    let (live, inputs, turn) = (Mutex::new(None), Mutex::new(Vec::new()), Mutex::new(None));
    // The count starts at one, so that nothing schedules the driver before it has its body.
    let driver = Arc::new(Driver { wakes: AtomicU64::new(1), live, inputs, turn, role, origin: origin.clone() });
    let links = Links { options, driver: driver.clone() };
    let cell: JobRef = Job::new(NoWork::<T>(PhantomData), links, Kind::Promised, origin, site);
    let future = body(Chain { driver: driver.clone(), cell: cell.clone() });
    let output = cell.clone();
    let body = Box::pin(async move {
        let result = future.await;
        run_woken_next(|| _ = output.complete(result));
    });
    *driver.live.lock() = Some(Live { cell: cell.clone(), body, span: Span::current() });
    if driver.wakes.fetch_sub(1, Ordering::AcqRel) > 1 {
        driver.schedule();
    }
    Task::new(cell)
}

/// Starts a stage that gives `input`'s result to `next`.
pub(crate) fn after<S, T, F>(
    role: Role,
    input: S,
    site: Site,
    next: impl FnOnce(Chain, S::Output) -> F + Send + 'static,
) -> Task<T>
where
    S: Stage<Value: Send> + Send + 'static,
    T: Send + 'static,
    F: Future<Output = Result<T, Error>> + Send,
{
    start(role, role.pool().shared().origin(), Options::NONE, site, |chain| {
        let mut input = input;
        chain.link(&input);
        let waker = chain.waker();
        let early = input.poll_stage(&mut Poller::new(&waker));
        if early.is_ready() {
            waker.wake();
        }
        async move {
            let result = match early {
                Poll::Ready(result) => result,
                Poll::Pending => wait_for(input).await,
            };
            chain.unlink();
            next(chain, result).await
        }
    })
}

fn wait_for<S: Stage>(mut input: S) -> impl Future<Output = S::Output> {
    poll_fn(move |cx| input.poll_stage(&mut Poller::new(cx.waker())))
}

impl Chain {
    pub(crate) fn cell(&self) -> &JobRef {
        &self.cell
    }

    pub(crate) fn waker(&self) -> Waker {
        self.driver.clone().into()
    }

    /// Lets this stage's deadline and cancellation reach `input`. `Job::limit` stores a deadline
    /// and then reads the links, and this does the reverse, so one of the two passes it on.
    pub(crate) fn link(&self, input: &impl Stage) {
        let mut jobs = Vec::new();
        input.for_each_job(&mut |job| {
            job.mark_staged();
            jobs.push(job.clone());
        });
        let _earlier = mem::replace(&mut *self.driver.inputs.lock(), jobs);
        let deadline = self.cell.deadline();
        input.for_each_job(&mut |job| job.limit(deadline));
    }

    pub(crate) fn unlink(&self) {
        let _earlier = mem::take(&mut *self.driver.inputs.lock());
    }

    /// Links `input`, and waits for it.
    pub(crate) async fn follow<S: Stage>(&self, input: S) -> S::Output {
        self.link(&input);
        let result = wait_for(input).await;
        self.unlink();
        result
    }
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

    fn take_inputs(&self) -> Vec<JobRef> {
        mem::take(&mut self.inputs.lock())
    }
}
