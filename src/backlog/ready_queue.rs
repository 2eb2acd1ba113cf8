//! Passes a backlog's jobs from its consumer to its pool, and their outcomes back.
//!
//! The pool is given *tickets*, each good for whichever job is first in the queue when a worker gets to it.
//! So jobs start in order, a job can be taken back until it starts, and a ticket that the pool drops
//! loses nothing.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::Delivery;
use super::store::Claim;
use crate::{JobBuilder, Pool};

/// The pause after a pool that is still open refuses a ticket.
const REFUSAL_PAUSE: Duration = Duration::from_millis(50);

type Handler = Box<dyn Fn(&[u8], Delivery) -> Outcome + Send + Sync>;

pub(super) struct Work {
    pub(super) source: Source,
    pub(super) attempt: u32,
    pub(super) failures: u32,
    pub(super) payload: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Store(Claim),
    /// The job skipped the store, so it has a serial number in place of an id.
    Memory(u64),
}

impl Source {
    pub(super) fn id(self) -> Option<u64> {
        match self {
            Self::Store(claim) => Some(claim.id),
            Self::Memory(_) => None,
        }
    }
}

pub(super) enum Outcome {
    Done,
    Failed(String),
    Undecodable(String),
}

pub(super) struct ReadyQueue {
    pub(super) pool: Pool,
    job_name: String,
    handler: Handler,
    state: Mutex<State>,
    wake_submitter: Notify,
    /// Is notified when a job ends or the queue closes.
    pub(super) wake_consumer: Notify,
    /// Is notified whenever the consumer finds that it has no claimed job left.
    pub(super) idle: Notify,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Work>,
    /// Tickets that are neither used nor dropped.
    tickets: usize,
    running: usize,
    /// The payloads of running jobs that skipped the store, by serial number. They are stored if the runtime ends
    /// first.
    running_from_memory: BTreeMap<u64, Vec<u8>>,
    ended: Vec<(Work, Outcome)>,
    is_closed: bool,
    /// Jobs that skipped the store, and have neither succeeded nor reached it since.
    in_memory: usize,
    last_serial: u64,
    appends_in_flight: usize,
    appends_ended: u64,
    /// What `appends_ended` was before the store was last seen to have no job waiting.
    caught_up_at: Option<u64>,
}

impl ReadyQueue {
    pub(super) fn new(pool: Pool, name: &str, handler: Handler) -> Self {
        let [wake_submitter, wake_consumer, idle] = std::array::from_fn(|_| Notify::new());
        Self { pool, job_name: name.to_owned(), handler, state: Mutex::default(), wake_submitter, wake_consumer, idle }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn job(&self) -> JobBuilder<'_> {
        self.pool.job().name(self.job_name.clone())
    }

    /// Keeps one ticket in the pool for each ready job, as the pool has room, until the queue closes.
    pub(super) async fn submit_tickets(self: Arc<Self>) {
        loop {
            let ticket = match &mut *self.state() {
                state if state.is_closed => return,
                state => (state.ready.len() > state.tickets).then(|| Ticket::issue(&self, state)),
            };
            let Some(ticket) = ticket else {
                self.wake_submitter.notified().await;
                continue;
            };
            if self.job().submit(|| ticket.run()).await.is_err() {
                if self.pool.is_shutdown() {
                    return self.close();
                }
                tokio::time::sleep(REFUSAL_PAUSE).await;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    pub(super) fn push(&self, work: impl IntoIterator<Item = Work>) {
        self.state().ready.extend(work);
        self.wake_submitter.notify_one();
    }

    /// Takes a job that skips the store, unless it would overtake a stored one or the pool is full.
    pub(super) async fn offer(self: &Arc<Self>, payload: Vec<u8>) -> Result<(), Vec<u8>> {
        let (source, ticket) = {
            let mut state = self.state();
            if state.is_closed || state.appends_in_flight > 0 || state.caught_up_at != Some(state.appends_ended) {
                return Err(payload);
            }
            state.in_memory += 1;
            state.last_serial += 1;
            let source = Source::Memory(state.last_serial);
            state.ready.push_back(Work { source, attempt: 1, failures: 0, payload });
            (source, Ticket::issue(self, &mut state))
        };
        let Err(_refused) = self.job().submit_timeout(|| ticket.run(), Duration::ZERO).await else { return Ok(()) };
        let mut state = self.state();
        // If the job has left the queue, another ticket has started it, or the consumer is storing it.
        let place = state.ready.iter().rposition(|work| work.source == source);
        let Some(work) = place.and_then(|place| state.ready.remove(place)) else { return Ok(()) };
        state.in_memory -= 1;
        Err(work.payload)
    }

    /// Takes back the jobs that have not started and whose source is `chosen`.
    pub(super) fn withdraw(&self, chosen: impl Fn(Source) -> bool) -> VecDeque<Work> {
        let mut state = self.state();
        let (taken, kept) = mem::take(&mut state.ready).into_iter().partition(|work| chosen(work.source));
        state.ready = kept;
        taken
    }

    /// Takes the jobs that have ended, and says whether no other job is ready or running.
    pub(super) fn collect(&self) -> (Vec<(Work, Outcome)>, bool) {
        let mut state = self.state();
        (mem::take(&mut state.ended), state.ready.is_empty() && state.running == 0)
    }

    /// Takes the payloads of the running jobs that skipped the store. Their outcomes are then not reported.
    pub(super) fn disown_running(&self) -> Vec<Vec<u8>> {
        mem::take(&mut self.state().running_from_memory).into_values().collect()
    }

    pub(super) fn close(&self) {
        self.state().is_closed = true;
        self.wake_submitter.notify_one();
        self.wake_consumer.notify_one();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    pub(super) fn in_memory(&self) -> usize {
        self.state().in_memory
    }

    pub(super) fn left_memory(&self, jobs: usize) {
        self.state().in_memory -= jobs;
    }

    /// Read this before asking the store for jobs, and pass it to [`Self::set_caught_up`] if none was waiting.
    pub(super) fn appends_ended(&self) -> u64 {
        self.state().appends_ended
    }

    pub(super) fn set_caught_up(&self, at: Option<u64>) {
        let mut state = self.state();
        // A slow answer from the store must not overwrite a later one.
        state.caught_up_at = at.and(at.max(state.caught_up_at));
    }

    pub(super) fn begin_append(self: &Arc<Self>) -> AppendGuard {
        self.state().appends_in_flight += 1;
        AppendGuard(Arc::clone(self))
    }
}

/// Marks an append in flight. While it lives no job may skip the store, since it would overtake the appended ones.
pub(super) struct AppendGuard(Arc<ReadyQueue>);

impl Drop for AppendGuard {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.appends_in_flight -= 1;
        state.appends_ended += 1;
    }
}

/// The right to run the first ready job. It holds `None` once it has been used.
struct Ticket(Option<Arc<ReadyQueue>>);

impl Ticket {
    fn issue(queue: &Arc<ReadyQueue>, state: &mut State) -> Self {
        state.tickets += 1;
        Self(Some(Arc::clone(queue)))
    }

    fn run(mut self) {
        let Some(queue) = self.0.take() else { return };
        let work = {
            let mut state = queue.state();
            state.tickets -= 1;
            let Some(work) = state.ready.pop_front() else { return };
            state.running += 1;
            if let Source::Memory(serial) = work.source {
                state.running_from_memory.insert(serial, work.payload.clone());
            }
            work
        };
        let delivery = Delivery { id: work.source.id(), attempt: work.attempt };
        let (outcome, panic) = match panic::catch_unwind(AssertUnwindSafe(|| (queue.handler)(&work.payload, delivery)))
        {
            Ok(outcome) => (outcome, None),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                (Outcome::Failed(format!("the job panicked: {}", message.unwrap_or("no message"))), Some(panic))
            }
        };
        let mut state = queue.state();
        state.running -= 1;
        if !matches!(work.source, Source::Memory(serial) if state.running_from_memory.remove(&serial).is_none()) {
            state.ended.push((work, outcome));
        }
        drop(state);
        queue.wake_consumer.notify_one();
        // The panic goes on, so that the pool's counters and hooks see it too.
        if let Some(panic) = panic {
            panic::resume_unwind(panic);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(queue) = &self.0 {
            queue.state().tickets -= 1;
            queue.wake_submitter.notify_one();
        }
    }
}
