//! The cost of each way to use a pool, on small and large inputs. The jobs are empty.
//!
//! A cost that grows with the input is a fault. `cargo bench --bench features -- TEXT` runs the rows
//! whose name contains `TEXT`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use corepool::*;
use futures::StreamExt;
use futures::future::BoxFuture;

const SIZES: [u64; 3] = [10, 10_000, 1_000_000];
const HOUR: Duration = Duration::from_secs(3600);

type Feature = fn(Pool, u64) -> BoxFuture<'static, ()>;

fn roomy() -> Builder {
    Pool::builder("bench").max(8).queue(Queue::unbounded().eager())
}

fn tight() -> Builder {
    roomy().queue(Queue::bounded(64).eager())
}

async fn finish<S: Stage>(stages: impl Iterator<Item = S>) {
    all_of(stages.collect::<Vec<_>>()).await.map(drop).expect("every job succeeds");
}

macro_rules! features {
    ($($name:literal on $builder:expr => |$pool:ident, $n:ident| $body:expr,)*) => {
        [$(($name, (|| $builder) as fn() -> Builder, (|$pool, $n| Box::pin(async move { $body })) as Feature)),*]
    };
}

#[tokio::main]
async fn main() {
    let features = features! {
        "supply_async, all_of" on roomy() => |pool, n| finish((0..n).map(|i| pool.supply_async(move || i))).await,
        "or_timeout on each" on roomy() => |pool, n| {
            finish((0..n).map(|i| pool.supply_async(move || i).or_timeout(HOUR))).await
        },
        "named" on roomy() => |pool, n| finish((0..n).map(|i| pool.job().name("job").supply_async(move || i))).await,
        "16 keys" on roomy() => |pool, n| finish((0..n).map(|i| pool.job().key(i % 16).supply_async(move || i))).await,
        "distinct priorities" on roomy().queue(Queue::unbounded().eager().by_priority()) => |pool, n| {
            finish((0..n).map(|i| pool.job().priority((i * 7919 % n) as i32).supply_async(move || i))).await
        },
        "execute" on roomy() => |pool, n| {
            (0..n).for_each(|_| pool.execute(|| {}).expect("room"));
            pool.run_async(|| {}).await.expect("room");
        },
        "submit, queue of 64" on tight() => |pool, n| {
            for i in 0..n {
                pool.submit(move || i).await.expect("an open pool");
            }
        },
        "cancel" on roomy() => |pool, n| {
            let tasks: Vec<_> = (0..n).map(|i| pool.supply_async(move || i)).collect();
            tasks.iter().rev().for_each(|task| _ = task.cancel());
        },
        "as_completed" on roomy() => |pool, n| {
            assert_eq!(as_completed((0..n).map(|i| pool.supply_async(move || i))).count().await as u64, n)
        },
        "map" on roomy() => |pool, n| assert_eq!(pool.map(0..n, |i| i).count().await as u64, n),
        "map, queue of 64" on tight() => |pool, n| assert_eq!(pool.map(0..n, |i| i).count().await as u64, n),
        "map_blocking" on roomy() => |pool, n| {
            assert_eq!(tokio::task::block_in_place(|| pool.map_blocking(0..n, |i| i).count()) as u64, n)
        },
        "then_apply on each" on roomy() => |pool, n| {
            finish((0..n).map(|i| pool.supply_async(move || i).then_apply(|i| i + 1))).await
        },
        "then_apply, one chain" on roomy() => |pool, n| {
            assert_eq!((0..n).fold(pool.supply_async(|| 0), |task, _| task.then_apply(|i| i + 1)).await, Ok(n))
        },
        "then_apply_async, one chain" on roomy() => |pool, n| {
            let chain = (0..n).fold(pool.supply_async(|| 0), |task, _| task.then_apply_async(&pool, |i| i + 1));
            assert_eq!(chain.await, Ok(n))
        },
        "clones of a shared result" on roomy() => |pool, n| {
            let shared = pool.supply_async(|| 1).share();
            finish((0..n).map(|_| shared.clone())).await
        },
        "schedule, no delay" on roomy() => |pool, n| finish((0..n).map(|i| pool.schedule(Duration::ZERO, move || i))).await,
        "dyn ExecutorService" on roomy() => |pool, n| {
            let executor: Arc<dyn ExecutorService> = Arc::new(pool);
            finish((0..n).map(|i| executor.supply_async(move || i))).await
        },
    };
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    println!("{:<30}{:>12}{:>12}{:>12}", "nanoseconds per item, of", SIZES[0], SIZES[1], SIZES[2]);
    for (name, builder, feature) in features.into_iter().filter(|(name, ..)| name.contains(&filter)) {
        print!("{name:<30}");
        for size in SIZES {
            let pool = builder().build().expect("valid settings");
            print!("{:>12.0}", tokio::spawn(time(pool, feature, size)).await.expect("no panic"));
        }
        println!();
    }
}

/// The median of as many runs as fit in a moment.
async fn time(pool: Pool, feature: Feature, size: u64) -> f64 {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || start.elapsed() < Duration::from_millis(200) {
        let began = Instant::now();
        feature(pool.clone(), size).await;
        times.push(began.elapsed());
    }
    pool.shutdown_gracefully(HOUR).await;
    times.sort_unstable();
    times[times.len() / 2].as_nanos() as f64 / size as f64
}
