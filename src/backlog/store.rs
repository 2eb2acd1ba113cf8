//! The interface between a backlog and whatever keeps its jobs.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

/// Keeps the jobs of one backlog, for any number of producers and consumers.
///
/// A job is *unfinished* from [`append`](Store::append) until it is acknowledged or buried. An
/// unfinished job is *claimable* unless it has a claim whose lease still runs, or is waiting out a
/// retry's delay. A store may end a lease early if it knows that the holder is gone.
///
/// Every call is atomic, and durable by the time it returns `Ok`. After an error the call may or
/// may not have taken effect, unless the error says which, and a later call must work again once
/// the cause is gone. No call but `wait` may hang. Calls run concurrently, and any may be dropped
/// midway. Times are read from the store's clock.
///
/// When a consumer's runtime ends before it has shut down, its last calls come from another runtime.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Adds all of `jobs` or none, and says what became of each, in order.
    ///
    /// Ids start at 1, rise by one with each job stored, and are never used again. A job whose key
    /// is taken, if only by an earlier job of this call, is a [`Appended::Duplicate`].
    ///
    /// # Errors
    ///
    /// [`StoreError::Full`] if the jobs that are not duplicates would pass [`Limits::max_jobs`].
    async fn append(&self, jobs: Vec<NewJob>, limits: Limits) -> Result<Vec<Appended>, StoreError>;

    /// Claims up to `max_jobs` claimable jobs for `lease`, lowest id first, and counts an attempt for each.
    ///
    /// It takes no further job once the payloads taken add up to `max_bytes`. It does not wait.
    ///
    /// It may first free the jobs of earlier claims through this value that failed or were dropped. So a consumer
    /// that stops after such a claim makes one more, for no jobs.
    async fn claim(&self, max_jobs: usize, max_bytes: usize, lease: Duration) -> Result<Vec<Claimed>, StoreError>;

    /// Makes each claim's lease end `lease` from now. Returns the claims that were stale, in order.
    async fn renew(&self, claims: Vec<Claim>, lease: Duration) -> Result<Vec<Claim>, StoreError>;

    /// Applies each verdict to its job. Returns the claims that were stale, in order: those change nothing.
    async fn settle(&self, verdicts: Vec<(Claim, Verdict)>) -> Result<Vec<Claim>, StoreError>;

    /// Returns as soon as a job is claimable, whichever process or lapse of time made it so, and at
    /// once if one is already. Returns after `timeout` at the latest, and may return early.
    async fn wait(&self, timeout: Duration) -> Result<(), StoreError>;

    /// Counts the jobs, in a time that does not grow with the number waiting.
    async fn status(&self) -> Result<Status, StoreError>;

    /// Lists up to `max` dead letters with ids above `after`, lowest first.
    async fn dead_letters(&self, after: u64, max: usize) -> Result<Vec<DeadLetter>, StoreError>;

    /// Appends these dead letters again, in the order given, as new jobs with new ids and no attempts.
    /// Skips ids that are no dead letter's, and returns how many it moved.
    async fn retry_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError>;

    /// Deletes these dead letters. Skips ids that are no dead letter's, and returns how many it deleted.
    async fn purge_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError>;
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn append(&self, jobs: Vec<NewJob>, limits: Limits) -> Result<Vec<Appended>, StoreError> {
        (**self).append(jobs, limits).await
    }

    async fn claim(&self, max_jobs: usize, max_bytes: usize, lease: Duration) -> Result<Vec<Claimed>, StoreError> {
        (**self).claim(max_jobs, max_bytes, lease).await
    }

    async fn renew(&self, claims: Vec<Claim>, lease: Duration) -> Result<Vec<Claim>, StoreError> {
        (**self).renew(claims, lease).await
    }

    async fn settle(&self, verdicts: Vec<(Claim, Verdict)>) -> Result<Vec<Claim>, StoreError> {
        (**self).settle(verdicts).await
    }

    async fn wait(&self, timeout: Duration) -> Result<(), StoreError> {
        (**self).wait(timeout).await
    }

    async fn status(&self) -> Result<Status, StoreError> {
        (**self).status().await
    }

    async fn dead_letters(&self, after: u64, max: usize) -> Result<Vec<DeadLetter>, StoreError> {
        (**self).dead_letters(after, max).await
    }

    async fn retry_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError> {
        (**self).retry_dead(ids).await
    }

    async fn purge_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError> {
        (**self).purge_dead(ids).await
    }
}

/// A job on its way into a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewJob {
    /// Any bytes. A backlog writes JSON.
    pub payload: Vec<u8>,
    /// The idempotency key.
    pub key: Option<String>,
}

/// What a store may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most unfinished jobs and dead letters, together.
    pub max_jobs: u64,
    /// A key is taken until its job is finished and this long has passed since it was appended.
    /// Later appends free the space of keys that are no longer taken.
    pub key_retention: Duration,
}

/// What became of one job given to [`Store::append`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appended {
    /// It was stored under this id.
    Stored(u64),
    /// It was not stored: the job with this id has its key.
    Duplicate(u64),
}

/// The right to settle one job.
///
/// It is *stale* once the job is claimed again or has had any verdict but [`Verdict::Isolate`]. A
/// claim whose lease has merely ended is still good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    /// The job's id.
    pub id: u64,
    /// Chosen by the store, and different for each claim on one job.
    pub token: u64,
}

/// A job that [`Store::claim`] handed out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claimed {
    /// The right to settle it.
    pub claim: Claim,
    /// As appended.
    pub payload: Vec<u8>,
    /// How often it has been claimed, this time included, less the times it was released.
    pub attempt: u32,
    /// How often it has had the verdict [`Verdict::Retry`].
    pub failures: u32,
    /// Whether this claim took over from one whose lease ended, as after a crash.
    pub lapsed: bool,
    /// Whether it bears the mark of [`Verdict::Isolate`].
    pub isolated: bool,
}

/// What to do with a claimed job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is done: delete it.
    Acknowledge,
    /// It failed: count that, and make it claimable, under the same id, after this delay.
    Retry(Duration),
    /// Make it a dead letter, under the same id, with this error.
    Bury(String),
    /// It never started: make it claimable now, and take back the attempt.
    Release,
    /// It is about to run alone, so that a crash would be its own doing: mark it, and leave the claim
    /// as it is. The mark outlasts further claims, and any other verdict clears it.
    Isolate,
}

/// How a backlog stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Unfinished jobs: waiting, claimed, or to be retried.
    pub depth: u64,
    /// Those of them that have a claim whose lease still runs.
    pub claimed: u64,
    /// Dead letters.
    pub dead: u64,
    /// How long ago the unfinished job with the lowest id was appended, or zero if there is none.
    pub age: Duration,
    /// The committed offset: every job with a lower id is finished. It is the lowest unfinished id, or `next_id`.
    pub committed: u64,
    /// The id that the next job will get.
    pub next_id: u64,
}

/// A job that was given up on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    /// The id that it had as a job.
    pub id: u64,
    /// As appended.
    pub payload: Vec<u8>,
    /// Its [`Claimed::attempt`] when it was buried.
    pub attempts: u32,
    /// Why it was buried.
    pub error: String,
}

/// Why a store did not do what was asked. It never holds a password.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StoreError {
    /// The backlog has no room under [`Limits::max_jobs`]. Nothing was stored.
    Full,
    /// The store was written by a later version of this crate. It was left untouched.
    NewerFormat {
        /// The store's version.
        found: u32,
        /// The latest version that this build reads.
        supported: u32,
    },
    /// The store cannot be used as it is set up. The text says what to change.
    Unsuitable(String),
    /// The store is down, out of space or otherwise failing. It may work later.
    Unavailable(Arc<dyn Error + Send + Sync>),
}

impl StoreError {
    /// Wraps `cause` as [`StoreError::Unavailable`].
    pub fn unavailable(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Unavailable(cause.into().into())
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the backlog is full"),
            Self::NewerFormat { found, supported } => {
                write!(f, "the store has format {found}, and this build reads up to {supported}: upgrade corepool")
            }
            Self::Unsuitable(advice) => f.write_str(advice),
            Self::Unavailable(cause) => write!(f, "the store is unavailable: {cause}"),
        }
    }
}

impl Error for StoreError {}
