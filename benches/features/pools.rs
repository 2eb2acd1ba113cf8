//! Registries of many pools. Each pool has run one job, so it has a call site and histograms to report.

use std::hint::black_box;
use std::time::{Duration, Instant};

use corepool::observe::{Metrics, alarms::Alarms};
use corepool::{Pool, Registry};

use crate::{HOUR, Table, median};

async fn registry_of(pools: u64) -> Registry {
    let registry = Registry::new();
    for number in 0..pools {
        let builder = Pool::builder(format!("pool-{number}")).core(0).keep_alive(Duration::from_nanos(1));
        let pool = builder.build().expect("valid settings");
        pool.supply_async(|| ()).await.expect("room");
        registry.insert(pool).expect("a new name");
    }
    registry
}

async fn once(work: impl Future) -> f64 {
    let start = Instant::now();
    black_box(work.await);
    start.elapsed().as_secs_f64()
}

pub async fn run() {
    let mut table = Table::new("microseconds per pool, of", [10, 1_000, 10_000]);
    let mut row = async |name, time: &dyn Fn(Registry) -> futures::future::LocalBoxFuture<'static, f64>| {
        table.row(name, async |pools| time(registry_of(pools).await).await * 1e6 / pools as f64).await;
    };
    row("registry: find each", &|registry| Box::pin(find_each(registry))).await;
    row("registry: shut down", &|registry| Box::pin(async move { once(registry.shutdown_gracefully(HOUR)).await }))
        .await;
    row("scrape, the first", &|registry| Box::pin(once(async move { Metrics::new(&registry).to_string() }))).await;
    row("scrape", &|registry| Box::pin(scrape(registry))).await;
    row("alarm check", &|registry| Box::pin(check(registry))).await;
}

async fn find_each(registry: Registry) -> f64 {
    let pools = registry.pools();
    median(async || assert!(pools.iter().all(|pool| registry.pool(pool.name()).is_ok()))).await
}

async fn scrape(registry: Registry) -> f64 {
    let metrics = Metrics::new(&registry);
    black_box(metrics.to_string());
    median(async || drop(black_box(metrics.to_string()))).await
}

async fn check(registry: Registry) -> f64 {
    let alarms = Alarms::builder(&registry).check_every(HOUR).start().expect("a thread");
    let time = median(async || alarms.check()).await;
    alarms.stop();
    time
}
