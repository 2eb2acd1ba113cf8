//! SQLite, with a connection for each worker. So a pool's `max` is also its most connections.

use std::path::PathBuf;

use corepool::{Error, JobBuilder, Pool, Resource, Task, on_cancel};
use rusqlite::{Connection, Result};

use super::BoxError;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, password_hash TEXT NOT NULL, joined DEFAULT CURRENT_DATE);
    CREATE TABLE IF NOT EXISTS posts (id INTEGER PRIMARY KEY, author TEXT, text TEXT, is_archived DEFAULT FALSE);
    CREATE INDEX IF NOT EXISTS posts_by_author ON posts (author);
";

#[derive(Clone)]
pub struct Database(Resource<Connection>);

impl Database {
    pub async fn open(pool: &Pool, file: PathBuf) -> Result<Self, BoxError> {
        // A connection that a job leaves inside a transaction is closed, which rolls that back.
        let database = Self(pool.resource(move || Connection::open(&file), |db| db.is_autocommit()).build()?);
        database.query(|db| db.execute_batch(SCHEMA)).await?;
        Ok(database)
    }

    pub fn pool(&self) -> &Pool {
        self.0.pool()
    }

    /// Starts `query` on the pool. `track_caller` makes metrics and alarms name the caller's line.
    #[track_caller]
    pub fn query<T: Send + 'static>(&self, query: impl FnOnce(&Connection) -> Result<T> + Send + 'static) -> Task<T> {
        self.start(self.pool().job(), query)
    }

    /// The same, for one user's page. However many ask for that page, the other users' get their share of the pool.
    #[track_caller]
    pub fn query_for<T: Send + 'static>(
        &self,
        user: &str,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        self.start(self.pool().job().tenant(user), query)
    }

    #[track_caller]
    fn start<T: Send + 'static>(
        &self,
        job: JobBuilder<'_>,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let database = self.clone();
        job.try_supply_async(move || database.query_here(query))
    }

    /// For code that is in one of the pool's jobs already. A timeout interrupts the query, and so frees the worker.
    pub fn query_here<T, E: Into<BoxError>>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, Error> {
        self.0.with(|db| {
            let running = db.get_interrupt_handle();
            let _guard = on_cancel(move || running.interrupt());
            query(db)
        })
    }
}
