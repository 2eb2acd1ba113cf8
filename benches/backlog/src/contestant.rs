//! corepool's side of the benchmark, with its defaults.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use corepool::Pool;
use corepool::backlog::{Backlog, RedisStore, SqliteStore, Store};
use tokio::sync::Notify;

use crate::workload::{Sms, WORKERS, Workload};

static RUNS: AtomicUsize = AtomicUsize::new(0);
static ALL_RAN: Notify = Notify::const_new();

#[tokio::main]
pub async fn time(store: &str, location: &str, workload: Workload) -> Duration {
    let store: Arc<dyn Store> = match store {
        "sqlite" => Arc::new(SqliteStore::open(location).await.unwrap()),
        _ => Arc::new(RedisStore::open(location, "sms").await.unwrap()),
    };
    let is_drain = workload.name.starts_with("drain");
    if is_drain {
        store_one_at_a_time(&store, workload).await;
    }
    let builder = Backlog::builder("sms", store);
    let send = move |sms: Sms, _| {
        std::hint::black_box(sms);
        std::thread::sleep(workload.work);
        if RUNS.fetch_add(1, Relaxed) + 1 == workload.jobs {
            ALL_RAN.notify_one();
        }
        Ok::<_, Infallible>(())
    };
    let pool = Pool::builder("sms").core(WORKERS).max(WORKERS).build().unwrap();
    let backlog = if workload.is_end_to_end { builder.start(&pool, send) } else { builder.producer() }.unwrap();

    let producer = backlog.clone();
    let enqueue = move |mut jobs: Vec<Sms>| {
        let producer = producer.clone();
        async move {
            match jobs.len() {
                1 => _ = producer.enqueue(jobs.remove(0)).await.unwrap(),
                _ => _ = producer.enqueue_all(jobs).await.unwrap(),
            }
        }
    };
    let finish = async {
        if workload.is_end_to_end {
            ALL_RAN.notified().await;
            backlog.shutdown().await.unwrap();
        }
    };
    let time = if is_drain {
        let start = Instant::now();
        finish.await;
        start.elapsed()
    } else {
        workload.time(enqueue, finish).await
    };

    let status = backlog.status().await.unwrap();
    let ran = if workload.is_end_to_end { workload.jobs } else { 0 };
    assert_eq!((RUNS.load(Relaxed), status.depth as usize, status.dead), (ran, workload.jobs - ran, 0));
    time
}

/// Each caller has a backlog of its own, so that no two jobs share a call to the store.
async fn store_one_at_a_time(store: &Arc<dyn Store>, workload: Workload) {
    let callers = (0..workload.producers).map(|_| {
        let producer = Backlog::builder("sms", Arc::clone(store)).producer().unwrap();
        let enqueue = move |jobs: Vec<Sms>| {
            let producer = producer.clone();
            async move { drop(producer.enqueue_all(jobs).await.unwrap()) }
        };
        Workload { jobs: workload.jobs / workload.producers, producers: 1, ..workload }.time(enqueue, async {})
    });
    tokio::task::JoinSet::from_iter(callers).join_all().await;
}
