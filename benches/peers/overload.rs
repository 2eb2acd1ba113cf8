//! How much of its capacity a pool answers in time when more arrives than it can do.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use corepool::Pool;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::{launch, report};

const THREADS: usize = 8;
const TIMEOUT: Duration = Duration::from_millis(50);
const WARM_UP: Duration = Duration::from_millis(400);
const LENGTH: Duration = Duration::from_millis(1_200);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Server {
    Corepool,
    SpawnBlocking,
    WithSemaphore,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Mix {
    Even,
    /// A cheap and an expensive kind, from two lines of code.
    TwoKinds,
    /// Any size, from one line of code.
    Spread,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trial {
    server: Server,
    mix: Mix,
    load: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    /// Work answered in time, as a share of the capacity, or of the load if that is less.
    useful: f64,
    /// The share of the cheapest jobs that was answered in time.
    cheap: f64,
}

#[derive(Default)]
struct Tally {
    offered_micros: AtomicU64,
    useful_micros: AtomicU64,
    cheap: AtomicU64,
    cheap_in_time: AtomicU64,
}

impl Mix {
    fn name(self) -> &'static str {
        ["5 ms", "1 ms, 1 in 5 is 21 ms", "1 to 9 ms"][self as usize]
    }

    /// Every mix averages 5 ms.
    fn millis(self, random: &mut fastrand::Rng) -> u64 {
        match self {
            Self::Even => 5,
            Self::TwoKinds if random.u8(..5) == 0 => 21,
            Self::TwoKinds => 1,
            Self::Spread => random.u64(1..=9),
        }
    }
}

impl Trial {
    /// Returns whether the answer came in time.
    async fn request(self, pool: Pool, permits: Arc<Semaphore>, size: Duration) -> bool {
        let start = Instant::now();
        let is_answered = match (self.server, self.mix) {
            (Server::Corepool, Mix::TwoKinds) if size.as_millis() == 1 => {
                pool.supply_async(move || sleep(size)).or_timeout(TIMEOUT).await.is_ok()
            }
            (Server::Corepool, _) => pool.supply_async(move || sleep(size)).or_timeout(TIMEOUT).await.is_ok(),
            (Server::SpawnBlocking, _) => timeout(TIMEOUT, spawn_blocking(move || sleep(size))).await.is_ok(),
            (Server::WithSemaphore, _) => {
                let call = async {
                    let permit = permits.acquire_owned().await;
                    let job = move || {
                        sleep(size);
                        drop(permit);
                    };
                    spawn_blocking(job).await
                };
                timeout(TIMEOUT, call).await.is_ok()
            }
        };
        is_answered && start.elapsed() <= TIMEOUT
    }

    /// Requests arrive at random, whatever became of the earlier ones.
    pub fn run(self) -> Reading {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.max_blocking_threads(THREADS).enable_all().build().expect("a runtime");
        let pool = Pool::builder("bench").max(THREADS).build().expect("valid settings");
        let (permits, tally) = (Arc::new(Semaphore::new(THREADS)), Arc::new(Tally::default()));
        let mean_gap = Duration::from_millis(5).div_f64(THREADS as f64 * self.load);
        let (start, mut next, mut random) = (Instant::now(), Duration::ZERO, fastrand::Rng::with_seed(1));
        // The load goes on after the window, so that its last requests get no easy ride.
        while next < WARM_UP + LENGTH + 2 * TIMEOUT {
            sleep(next.saturating_sub(start.elapsed()));
            let size = Duration::from_millis(self.mix.millis(&mut random));
            let request = self.request(pool.clone(), permits.clone(), size);
            let tally = (WARM_UP..WARM_UP + LENGTH).contains(&next).then(|| tally.clone());
            runtime.spawn(async move {
                let in_time = u64::from(request.await);
                let Some(tally) = tally else { return };
                let (micros, is_cheap) = (size.as_micros() as u64, u64::from(size.as_millis() == 1));
                tally.offered_micros.fetch_add(micros, Ordering::Relaxed);
                tally.useful_micros.fetch_add(in_time * micros, Ordering::Relaxed);
                tally.cheap.fetch_add(is_cheap, Ordering::Relaxed);
                tally.cheap_in_time.fetch_add(in_time * is_cheap, Ordering::Relaxed);
            });
            next += mean_gap.mul_f64(-(1.0 - random.f64()).ln());
        }
        runtime.shutdown_background();
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed) as f64;
        let possible = read(&tally.offered_micros).min(LENGTH.as_micros() as f64 * THREADS as f64);
        Reading {
            useful: read(&tally.useful_micros) / possible,
            cheap: read(&tally.cheap_in_time) / read(&tally.cheap).max(1.0),
        }
    }
}

pub fn print_table(rounds: usize) {
    const SERVERS: [Server; 3] = [Server::Corepool, Server::SpawnBlocking, Server::WithSemaphore];
    println!(
        "\nOverload: {THREADS} threads, a timeout of {TIMEOUT:?}. Work answered in time, as a share of the capacity"
    );
    println!("(of the load, below it). In brackets, the share of the 1 ms jobs.\n");
    println!("{:<24}{:>6}{:>16}{:>16}{:>16}", "jobs", "load", "corepool", "spawn_blocking", "with semaphore");
    for mix in [Mix::Even, Mix::TwoKinds, Mix::Spread] {
        for load in [0.7, 2.0, 4.0, 10.0] {
            let measure =
                |server| launch::output_of(launch::this_program("--overload-trial", &Trial { server, mix, load }));
            let runs: Vec<[Reading; 3]> = (0..rounds).map(|_| SERVERS.map(measure)).collect();
            print!("{:<24}{load:>5}×", mix.name());
            for server in 0..SERVERS.len() {
                let percent = |field: fn(&Reading) -> f64| {
                    100.0 * report::median(runs.iter().map(|run| field(&run[server]))).expect("some rounds")
                };
                let cheap =
                    matches!(mix, Mix::TwoKinds).then(|| format!(" ({:.0}%)", percent(|reading| reading.cheap)));
                print!("{:>16}", format!("{:.0}%{}", percent(|reading| reading.useful), cheap.unwrap_or_default()));
            }
            println!();
        }
    }
}
