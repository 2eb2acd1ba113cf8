//! What the jobs do.

use std::hint::{black_box, spin_loop};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use argon2::{Argon2, Params};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::jobs::{self, Job, Source};

/// The variable that names a trial's temporary directory.
pub const SCRATCH: &str = "COREPOOL_BENCH_SCRATCH";
/// The modelled database serves this many callers at full speed.
const DATABASE_CALLERS: usize = 8;
const SQLITE_ROWS: usize = 20_000;

static STEPS_PER_MICRO: LazyLock<f64> = LazyLock::new(jobs::calibrate);
static SQLITE_FILE: LazyLock<PathBuf> = LazyLock::new(|| create_table().expect("a database"));
static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..2_000).map(|n| (0..2 + n % 9).map(|_| random.lowercase()).collect()).collect();
    let word = || words[(random.f64().powi(3) * words.len() as f64) as usize].bytes().chain([b' ']);
    iter::repeat_with(word).flatten().take(1 << 20).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Hashes a password with Argon2id, in this many KiB.
    Argon2(u32),
    /// Deflates this many bytes of text.
    Compress(usize),
    /// Updates this many rows in one transaction.
    Sqlite(usize),
    /// A query of this length, to a database that finishes fewer when it has too many callers.
    Database(Duration),
    /// A call of this length, to a service with no limit.
    Remote(Duration),
    /// Arithmetic that keeps a core busy for this long.
    Compute(Duration),
    /// Sleeps until this many jobs have started.
    Barrier(usize),
    /// Spins until this many jobs have started.
    Spin(usize),
}

impl Work {
    pub fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Argon2(kib) => Self::Argon2(((f64::from(kib) * factor) as u32).max(Params::MIN_M_COST)),
            Self::Compress(bytes) => Self::Compress((bytes as f64 * factor) as usize),
            Self::Sqlite(rows) => Self::Sqlite(((rows as f64 * factor) as usize).clamp(1, SQLITE_ROWS)),
            Self::Database(time) => Self::Database(time.mul_f64(factor)),
            Self::Remote(time) => Self::Remote(time.mul_f64(factor)),
            Self::Compute(time) => Self::Compute(time.mul_f64(factor)),
            Self::Barrier(_) | Self::Spin(_) => self,
        }
    }

    /// Does the setting up that would otherwise fall to the first job.
    pub fn prepare(self) {
        match self {
            Self::Compress(_) => _ = LazyLock::force(&TEXT),
            Self::Sqlite(_) => _ = LazyLock::force(&SQLITE_FILE),
            Self::Compute(_) => _ = LazyLock::force(&STEPS_PER_MICRO),
            _ => {}
        }
    }

    /// Returns whether it succeeded.
    pub fn run(self) -> bool {
        static CALLERS: AtomicUsize = AtomicUsize::new(0);
        static BARRIER: OnceLock<Barrier> = OnceLock::new();
        match self {
            Self::Argon2(kib) => {
                let params = Params::new(kib, Params::DEFAULT_T_COST, Params::DEFAULT_P_COST, None);
                let hasher = Argon2::from(params.expect("valid costs"));
                return hasher.hash_password_into(b"password", b"sixteen of salt.", black_box(&mut [0; 32])).is_ok();
            }
            Self::Compress(bytes) => {
                for start in (0..bytes).step_by(TEXT.len()) {
                    black_box(miniz_oxide::deflate::compress_to_vec(&TEXT[..TEXT.len().min(bytes - start)], 6));
                }
            }
            Self::Sqlite(rows) => return update(rows).is_ok(),
            Self::Database(time) => {
                // With four times too many callers, it finishes half as many queries.
                let crowding = (CALLERS.fetch_add(1, Relaxed) + 1) as f64 / DATABASE_CALLERS as f64;
                thread::sleep(time.mul_f64(crowding.max(1.0).powf(1.5)));
                CALLERS.fetch_sub(1, Relaxed);
            }
            Self::Remote(time) => thread::sleep(time),
            Self::Compute(time) => {
                let mut source = Source::new(Job::Compute { micros: 100 }, *STEPS_PER_MICRO, 0);
                (0..time.as_micros().div_ceil(100)).for_each(|_| _ = source.next().run());
            }
            Self::Barrier(jobs) => _ = BARRIER.get_or_init(|| Barrier::new(jobs)).wait(),
            Self::Spin(jobs) => {
                CALLERS.fetch_add(1, Relaxed);
                while CALLERS.load(Relaxed) < jobs {
                    spin_loop();
                }
            }
        }
        true
    }

    /// Measures the jobs a second that plain threads finish, with no pool and with the right number of threads.
    pub fn capacity(self) -> f64 {
        let threads = match self {
            Self::Sqlite(_) => 1,
            Self::Database(_) => DATABASE_CALLERS,
            _ => super::cores(),
        };
        let rate = || {
            let (start, mut jobs) = (Instant::now(), 0.0);
            while start.elapsed() < Duration::from_millis(250) {
                assert!(self.run(), "{self:?} failed");
                jobs += 1.0;
            }
            jobs / start.elapsed().as_secs_f64()
        };
        // The first run is left out, since a new thread is slow until its allocator has the memory that it needs.
        let settled = || crate::report::median([(); 4].map(|()| rate()).into_iter().skip(1)).expect("some runs");
        thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(settled)).collect();
            threads.into_iter().map(|thread| thread.join().expect("no panic")).sum()
        })
    }
}

fn create_table() -> rusqlite::Result<PathBuf> {
    let file = PathBuf::from(env::var_os(SCRATCH).expect("a directory")).join("accounts.db");
    Connection::open(&file)?.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER);
         CREATE INDEX by_balance ON accounts (balance);
         WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids LIMIT {SQLITE_ROWS})
         INSERT INTO accounts SELECT id, id FROM ids;"
    ))?;
    Ok(file)
}

fn update(rows: usize) -> Result<usize, ()> {
    thread_local!(static CONNECTION: rusqlite::Result<Connection> = connect());
    let first = fastrand::usize(..=SQLITE_ROWS - rows) as i64;
    let sql = "UPDATE accounts SET balance = balance + 1 WHERE id >= ?1 AND id < ?2";
    CONNECTION
        .with(|connection| connection.as_ref().map_err(drop)?.execute(sql, [first, first + rows as i64]).map_err(drop))
}

fn connect() -> rusqlite::Result<Connection> {
    let connection = Connection::open(&*SQLITE_FILE)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    // The contest is for the write lock. Waiting for the disk would measure the disk.
    connection.pragma_update(None, "synchronous", "OFF")?;
    Ok(connection)
}
