//! A resource for each worker, on real SQLite.

#[path = "../support/mod.rs"]
mod support;

mod callers;
mod closing;
mod faults;
mod nesting;

use std::path::PathBuf;

use corepool::{Error, Pool, Resource, ResourceBuilder, Task};
use rusqlite::Connection;
use tempfile::TempDir;

type Database = Resource<Connection>;

/// A database with one table, `items`.
struct File(TempDir);

impl File {
    fn new() -> Self {
        let file = Self(tempfile::tempdir().unwrap());
        let schema = "PRAGMA journal_mode = WAL; CREATE TABLE items (id INTEGER PRIMARY KEY)";
        Connection::open(file.path()).unwrap().execute_batch(schema).unwrap();
        file
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("test.db")
    }

    fn builder(&self, pool: &Pool) -> ResourceBuilder<Connection> {
        let path = self.path();
        pool.resource(move || Connection::open(&path), |db| db.is_autocommit())
    }

    fn on(&self, pool: &Pool) -> Database {
        self.builder(pool).build().unwrap()
    }
}

fn pool_of(workers: usize) -> Pool {
    Pool::builder("database").core(workers).max(workers).build().unwrap()
}

fn query<T: 'static, R: Send + 'static>(
    resource: &Resource<T>,
    work: impl FnOnce(&mut T) -> rusqlite::Result<R> + Send + 'static,
) -> Task<R> {
    let handle = resource.clone();
    resource.pool().try_supply_async(move || handle.with(work))
}

fn run(database: &Database, sql: &'static str) -> Result<(), Error> {
    query(database, |db| db.execute_batch(sql)).join()
}

fn count(db: &mut Connection) -> rusqlite::Result<i64> {
    db.query_one("SELECT count(*) FROM items", [], |row| row.get(0))
}

/// How many instances are open, were opened, failed to open and were thrown away.
fn counts(pool: &Pool) -> (usize, u64, u64, u64) {
    let stats = pool.stats();
    (stats.open_resources, stats.resources_opened, stats.resources_failed, stats.resources_discarded)
}
