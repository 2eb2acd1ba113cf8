//! The handle that users hold.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinHandle};

use super::builder::{Builder, Settings};
use super::consumer::Unsaved;
use super::error::{NotEnqueued, Reason};
use super::monitor::{Monitor, Readings};
use super::ready_queue::ReadyQueue;
use super::store::{Appended, NewJob, Status, Store, StoreError};
use super::writer::Writer;

const MAX_KEY_BYTES: usize = 512;
/// A batch is one commit, during which the store serves nobody else.
const MAX_BATCH_JOBS: usize = 1_000_000;
const MAX_BATCH_BYTES: usize = 256 << 20;
/// How often `drained` reads the status, to notice the jobs that other processes finish.
const DRAIN_CHECK: Duration = Duration::from_millis(100);

type ConsumerTask = JoinHandle<Result<(), Unsaved>>;

/// Jobs of type `T`, kept in a [`Store`] as JSON until a handler has dealt with them.
///
/// Clones share it. Dropping the last begins a [`shutdown`](Self::shutdown) that nobody awaits.
#[must_use = "dropping the last handle stops the backlog"]
pub struct Backlog<T> {
    shared: Arc<Shared>,
    job: PhantomData<fn(T) -> T>,
}

struct Shared {
    settings: Settings,
    writer: Writer,
    readings: Arc<Readings>,
    reader: AbortHandle,
    /// A backlog that only enqueues has no ready queue.
    queue: Option<Arc<ReadyQueue>>,
    consumer: Mutex<Option<ConsumerTask>>,
    has_checked_store: AtomicBool,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.reader.abort();
        self.queue.iter().for_each(|queue| queue.close());
    }
}

/// What became of an enqueued job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// It is in the store, durably, under this id.
    Stored(u64),
    /// It was left out, because the job with this id has its key.
    Duplicate(u64),
    /// It went straight to the pool, and a crash would lose it. Only with [`Builder::spill`].
    InMemory,
}

/// What a handler is told beside its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The job's id, the same at every attempt. A job that runs from memory has none.
    pub id: Option<u64>,
    /// Counts from 1. A crash while the job was claimed counts, even if it had not started, so this can pass
    /// [`Builder::attempts`].
    pub attempt: u32,
}

impl<T> Backlog<T> {
    /// Prepares a backlog on `store`. The name is for logs, metrics and alarms.
    pub fn builder(name: impl Into<String>, store: impl Store) -> Builder<T> {
        Builder::new(name.into(), Arc::new(store))
    }

    pub(super) fn new(
        runtime: &Handle,
        settings: Settings,
        store: Arc<dyn Store>,
        consumer: Option<(Arc<ReadyQueue>, ConsumerTask)>,
    ) -> Self {
        let (queue, consumer) = consumer.unzip();
        let writer = Writer::spawn(runtime, Arc::clone(&store), settings.limits);
        let readings = Arc::new(Readings::new(store));
        let reader = runtime.spawn(Arc::clone(&readings).keep_fresh()).abort_handle();
        let (consumer, has_checked_store) = (Mutex::new(consumer), AtomicBool::new(false));
        Self {
            shared: Arc::new(Shared { settings, writer, readings, reader, queue, consumer, has_checked_store }),
            job: PhantomData,
        }
    }

    /// The store, for its dead letters.
    pub fn store(&self) -> &dyn Store {
        &*self.shared.readings.store
    }

    /// Asks the store how the backlog stands. Jobs that run from memory are not in it.
    ///
    /// # Errors
    ///
    /// The store is failing.
    pub async fn status(&self) -> Result<Status, StoreError> {
        self.shared.readings.take().await
    }

    /// Gives the latest status without waiting, to metrics and alarms.
    pub fn monitor(&self) -> Monitor {
        let Shared { settings, readings, .. } = &*self.shared;
        Monitor {
            name: Arc::clone(&settings.name),
            max_jobs: settings.limits.max_jobs,
            readings: Arc::downgrade(readings),
        }
    }

    /// Waits until no job is unfinished, in the store or in this backlog's memory. If the store fails, it keeps trying.
    pub async fn drained(&self) {
        loop {
            let idle = self.shared.queue.as_ref().map(|queue| queue.idle.notified());
            // Memory is checked before the store, since a job that fails in memory moves to the store.
            if self.shared.queue.as_ref().is_none_or(|queue| queue.in_memory() == 0) && self.is_store_empty().await {
                return;
            }
            match idle {
                Some(idle) => drop(tokio::time::timeout(DRAIN_CHECK, idle).await),
                None => tokio::time::sleep(DRAIN_CHECK).await,
            }
        }
    }

    async fn is_store_empty(&self) -> bool {
        let before = self.shared.queue.as_ref().map(|queue| (queue, queue.appends_ended()));
        let is_empty = self.status().await.is_ok_and(|status| status.depth == 0);
        if is_empty && let Some((queue, appends_ended)) = before {
            queue.set_caught_up(Some(appends_ended));
        }
        is_empty
    }

    /// Stops running jobs: leaves those that have not started in the store, those from memory included,
    /// then waits for those that have and settles them. Later enqueues are still stored.
    ///
    /// If this future is dropped, the shutdown goes on. The end of the runtime shuts the backlog down too, but
    /// waits only five seconds for running jobs, and can only log an error.
    ///
    /// # Errors
    ///
    /// The store kept failing. The first caller gets back the jobs that were only in memory; stored
    /// jobs that could not be acknowledged will run again.
    pub async fn shutdown(&self) -> Result<(), NotEnqueued<Vec<T>>>
    where
        T: DeserializeOwned,
    {
        self.shared.queue.iter().for_each(|queue| queue.close());
        let mut consumer = self.shared.consumer.lock().await;
        let Some(task) = consumer.as_mut() else { return Ok(()) };
        let ended = task.await.unwrap_or_else(|error| Err((StoreError::unavailable(error.to_string()), Vec::new())));
        *consumer = None;
        ended.map_err(|(error, payloads)| NotEnqueued {
            job: payloads.iter().filter_map(|payload| serde_json::from_slice(payload).ok()).collect(),
            reason: Reason::Store(error),
        })
    }
}

/// If one of these futures is dropped, its jobs may be enqueued all the same.
impl<T: Serialize> Backlog<T> {
    /// Adds a job. Unless the backlog [spills](Builder::spill), it is durable when this returns.
    /// Concurrent calls share a commit.
    ///
    /// # Errors
    ///
    /// Hands the job back if it is too large or not JSON, or if the store is full or failing.
    pub async fn enqueue(&self, job: T) -> Result<Receipt, NotEnqueued<T>> {
        let encoded = self.encode(None, &job);
        let receipt = async {
            match self.try_memory(encoded?).await {
                Ok(()) => Ok(Receipt::InMemory),
                Err(encoded) => Ok(self.append(vec![encoded]).await?[0]),
            }
        };
        receipt.await.map_err(|reason| NotEnqueued { job, reason })
    }

    /// Stores a job, unless an unfinished or [recent](Builder::key_retention) one has the same key.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue), and if the key has more than 512 bytes.
    pub async fn enqueue_keyed(&self, key: impl Into<String>, job: T) -> Result<Receipt, NotEnqueued<T>> {
        let encoded = self.encode(Some(key.into()), &job);
        let receipt = async { Ok(self.append(vec![encoded?]).await?[0]) };
        receipt.await.map_err(|reason| NotEnqueued { job, reason })
    }

    /// Stores all of `jobs` in one commit, or none. The receipts are in their order.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue), with the whole batch, and if that has more than a million jobs or 256 MiB.
    pub async fn enqueue_all(&self, jobs: Vec<T>) -> Result<Vec<Receipt>, NotEnqueued<Vec<T>>> {
        let encoded = self.encode_all(jobs.iter().map(|job| (None, job)));
        let receipts = async { self.append(encoded?).await };
        receipts.await.map_err(|reason| NotEnqueued { job: jobs, reason })
    }

    /// Like [`enqueue_all`](Self::enqueue_all), with a [key](Self::enqueue_keyed) for each job.
    ///
    /// # Errors
    ///
    /// As for `enqueue_all` and `enqueue_keyed`.
    pub async fn enqueue_all_keyed(
        &self,
        jobs: Vec<(String, T)>,
    ) -> Result<Vec<Receipt>, NotEnqueued<Vec<(String, T)>>> {
        let encoded = self.encode_all(jobs.iter().map(|(key, job)| (Some(key.clone()), job)));
        let receipts = async { self.append(encoded?).await };
        receipts.await.map_err(|reason| NotEnqueued { job: jobs, reason })
    }

    fn encode(&self, key: Option<String>, job: &T) -> Result<NewJob, Reason> {
        let payload = super::json::encode(job).map_err(|error| Reason::Unencodable(error.into()))?;
        let sizes =
            [(payload.len(), self.shared.settings.max_payload), (key.as_deref().map_or(0, str::len), MAX_KEY_BYTES)];
        match sizes.into_iter().find(|(size, limit)| size > limit) {
            Some((size, limit)) => Err(Reason::TooLarge { size, limit }),
            None => Ok(NewJob { payload, key }),
        }
    }

    fn encode_all<'a>(
        &self,
        jobs: impl ExactSizeIterator<Item = (Option<String>, &'a T)>,
    ) -> Result<Vec<NewJob>, Reason>
    where
        T: 'a,
    {
        if jobs.len() > MAX_BATCH_JOBS {
            return Err(Reason::BatchTooLarge);
        }
        let mut bytes = 0;
        let encode = |(key, job)| {
            let job = self.encode(key, job)?;
            bytes += job.payload.len() + job.key.as_deref().map_or(0, str::len);
            if bytes > MAX_BATCH_BYTES { Err(Reason::BatchTooLarge) } else { Ok(job) }
        };
        jobs.map(encode).collect()
    }

    async fn try_memory(&self, job: NewJob) -> Result<(), NewJob> {
        let Shared { settings, queue, readings, has_checked_store, .. } = &*self.shared;
        let Some(queue) = queue.as_ref().filter(|_| settings.spill) else { return Err(job) };
        // Until one check has ended, each caller makes its own, so a future that is no longer polled holds up nobody.
        if !has_checked_store.load(Ordering::Acquire) {
            self.is_store_empty().await;
            has_checked_store.store(true, Ordering::Release);
        }
        // A job that fails in memory is stored even past `max_jobs`, so none may skip a store that is full.
        if matches!(readings.latest(), Some(Ok(status)) if status.depth + status.dead >= settings.limits.max_jobs) {
            return Err(job);
        }
        queue.offer(job.payload).await.map_err(|payload| NewJob { payload, key: None })
    }

    async fn append(&self, jobs: Vec<NewJob>) -> Result<Vec<Receipt>, Reason> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let append_guard =
            self.shared.queue.as_ref().filter(|_| self.shared.settings.spill).map(ReadyQueue::begin_append);
        let appended = self.shared.writer.append(jobs, append_guard).await.map_err(Reason::Store)?;
        let receipt = |appended| match appended {
            Appended::Stored(id) => Receipt::Stored(id),
            Appended::Duplicate(id) => Receipt::Duplicate(id),
        };
        Ok(appended.into_iter().map(receipt).collect())
    }
}

impl<T> Clone for Backlog<T> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), job: PhantomData }
    }
}

impl<T> fmt::Debug for Backlog<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").field("settings", &self.shared.settings).finish_non_exhaustive()
    }
}
