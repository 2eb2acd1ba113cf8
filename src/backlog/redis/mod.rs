//! A store on Redis Streams. The operations themselves are in `store.lua`.

mod builder;
mod durability;
mod link;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use redis::{FromRedisValue, Script, ScriptInvocation};
use tokio::sync::Mutex;

pub use self::builder::RedisStoreBuilder;
use self::link::{Link, Server};
use super::store::{Appended, Claim, Claimed, DeadLetter, Limits, NewJob, Status, Store, StoreError, Verdict};

/// As in the script.
const FORMAT: u32 = 1;
/// In the order in which the script takes them.
const KEYS: [&str; 12] = [
    "meta",
    "jobs",
    "leases",
    "retries",
    "ready",
    "tokens",
    "isolated",
    "dead",
    "letters",
    "keys",
    "key_times",
    "signal",
];
/// Lua counts in doubles: this leaves room to add the time of day exactly.
const LARGEST_NUMBER: u64 = 1 << 52;
/// A blocking read ends this often, so that a connection that has died in silence is noticed.
const LONGEST_BLOCK: Duration = Duration::from_secs(10);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("store.lua")));

type BlockingRead = Pin<Box<dyn Future<Output = Result<(), StoreError>> + Send>>;

/// Keeps a backlog in Redis 6.2 or later, where any number of machines can share it.
///
/// It reconnects by itself. The URL may name any node of a cluster.
///
/// ```no_run
/// use corepool::backlog::{RedisStore, Store};
///
/// # async fn example() -> Result<(), corepool::backlog::StoreError> {
/// let store = RedisStore::open("redis://127.0.0.1:6379", "sms").await?;
/// println!("{} jobs are unfinished", store.status().await?.depth);
/// # Ok(()) }
/// ```
pub struct RedisStore {
    name: String,
    keys: [String; KEYS.len()],
    link: Link,
    /// A blocking read holds up its whole connection, so it has its own.
    blocking_link: Arc<Link>,
    /// The server goes on with a read when `wait` is dropped, so the next `wait` takes it over.
    blocking_read: Mutex<Option<BlockingRead>>,
}

impl RedisStore {
    /// Opens the backlog called `name` at `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]`, or `rediss://` for TLS.
    ///
    /// # Errors
    ///
    /// [`StoreError::Unsuitable`] for a bad URL or name, or a server that is set up to lose acknowledged writes;
    /// [`StoreError::NewerFormat`]; [`StoreError::Unavailable`] if the server is down or refuses the login.
    pub async fn open(url: impl Into<String>, name: impl Into<String>) -> Result<Self, StoreError> {
        Self::builder(url, name).open().await
    }

    /// Like [`open`](Self::open), with options.
    pub fn builder(url: impl Into<String>, name: impl Into<String>) -> RedisStoreBuilder {
        RedisStoreBuilder::new(url.into(), name.into())
    }

    fn new(name: String, server: Server) -> Self {
        Self {
            keys: KEYS.map(|part| key(&name, part)),
            name,
            link: Link::new(server.clone()),
            blocking_link: Arc::new(Link::new(server)),
            blocking_read: Mutex::default(),
        }
    }

    fn operation(&self, name: &str) -> ScriptInvocation<'static> {
        let mut operation = SCRIPT.key(&self.keys[..]);
        operation.arg(name);
        operation
    }

    async fn run<T: FromRedisValue>(&self, operation: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.link
            .send(Duration::ZERO, |mut connection| async move { operation.invoke_async(&mut connection).await })
            .await
    }

    async fn stale_claims(&self, operation: &ScriptInvocation<'_>) -> Result<Vec<Claim>, StoreError> {
        let stale: Vec<(u64, u64)> = self.run(operation).await?;
        Ok(stale.into_iter().map(|(id, token)| Claim { id, token }).collect())
    }

    async fn wait_for_a_job(&self) -> Result<(), StoreError> {
        // Locked first, so that a read that is taken over began no later than this look.
        let mut slot = self.blocking_read.lock().await;
        let (due_in, latest_signal): (Option<u64>, String) = self.run(&self.operation("outlook")).await?;
        if due_in == Some(0) {
            return Ok(());
        }
        let read = slot.get_or_insert_with(|| self.read_signal_after(&latest_signal));
        // Timed here, because an idle server looks at its timeouts only ten times a second.
        let Ok(result) = tokio::time::timeout(due_in.map_or(Duration::MAX, Duration::from_millis), read).await else {
            return Ok(());
        };
        *slot = None;
        result
    }

    fn read_signal_after(&self, id: &str) -> BlockingRead {
        let (link, mut read) = (self.blocking_link.clone(), redis::cmd("XREAD"));
        read.arg("BLOCK").arg(millis(LONGEST_BLOCK)).arg("STREAMS").arg(key(&self.name, "signal")).arg(id);
        Box::pin(async move {
            link.send(LONGEST_BLOCK, |mut connection| async move { read.exec_async(&mut connection).await }).await
        })
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn append(&self, jobs: Vec<NewJob>, limits: Limits) -> Result<Vec<Appended>, StoreError> {
        let mut append = self.operation("append");
        append.arg(limits.max_jobs).arg(millis(limits.key_retention));
        for job in jobs {
            append.arg(job.key.map_or_else(String::new, |key| format!("={key}"))).arg(job.payload);
        }
        let ids: Vec<i64> = self.run(&append).await?;
        let outcome = |id: i64| if id > 0 { Appended::Stored } else { Appended::Duplicate }(id.unsigned_abs());
        Ok(ids.into_iter().map(outcome).collect())
    }

    async fn claim(&self, max_jobs: usize, max_bytes: usize, lease: Duration) -> Result<Vec<Claimed>, StoreError> {
        let (token, jobs): (u64, Vec<_>) =
            self.run(self.operation("claim").arg(max_jobs).arg(max_bytes).arg(millis(lease))).await?;
        let claimed = |(id, payload, attempt, lapsed, isolated)| Claimed {
            claim: Claim { id, token },
            payload,
            attempt,
            lapsed,
            isolated,
        };
        Ok(jobs.into_iter().map(claimed).collect())
    }

    async fn renew(&self, claims: Vec<Claim>, lease: Duration) -> Result<Vec<Claim>, StoreError> {
        let mut renew = self.operation("renew");
        renew.arg(millis(lease));
        for claim in claims {
            renew.arg(claim.id).arg(claim.token);
        }
        self.stale_claims(&renew).await
    }

    async fn settle(&self, verdicts: Vec<(Claim, Verdict)>) -> Result<Vec<Claim>, StoreError> {
        let mut settle = self.operation("settle");
        for (claim, verdict) in verdicts {
            settle.arg(claim.id).arg(claim.token);
            match verdict {
                Verdict::Acknowledge => settle.arg("acknowledge").arg(""),
                Verdict::Retry(delay) => settle.arg("retry").arg(millis(delay)),
                Verdict::Bury(error) => settle.arg("bury").arg(error),
                Verdict::Release => settle.arg("release").arg(0),
                Verdict::Isolate => settle.arg("isolate").arg(""),
            };
        }
        self.stale_claims(&settle).await
    }

    async fn wait(&self, timeout: Duration) -> Result<(), StoreError> {
        tokio::time::timeout(timeout, self.wait_for_a_job()).await.unwrap_or(Ok(()))
    }

    async fn status(&self) -> Result<Status, StoreError> {
        let (depth, claimed, dead, age, committed, next_id) = self.run(&self.operation("status")).await?;
        Ok(Status { depth, claimed, dead, age: Duration::from_millis(age), committed, next_id })
    }

    async fn dead_letters(&self, after: u64, max: usize) -> Result<Vec<DeadLetter>, StoreError> {
        let max = LARGEST_NUMBER.min(max as u64);
        let letters: Vec<_> = self.run(self.operation("dead_letters").arg(after).arg(max)).await?;
        let letter = |(id, payload, attempts, error)| DeadLetter { id, payload, attempts, error };
        Ok(letters.into_iter().map(letter).collect())
    }

    async fn retry_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError> {
        self.run(self.operation("retry_dead").arg(ids)).await
    }

    async fn purge_dead(&self, ids: Vec<u64>) -> Result<u64, StoreError> {
        self.run(self.operation("purge_dead").arg(ids)).await
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("name", &self.name).finish_non_exhaustive()
    }
}

fn key(name: &str, part: &str) -> String {
    format!("corepool:{{{name}}}:{part}")
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(LARGEST_NUMBER.into()) as u64
}
