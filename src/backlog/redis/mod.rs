//! A store on Redis Streams. The operations themselves are in `store.lua`.

mod builder;
mod durability;
mod entries;
mod link;
mod unanswered;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use redis::{FromRedisValue, Script, ScriptInvocation};
use tokio::runtime::{self, Handle};
use tokio::sync::Mutex;

pub use self::builder::RedisStoreBuilder;
use self::link::{Link, Server};
use self::unanswered::Unanswered;
use super::store::{Appended, Claim, Claimed, DeadLetter, Limits, NewJob, Status, Store, StoreError, Verdict};

/// The version of the stored format. `store.lua` has the same number.
const FORMAT: u32 = 1;
/// The last part of each key's name, in the order in which the script takes the keys.
const KEYS: [&str; 11] =
    ["meta", "jobs", "runs", "leases", "retries", "ready", "dead", "letters", "keys", "key_times", "signal"];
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
    /// The server goes on with a blocking read when `wait` is dropped, so it is kept here for the next `wait` to
    /// resume.
    blocking_read: Mutex<Option<(runtime::Id, BlockingRead)>>,
    unanswered: Unanswered,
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
            unanswered: Unanswered::default(),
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

    /// Applies an action to each claim, and returns the claims that were stale. Consecutive jobs with the same token
    /// and action are sent as one range.
    async fn act<A: PartialEq>(
        &self,
        claims: &[(Claim, A)],
        name_and_detail: impl Fn(&A) -> (&'static str, String),
    ) -> Result<Vec<Claim>, StoreError> {
        let mut act = self.operation("act");
        let are_alike = |(a, a_action): &(Claim, A), (b, b_action): &(Claim, A)| {
            a.id.checked_add(1) == Some(b.id) && a.token == b.token && a_action == b_action
        };
        for row in claims.chunk_by(are_alike) {
            let (first, action) = &row[0];
            act.arg(first.id).arg(row.len()).arg(first.token).arg(name_and_detail(action));
        }
        let stale: Vec<usize> = self.run(&act).await?;
        Ok(stale.into_iter().filter_map(|position| Some(claims.get(position)?.0)).collect())
    }

    async fn wait_for_a_job(&self) -> Result<(), StoreError> {
        // The lock comes first, so that a resumed read began before the query below and misses no signal after it.
        let mut slot = self.blocking_read.lock().await;
        let (due_in, latest_signal): (Option<u64>, String) = self.run(&self.operation("outlook")).await?;
        if due_in == Some(0) {
            return Ok(());
        }
        let runtime = Handle::current().id();
        // The timer of a read that another runtime began may be gone.
        slot.take_if(|(began_on, _)| *began_on != runtime);
        let (_, read) = slot.get_or_insert_with(|| (runtime, self.read_signal_after(&latest_signal)));
        // The wait is timed here, because an idle server looks at its timeouts only ten times a second.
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
        for entry in entries::split(&jobs) {
            let keyed = if entry.iter().any(|job| job.key.is_some()) { entry } else { &[] };
            let keys = keyed.iter().map(|job| job.key.as_ref().map_or_else(String::new, |key| format!("={key}")));
            let payloads = entry.iter().map(|job| &job.payload);
            append.arg(entry.len()).arg(entries::frame(keys)?).arg(entries::frame(payloads)?);
        }
        let (mut next_id, duplicates): (u64, Vec<(usize, u64)>) = self.run(&append).await?;
        let mut duplicates = duplicates.into_iter().peekable();
        let outcome = |position| match duplicates.next_if(|duplicate| duplicate.0 == position) {
            Some((_, holder)) => Appended::Duplicate(holder),
            None => {
                next_id += 1;
                Appended::Stored(next_id - 1)
            }
        };
        Ok((0..jobs.len()).map(outcome).collect())
    }

    async fn claim(&self, max_jobs: usize, max_bytes: usize, lease: Duration) -> Result<Vec<Claimed>, StoreError> {
        let (claiming, mut claim) = (self.unanswered.begin_claim(), self.operation("claim"));
        let token = claiming.token;
        claim.arg(max_jobs).arg(max_bytes).arg(millis(lease)).arg(token).arg(claiming.to_take_back());
        let runs: Vec<(u64, u32, u32, bool, bool, Vec<Vec<u8>>)> = self.run(&claim).await?;
        claiming.answered();
        let mut jobs = Vec::new();
        for (first, attempt, failures, lapsed, isolated, slices) in runs {
            for (id, payload) in (first..).zip(slices.iter().flat_map(|slice| entries::unframe(slice))) {
                let (claim, payload) = (Claim { id, token }, payload.to_vec());
                jobs.push(Claimed { claim, payload, attempt, failures, lapsed, isolated });
            }
        }
        Ok(jobs)
    }

    async fn renew(&self, claims: Vec<Claim>, lease: Duration) -> Result<Vec<Claim>, StoreError> {
        let claims: Vec<_> = claims.into_iter().map(|claim| (claim, ())).collect();
        self.act(&claims, |()| ("renew", millis(lease).to_string())).await
    }

    async fn settle(&self, verdicts: Vec<(Claim, Verdict)>) -> Result<Vec<Claim>, StoreError> {
        let name_and_detail = |verdict: &Verdict| match verdict {
            Verdict::Acknowledge => ("acknowledge", String::new()),
            Verdict::Retry(delay) => ("retry", millis(*delay).to_string()),
            Verdict::Bury(error) => ("bury", error.clone()),
            Verdict::Release => ("release", String::new()),
            Verdict::Isolate => ("isolate", String::new()),
        };
        self.act(&verdicts, name_and_detail).await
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
