//! A quiet tenant beside one that offers ten times the capacity.
//!
//! Both send on a schedule, whatever the answers. Every contestant has the same workers and the same bound on its queue.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use corepool::{JobBuilder, Pool, Queue};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::sync::Semaphore;

const WORKERS: usize = 4;
const QUEUE: usize = 1024;
const JOB: Duration = Duration::from_millis(5);
const WARM_UP: Duration = Duration::from_millis(500);
/// It is no multiple of a job's length, so that the quiet jobs meet the others at every phase.
const QUIET_GAP: Duration = Duration::from_micros(11_300);
const QUIET_JOBS: u32 = 400;

/// Runs one job for a tenant, and says whether it was served.
type Contestant = Arc<dyn Fn(&'static str) -> BoxFuture<'static, bool> + Send + Sync>;

fn on_pool(is_adaptive: bool) -> Contestant {
    let builder = Pool::builder("tenants").max(WORKERS).queue(Queue::bounded(QUEUE).eager());
    let pool = if is_adaptive { builder.adaptive() } else { builder }.build().unwrap();
    Arc::new(move |tenant| {
        pool.job().tenant(tenant).run_async(|| thread::sleep(JOB)).cancel_on_drop().map(|result| result.is_ok()).boxed()
    })
}

fn with_semaphore() -> Contestant {
    let [places, workers] = [WORKERS + QUEUE, WORKERS].map(|permits| Arc::new(Semaphore::new(permits)));
    Arc::new(move |_| {
        let (place, workers) = (places.clone().try_acquire_owned(), workers.clone());
        let job = async move {
            let permits = (place.ok()?, workers.acquire_owned().await.ok()?);
            tokio::task::spawn_blocking(move || (thread::sleep(JOB), drop(permits))).await.ok()
        };
        job.map(|served| served.is_some()).boxed()
    })
}

async fn flood(contestant: Contestant) {
    let mut ticks = tokio::time::interval(JOB / (10 * WORKERS as u32));
    loop {
        ticks.tick().await;
        tokio::spawn(contestant("noisy"));
    }
}

/// The quiet tenant's p99 among the jobs that were served, and how many were not.
fn measure(contestant: Contestant, has_neighbour: bool) -> (Duration, usize) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        if has_neighbour {
            tokio::spawn(flood(contestant.clone()));
        }
        tokio::time::sleep(WARM_UP).await;
        let (mut ticks, mut jobs) = (tokio::time::interval(QUIET_GAP), Vec::new());
        for _ in 0..QUIET_JOBS {
            ticks.tick().await;
            let sent = Instant::now();
            jobs.push(tokio::spawn(contestant("quiet").map(move |is_served| is_served.then(|| sent.elapsed()))));
        }
        let mut times = Vec::from_iter(join_all(jobs).await.into_iter().filter_map(Result::unwrap));
        times.sort();
        (times.get(times.len() * 99 / 100).copied().unwrap_or(Duration::MAX), QUIET_JOBS as usize - times.len())
    })
}

/// The time to queue and then run one empty job, when a million are queued and `tenants` share them.
fn cost_among(tenants: u32) -> Duration {
    const JOBS: u32 = 1_000_000;
    let pool = Pool::builder("crowd").max(1).queue(Queue::unbounded()).build().unwrap();
    let (open, gate) = mpsc::channel::<()>();
    pool.execute(move || _ = gate.recv()).unwrap();
    let start = Instant::now();
    for job in 0..JOBS {
        job.checked_rem(tenants).into_iter().fold(pool.job(), JobBuilder::tenant).execute(|| ()).unwrap();
    }
    drop(open);
    pool.shutdown();
    assert!(pool.await_termination_blocking(Duration::from_secs(60)));
    start.elapsed() / JOBS
}

pub fn run() {
    println!("A quiet tenant's jobs of {JOB:?} on {WORKERS} workers, beside ten times the capacity\n");
    println!("| Contestant | p99 alone | p99 beside it | Rejected, of {QUIET_JOBS} |\n|---|---|---|---|");
    let row = |name: &str, new: fn() -> Contestant| {
        let ((alone, _), (beside, rejected)) = (measure(new(), false), measure(new(), true));
        println!("| {name} | {alone:.1?} | {beside:.1?} | {rejected} |");
    };
    row("corepool, fixed", || on_pool(false));
    row("corepool, adaptive", || on_pool(true));
    row("`spawn_blocking` with a semaphore", with_semaphore);
    println!("\n| Tenants that share a million queued jobs | Time for each job |\n|---|---|");
    for tenants in [0, 1, 1_000, 1_000_000] {
        println!("| {tenants} | {:.2?} |", cost_among(tenants));
    }
}
