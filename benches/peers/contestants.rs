//! Each pool, used as its own users would use it from tokio.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use corepool::{Pool, Queue, Task, all_of};
use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::cells::{Cell, QueueKind};
use crate::jobs::Work;

/// Long enough never to fire: the fan-outs pay for a timeout, not for its expiry.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Contestant {
    Corepool,
    /// corepool with no size. It runs only the headline workloads that have the default queue.
    Adaptive,
    SpawnBlocking,
    Sharded,
    Blocking,
    Rayon,
    Threadpool,
    RustyPool,
    /// A JDK `ThreadPoolExecutor`. It has no async runtime to wake, so it is no peer.
    Jdk,
    /// The same jobs in a plain loop on every core: the floor for jobs that compute.
    Inline,
    /// corepool with its metrics being scraped and its alarms on.
    Observed,
    /// corepool beside the same server and scraper, with neither metrics nor alarms.
    Control,
}

impl Contestant {
    pub const ALL: [Self; 10] = [
        Self::Corepool,
        Self::Adaptive,
        Self::SpawnBlocking,
        Self::Sharded,
        Self::Blocking,
        Self::Rayon,
        Self::Threadpool,
        Self::RustyPool,
        Self::Jdk,
        Self::Inline,
    ];

    pub fn name(self) -> &'static str {
        let names = [
            "corepool",
            "adaptive",
            "spawn_blocking",
            "sharded",
            "blocking",
            "rayon",
            "threadpool",
            "rusty_pool",
            "JDK",
            "inline",
            "observed",
            "control",
        ];
        names[self as usize]
    }

    pub fn is_other_crate(self) -> bool {
        matches!(self, Self::Blocking | Self::Rayon | Self::Threadpool | Self::RustyPool)
    }

    pub fn is_peer(self) -> bool {
        self.is_other_crate() || matches!(self, Self::SpawnBlocking | Self::Sharded)
    }
}

pub trait Executor: Clone + Send + Sync + 'static {
    /// Starts the job now.
    fn spawn<F>(&self, job: F) -> impl Future<Output = u64> + Send + use<Self, F>
    where
        F: FnOnce() -> u64 + Send + 'static;

    /// Starts the job now, from a plain thread, and gives the way to wait for it.
    fn spawn_plain(&self, work: Work) -> impl FnOnce() -> u64 {
        let result = self.spawn(move || work.run());
        || futures::executor::block_on(result)
    }

    fn three(&self, works: [Work; 3]) -> impl Future<Output = u64> + Send {
        async move {
            let [a, b, c] = works.map(|work| self.spawn(move || work.run()));
            let (a, b, c) = tokio::time::timeout(TIMEOUT, async { tokio::join!(a, b, c) }).await.expect("in time");
            a + b + c
        }
    }

    fn many(&self, works: impl Iterator<Item = Work>) -> impl Future<Output = u64> + Send {
        let all = futures::future::join_all(works.map(|work| self.spawn(move || work.run())));
        async { tokio::time::timeout(TIMEOUT, all).await.expect("in time").into_iter().sum() }
    }

    /// The peers have no timeout for plain threads, and pay for none.
    fn many_plain(&self, works: impl Iterator<Item = Work>) -> u64 {
        works.map(|work| self.spawn_plain(work)).collect::<Vec<_>>().into_iter().map(|wait| wait()).sum()
    }
}

pub fn corepool(cell: &Cell) -> Pool {
    let builder = Pool::builder("bench").max(cell.threads);
    // A plain queue fills before the pool grows, so its users set `core`.
    match cell.queue {
        QueueKind::Default => builder,
        QueueKind::Bounded => builder.core(cell.threads).queue(Queue::bounded(1 << 14)),
        QueueKind::Unbounded => builder.core(cell.threads).queue(Queue::unbounded()),
        QueueKind::Priority | QueueKind::FourPriorities => builder.queue(Queue::default().by_priority()),
        QueueKind::Handoff => builder.queue(Queue::handoff()),
    }
    .build()
    .expect("valid settings")
}

/// Gives its jobs `LEVELS` priorities in turn.
#[derive(Clone)]
pub struct Corepool<const LEVELS: i32>(pub Pool);

impl<const LEVELS: i32> Corepool<LEVELS> {
    #[inline]
    fn start(&self, job: impl FnOnce() -> u64 + Send + 'static) -> Task<u64> {
        thread_local!(static LEVEL: std::cell::Cell<i32> = const { std::cell::Cell::new(0) });
        match LEVELS {
            1 => self.0.supply_async(job),
            _ => self.0.job().priority(LEVEL.replace((LEVEL.get() + 1) % LEVELS)).supply_async(job),
        }
    }
}

impl<const LEVELS: i32> Executor for Corepool<LEVELS> {
    fn spawn<F>(&self, job: F) -> impl Future<Output = u64> + Send + use<F, LEVELS>
    where
        F: FnOnce() -> u64 + Send + 'static,
    {
        self.start(job).map(|result| result.expect("a value"))
    }

    fn spawn_plain(&self, work: Work) -> impl FnOnce() -> u64 {
        let task = self.start(move || work.run());
        || task.join().expect("a value")
    }

    async fn three(&self, works: [Work; 3]) -> u64 {
        let [a, b, c] = works.map(|work| self.start(move || work.run()));
        let (a, b, c) = all_of((a, b, c)).or_timeout(TIMEOUT).await.expect("in time");
        a + b + c
    }

    fn many(&self, works: impl Iterator<Item = Work>) -> impl Future<Output = u64> + Send {
        let tasks: Vec<_> = works.map(|work| self.start(move || work.run())).collect();
        async { all_of(tasks).or_timeout(TIMEOUT).await.expect("in time").into_iter().sum() }
    }

    fn many_plain(&self, works: impl Iterator<Item = Work>) -> u64 {
        let tasks: Vec<_> = works.map(|work| self.start(move || work.run())).collect();
        all_of(tasks).or_timeout(TIMEOUT).join().expect("in time").into_iter().sum()
    }
}

/// The runtime's `max_blocking_threads` gives it its size.
impl Executor for Handle {
    fn spawn<F>(&self, job: F) -> impl Future<Output = u64> + Send + use<F>
    where
        F: FnOnce() -> u64 + Send + 'static,
    {
        self.spawn_blocking(job).map(|result| result.expect("a value"))
    }
}

#[derive(Clone)]
pub struct Unblock;

impl Executor for Unblock {
    fn spawn<F>(&self, job: F) -> impl Future<Output = u64> + Send + use<F>
    where
        F: FnOnce() -> u64 + Send + 'static,
    {
        blocking::unblock(job)
    }
}

/// For pools that return nothing, the usual bridge is a oneshot channel.
macro_rules! over_oneshot {
    ($($pool:ty => $start:ident),*) => {$(
        impl Executor for Arc<$pool> {
            fn spawn<F>(&self, job: F) -> impl Future<Output = u64> + Send + use<F>
            where
                F: FnOnce() -> u64 + Send + 'static,
            {
                let (sender, receiver) = oneshot::channel();
                <$pool>::$start(self, move || _ = sender.send(job()));
                receiver.map(|result| result.expect("a value"))
            }
        }
    )*};
}

over_oneshot!(rayon::ThreadPool => spawn, threadpool::ThreadPool => execute);

impl Executor for Arc<rusty_pool::ThreadPool> {
    fn spawn<F>(&self, job: F) -> impl Future<Output = u64> + Send + use<F>
    where
        F: FnOnce() -> u64 + Send + 'static,
    {
        self.evaluate(job).receiver.map(|result| result.expect("a value"))
    }
}
