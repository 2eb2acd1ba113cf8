//! Small rows from a blocking job to a task: `supply_stream` against a tokio channel from `spawn_blocking`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use corepool::Pool;
use futures::StreamExt;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

const ROUNDS: usize = 7;
const ROWS: usize = 200_000;
const SLOW_ROWS: usize = 100;

/// Passes `rows` rows from `make` to `consume`, through the pool or else through tokio.
async fn pass<T: Send + 'static>(
    pool: Option<Pool>,
    capacity: usize,
    rows: usize,
    make: impl Fn(usize) -> T + Send + 'static,
    mut consume: impl FnMut(T),
) {
    let mut seen = 0;
    if let Some(pool) = pool {
        let mut stream =
            pool.supply_stream(capacity, move |out| Ok((0..rows).try_for_each(|id| out.send_blocking(make(id)))?));
        while let Some(row) = stream.next().await {
            consume(row.unwrap());
            seen += 1;
        }
    } else {
        let (sender, mut receiver) = mpsc::channel(capacity);
        tokio::task::spawn_blocking(move || (0..rows).for_each(|id| sender.blocking_send(make(id)).unwrap()));
        while let Some(row) = receiver.recv().await {
            consume(row);
            seen += 1;
        }
    }
    assert_eq!(seen, rows);
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The medians for the pool and for tokio, which take turns.
fn compare<F: Future<Output = f64> + Send + 'static>(round: impl Fn(Option<Pool>) -> F) -> (f64, f64) {
    let (runtime, pool) = (Runtime::new().unwrap(), Pool::builder("streams").build().unwrap());
    let measure = |pool| runtime.block_on(runtime.spawn(round(pool))).unwrap();
    let (ours, tokios) = (0..ROUNDS).map(|_| (measure(Some(pool.clone())), measure(None))).unzip();
    (median(ours), median(tokios))
}

fn throughput<T: Send + 'static>(row: &str, make: impl Fn(usize) -> T + Copy + Send + 'static) {
    for capacity in [16, 64, 1024] {
        let (ours, tokios) = compare(|pool| async move {
            let start = Instant::now();
            pass(pool, capacity, ROWS, make, |row| drop(black_box(row))).await;
            ROWS as f64 / start.elapsed().as_secs_f64() / 1e6
        });
        println!("| {row}, capacity {capacity} | {ours:.2} M/s | {tokios:.2} M/s | {:.1} |", ours / tokios);
    }
}

pub fn run() {
    println!("| Rows | corepool | tokio | Ratio |\n|---|---|---|---|");
    throughput("Three numbers", |id| [id; 3]);
    throughput("A line of text", |id| format!("{id},ann@example.com\n"));
    let (ours, tokios) = compare(|pool| async move {
        let slow = |_| (std::thread::sleep(Duration::from_millis(1)), Instant::now()).1;
        let mut delays = Vec::new();
        pass(pool, 64, SLOW_ROWS, slow, |sent| delays.push(sent.elapsed().as_secs_f64() * 1e6)).await;
        median(delays)
    });
    println!("| The delay of one row a millisecond | {ours:.0} µs | {tokios:.0} µs | {:.1} |", ours / tokios);
}
