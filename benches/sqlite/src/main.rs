//! Point queries on SQLite from async handlers: a resource for each worker beside the usual ways.
//!
//! ```sh
//! cargo run --release --manifest-path benches/sqlite/Cargo.toml
//! ```
//!
//! Each handler is a tokio task that makes one query after another. All contestants run the same cached statement
//! on the same file, take turns round by round, and are tried at each size. The best size's median counts.

mod contestant;

use std::path::Path;
use std::time::{Duration, Instant};

use contestant::{Contestant, NAMES};
use rusqlite::Connection;

const ROWS: i64 = 100_000;
const HANDLERS: [i64; 2] = [1, 64];
const CONNECTIONS: [usize; 5] = [1, 2, 4, 8, 32];
const ROUNDS: usize = 5;
const WARM_UP: Duration = Duration::from_millis(30);
const ROUND: Duration = Duration::from_millis(150);

#[tokio::main]
async fn main() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("bench.db");
    fill(&file);
    println!("One thread with no pool makes {:.0} queries a second.\n", direct_rate(&file));
    println!("| Handlers | Contestant | Queries a second | Slowest and fastest round | Connections | Ours is |");
    println!("|---|---|---|---|---|---|");
    for handlers in HANDLERS {
        compare(&file, handlers).await;
    }
}

fn fill(file: &Path) {
    let sql = format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
         WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids LIMIT {ROWS})
         INSERT INTO users SELECT id, id FROM ids"
    );
    Connection::open(file).unwrap().execute_batch(&sql).unwrap();
}

/// Ids that jump about the table, from a start that depends on `seed`.
fn ids(seed: i64) -> impl Iterator<Item = i64> {
    (seed * 1_543..).map(|n| n * 7_919 % ROWS)
}

fn direct_rate(file: &Path) -> f64 {
    let (db, start) = (Connection::open(file).unwrap(), Instant::now());
    ids(0).take(ROWS as usize).for_each(|id| drop(contestant::name_of(&db, id).unwrap()));
    ROWS as f64 / start.elapsed().as_secs_f64()
}

async fn compare(file: &Path, handlers: i64) {
    let mut entries = Vec::new();
    for name in NAMES {
        for connections in CONNECTIONS.into_iter().filter(|size| *size == 1 || handlers > 1) {
            entries.push((name, connections, Vec::new()));
        }
    }
    for _ in 0..ROUNDS {
        for (name, connections, rates) in &mut entries {
            let contestant = Contestant::new(name, file, *connections).await;
            rate(&contestant, handlers, WARM_UP).await;
            rates.push(rate(&contestant, handlers, ROUND).await);
        }
    }
    entries.iter_mut().for_each(|(_, _, rates)| rates.sort_by(f64::total_cmp));
    entries.sort_by(|a, b| b.2[ROUNDS / 2].total_cmp(&a.2[ROUNDS / 2]));
    let best = NAMES.map(|name| entries.iter().find(|entry| entry.0 == name).unwrap());
    for (name, connections, rates) in best {
        let (median, slowest, fastest) = (rates[ROUNDS / 2], rates[0], rates[ROUNDS - 1]);
        let ratio = best[0].2[ROUNDS / 2] / median;
        println!("| {handlers} | {name} | {median:.0} | {slowest:.0}, {fastest:.0} | {connections} | {ratio:.2}x |");
    }
}

async fn rate(contestant: &Contestant, handlers: i64, time: Duration) -> f64 {
    let (start, mut tasks) = (Instant::now(), tokio::task::JoinSet::new());
    for handler in 0..handlers {
        let contestant = contestant.clone();
        tasks.spawn(async move {
            let mut queries = 0;
            for id in ids(handler).take_while(|_| start.elapsed() < time) {
                assert_eq!(contestant.name_of(handler as usize, id).await.parse(), Ok(id));
                queries += 1;
            }
            queries
        });
    }
    tasks.join_all().await.into_iter().sum::<u64>() as f64 / start.elapsed().as_secs_f64()
}
