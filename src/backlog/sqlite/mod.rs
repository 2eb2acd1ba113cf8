//! The embedded store.

mod file;
mod lock_file;
mod tables;
mod thread;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::oneshot;

use super::store::{Appended, Claim, Claimed, DeadLetter, Limits, NewJob, Status, Store, StoreError, Verdict};
use lock_file::LockFile;
use tables::Tables;
use thread::{Access, Call};

/// How often to look for other processes' jobs if the OS will not report them.
const POLL: Duration = Duration::from_millis(20);

/// Keeps one backlog in one SQLite file, which processes on one machine may share.
///
/// Every commit is synced to the disk. SQLite runs on a thread of its own, which ends with the last clone.
/// The first claim of a store that finds no other consumer alive ends the leases of the dead ones.
#[derive(Clone)]
pub struct SqliteStore {
    path: PathBuf,
    calls: mpsc::Sender<Box<dyn Call>>,
    lock_file: Arc<LockFile>,
}

impl SqliteStore {
    /// Opens the backlog at `path`, or creates it for its owner's eyes only. It must be on a local disk.
    ///
    /// # Errors
    ///
    /// The file cannot be opened, is some other file or database, or has a newer format.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::start(path.as_ref(), true).await
    }

    /// Like [`open`](Self::open), but creates no backlog.
    ///
    /// # Errors
    ///
    /// As for `open`, and if there is none at `path`.
    pub async fn open_existing(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::start(path.as_ref(), false).await
    }

    async fn start(path: &Path, may_create: bool) -> Result<Self, StoreError> {
        let path = std::path::absolute(path).map_err(StoreError::unavailable)?;
        let (report, opened) = oneshot::channel();
        let run = move || {
            let parts = file::open(&path, may_create).map_err(StoreError::from).and_then(|connection| {
                Ok((connection, Arc::new(LockFile::open(&path).map_err(StoreError::unavailable)?)))
            });
            match parts {
                Ok((connection, lock_file)) => {
                    connection.set_prepared_statement_cache_capacity(32);
                    let (calls, received) = mpsc::channel();
                    drop(report.send(Ok(Self { path, calls, lock_file: Arc::clone(&lock_file) })));
                    thread::serve(connection, &lock_file, &received);
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };
        std::thread::Builder::new().name("corepool-sqlite".into()).spawn(run).map_err(StoreError::unavailable)?;
        opened.await.map_err(StoreError::unavailable)?
    }

    async fn call<T: Send + 'static>(
        &self,
        access: Access,
        work: impl Fn(&mut Tables<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        drop(self.calls.send(thread::call(access, work, reply)));
        answer.await.map_err(|_| StoreError::unavailable("SQLite's thread has ended"))?
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn append(&self, jobs: Vec<NewJob>, limits: Limits) -> Result<Vec<Appended>, StoreError> {
        self.call(Access::Write, move |tables| tables.append(&jobs, limits)).await?
    }

    async fn claim(&self, max_jobs: usize, max_bytes: usize, lease: Duration) -> Result<Vec<Claimed>, StoreError> {
        let lock_file = Arc::clone(&self.lock_file);
        let claim = move |tables: &mut Tables<'_>| {
            if lock_file.join_as_only_consumer() {
                tables.end_all_leases()?;
            }
            tables.claim(max_jobs, max_bytes, lease)
        };
        self.call(Access::Write, claim).await
    }

    async fn renew(&self, claims: Vec<Claim>, lease: Duration) -> Result<Vec<Claim>, StoreError> {
        self.call(Access::Write, move |tables| tables.renew(&claims, lease)).await
    }

    async fn settle(&self, verdicts: Vec<(Claim, Verdict)>) -> Result<Vec<Claim>, StoreError> {
        self.call(Access::Write, move |tables| tables.settle(&verdicts)).await
    }

    async fn wait(&self, timeout: Duration) -> Result<(), StoreError> {
        // This subscribes before the query, so that a notification in between is not missed.
        let notified = self.lock_file.work_signal.notified();
        let lock_file = Arc::clone(&self.lock_file);
        let query = move |tables: &mut Tables<'_>| Ok((tables.time_to_work()?, lock_file.listen()));
        let (time_to_work, is_listening) = self.call(Access::Read, query).await?;
        let longest = time_to_work.min(if is_listening { timeout } else { timeout.min(POLL) });
        if !longest.is_zero() {
            drop(tokio::time::timeout(longest, notified).await);
        }
        Ok(())
    }

    async fn status(&self) -> Result<Status, StoreError> {
        self.call(Access::Read, |tables| tables.status()).await
    }

    async fn dead_letters(&self, after: u64, max: usize) -> Result<Vec<DeadLetter>, StoreError> {
        self.call(Access::Read, move |tables| tables.dead_letters(after, max)).await
    }

    async fn retry_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError> {
        self.call(Access::Write, move |tables| tables.retry_dead(&ids)).await
    }

    async fn purge_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError> {
        self.call(Access::Write, move |tables| tables.purge_dead(&ids)).await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path).finish_non_exhaustive()
    }
}
