//! Starts dependent stages. A stage is a small future, a cell for its result, and a driver that polls it.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use pin_project::pin_project;

use super::Role;
use super::driver::{Driver, run_woken_next};
use crate::task::{Cell, Error, Extras, Job, JobRef, Kind, NoWork, Options, Origin, Poller, Reach, Site, Stage, Task};

/// A cell for a result that no queue produces.
pub(super) fn promised<T: Send + 'static, X: Extras>(extras: X, site: Site) -> Arc<Job<Cell<NoWork<T>, X>>> {
    Job::new(NoWork(PhantomData), extras, Kind::Promised, Role::Relay.pool().shared().origin(), site)
}

/// What a stage's cell knows about its surroundings.
struct Links {
    options: Options,
    driver: Arc<Driver>,
}

impl Extras for Links {
    fn options(&self) -> &Options {
        &self.options
    }

    fn upstream(&self, reach: Reach, into: &mut Vec<JobRef>) {
        self.driver.upstream(reach, into);
    }

    fn aborted(&self) {
        self.driver.wake_by_ref();
    }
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
    let driver = Driver::new(role, origin.clone());
    let links = Links { options, driver: driver.clone() };
    let cell: JobRef = Job::new(NoWork::<T>(PhantomData), links, Kind::Promised, origin, site);
    let future = body(Chain { driver: driver.clone(), cell: cell.clone() });
    driver.start(cell.clone(), Box::pin(Completing { future, cell: cell.clone() }));
    Task::new(cell)
}

/// Gives a future's result to a cell. An `async` block would be twice the future's size.
#[pin_project]
struct Completing<F> {
    #[pin]
    future: F,
    cell: JobRef,
}

impl<T: 'static, F: Future<Output = Result<T, Error>>> Future for Completing<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        this.future.poll(cx).map(|result| run_woken_next(|| _ = this.cell.complete(result)))
    }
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
        let _earlier = self.driver.replace_inputs(jobs);
        let deadline = self.cell.deadline();
        input.for_each_job(&mut |job| job.limit(deadline));
    }

    /// An input that was shed ends early, and a timeout on this stage must know that for its own doing.
    pub(crate) fn unlink(&self) {
        let was_shed = |job: &JobRef| job.state().has_missed_deadline() && job.deadline() == self.cell.deadline();
        if self.driver.take_inputs().iter().any(was_shed) {
            self.cell.mark_missed_deadline();
        }
    }

    /// Links `input`, and waits for it.
    pub(crate) async fn follow<S: Stage>(&self, input: S) -> S::Output {
        self.link(&input);
        let result = wait_for(input).await;
        self.unlink();
        result
    }
}
