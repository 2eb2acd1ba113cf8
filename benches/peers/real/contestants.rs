//! Each way to run a job under a deadline, written as its own users would write it.

use std::sync::Arc;
use std::time::Duration;

use corepool::{Pool, Task};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tower::load_shed::LoadShed;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};
use tower_acc::{Algorithm, ConcurrencyLimit, Gradient2, Vegas};

use super::work::Work;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Contestant {
    Corepool,
    /// corepool with a `max` from the sweep.
    Fixed,
    SpawnBlocking,
    /// `spawn_blocking` behind as many permits as `Fixed` has workers.
    Semaphore,
    Rayon,
    Vegas,
    Gradient2,
}

impl Contestant {
    pub const ALL: [Self; 7] =
        [Self::Corepool, Self::Fixed, Self::SpawnBlocking, Self::Semaphore, Self::Rayon, Self::Vegas, Self::Gradient2];

    pub fn name(self) -> &'static str {
        ["corepool", "fixed", "spawn_blocking", "semaphore", "rayon", "vegas", "gradient2"][self as usize]
    }

    pub fn needs_size(self) -> bool {
        matches!(self, Self::Fixed | Self::Semaphore)
    }
}

/// How a program hands its jobs to corepool.
#[derive(Clone, Copy, PartialEq)]
pub enum Routing {
    /// Each kind has its own closure and line.
    Direct,
    /// Each kind has its own pool, or its own limiter.
    PoolEach,
    /// Every job is boxed, and goes through one function.
    Boxed,
    /// Every job has a name of its own.
    Named,
}

pub enum Executor {
    Corepool(Pool, Routing),
    SpawnBlocking,
    Semaphore(Arc<Semaphore>),
    Rayon,
    Limited(BoxCloneSyncService<Work, bool, BoxError>),
}

impl Executor {
    /// `size` is the adaptive pool's ceiling, or the size of a contestant that needs one.
    pub fn new(contestant: Contestant, size: Option<usize>, routing: Routing) -> Self {
        let pool = |builder: corepool::Builder| Self::Corepool(builder.build().expect("valid settings"), routing);
        match (contestant, size) {
            (Contestant::Corepool, None) => pool(Pool::builder("bench")),
            (Contestant::Corepool, Some(size)) => pool(Pool::builder("bench").max(size).adaptive()),
            (Contestant::Fixed, _) => pool(Pool::builder("bench").max(size.expect("a size"))),
            (Contestant::SpawnBlocking, _) => Self::SpawnBlocking,
            (Contestant::Semaphore, _) => Self::Semaphore(Arc::new(Semaphore::new(size.expect("a size")))),
            (Contestant::Rayon, _) => Self::Rayon,
            (Contestant::Vegas, _) => Self::limited(Vegas::default()),
            (Contestant::Gradient2, _) => Self::limited(Gradient2::default()),
        }
    }

    /// A request over the limit is refused at once. If it queued, an overload would make every answer late.
    fn limited(algorithm: impl Algorithm + Send + 'static) -> Self {
        let service = service_fn(|work: Work| spawn_blocking(move || work.run()));
        Self::Limited(BoxCloneSyncService::new(LoadShed::new(ConcurrencyLimit::new(service, algorithm))))
    }

    pub fn pool(&self) -> Option<&Pool> {
        if let Self::Corepool(pool, _) = self { Some(pool) } else { None }
    }

    /// Returns whether the work succeeded before the timeout fired.
    pub async fn call(&self, work: Work, is_second_kind: bool, limit: Duration) -> bool {
        match self {
            Self::Corepool(pool, routing) => {
                matches!(submit(pool, *routing, work, is_second_kind).or_timeout(limit).await, Ok(true))
            }
            Self::SpawnBlocking => within(limit, spawn_blocking(move || work.run())).await,
            Self::Semaphore(permits) => {
                let call = async {
                    let permit = permits.clone().acquire_owned().await;
                    let job = move || {
                        let _permit = permit;
                        work.run()
                    };
                    spawn_blocking(job).await
                };
                within(limit, call).await
            }
            Self::Rayon => {
                let (sender, receiver) = oneshot::channel();
                rayon::spawn(move || _ = sender.send(work.run()));
                within(limit, receiver).await
            }
            Self::Limited(service) => within(limit, service.clone().oneshot(work)).await,
        }
    }
}

async fn within<E>(limit: Duration, call: impl Future<Output = Result<bool, E>>) -> bool {
    matches!(timeout(limit, call).await, Ok(Ok(true)))
}

fn submit(pool: &Pool, routing: Routing, work: Work, is_second_kind: bool) -> Task<bool> {
    let wrapper = |job: Box<dyn FnOnce() -> bool + Send>| pool.supply_async(job);
    let name = || format!("request {}", fastrand::u64(..));
    // Arms that look alike differ in their closure and line, which is what makes a kind.
    match (routing, is_second_kind) {
        (Routing::Boxed, _) => wrapper(Box::new(move || work.run())),
        (Routing::Named, false) => pool.job().name(name()).supply_async(move || work.run()),
        (Routing::Named, true) => pool.job().name(name()).supply_async(move || work.run()),
        (_, false) => pool.supply_async(move || work.run()),
        (_, true) => pool.supply_async(move || work.run()),
    }
}
