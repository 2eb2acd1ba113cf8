//! The task that claims jobs, keeps their leases, and settles them.
//!
//! It makes one store call at a time. Whatever ends during one round shares the next round's commit.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::builder::{Backoff, Settings};
use super::desk::{Desk, Ending, Source, Work};
use super::store::{Appended, Claim, Claimed, Limits, NewJob, Store, StoreError, Verdict};
use super::window::Window;

const MAX_HELD_BYTES: usize = 64 << 20;
const MAX_ERROR_CHARS: usize = 2000;
/// A net under the store's own wake-ups.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const OUTAGE_BACKOFF: Backoff = Backoff { first: Duration::from_millis(25), longest: Duration::from_secs(1) };
/// Failed rounds after which a shutdown with nothing left running gives up.
const LAST_TRIES: u32 = 3;
const CRASHED: &str = "its process died, or lost its lease, while it ran alone on its last attempt";

/// Why a shutdown left the store behind, and the payloads that were only in memory.
pub(super) type Unsaved = (StoreError, Vec<Vec<u8>>);

struct Held {
    /// The claim that the job's `Work` names.
    first: Claim,
    /// Differs once this consumer has taken over its own lapsed claim.
    current: Claim,
    bytes: usize,
}

pub(super) struct Consumer {
    settings: Settings,
    store: Arc<dyn Store>,
    desk: Arc<Desk>,
    window: Window,
    held: HashMap<u64, Held>,
    held_bytes: usize,
    renew_at: Instant,
    /// Claimed, and behind a suspect or one itself.
    lined_up: VecDeque<Claimed>,
    is_isolating: bool,
    verdicts: Vec<(Claim, Verdict)>,
    /// Jobs from memory that must reach the store, each with how it ended if it ran.
    unsaved: Vec<(Vec<u8>, Option<Verdict>)>,
    /// For jobs that failed in memory: the verdict that their first claim gets instead of a run.
    owed: HashMap<u64, Verdict>,
    may_find_work: bool,
    /// Holds the call to `Store::wait`, so that other events do not cancel it.
    waiting: JoinSet<Result<(), StoreError>>,
}

impl Consumer {
    pub(super) fn new(settings: Settings, store: Arc<dyn Store>, desk: Arc<Desk>) -> Self {
        Self {
            settings,
            store,
            desk,
            window: Window::new(),
            held: HashMap::new(),
            held_bytes: 0,
            renew_at: Instant::now(),
            lined_up: VecDeque::new(),
            is_isolating: false,
            verdicts: Vec::new(),
            unsaved: Vec::new(),
            owed: HashMap::new(),
            may_find_work: true,
            waiting: JoinSet::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<(), Unsaved> {
        let (mut failures, mut last_tries) = (0_u32, 0);
        loop {
            let is_closed = self.desk.is_closed();
            if is_closed {
                self.take_back();
            }
            let is_quiet = self.collect();
            let is_last_round = is_closed && is_quiet;
            let mut outcome = self.round(is_closed, is_quiet).await;
            if outcome.is_ok() {
                if self.held.is_empty() {
                    self.desk.idle.notify_waiters();
                }
                if is_last_round {
                    return Ok(());
                }
                outcome = self.next_event(is_closed).await;
            }
            let backlog = &*self.settings.name;
            match outcome {
                Ok(()) if failures > 0 => {
                    tracing::info!(backlog, "the store works again");
                    failures = 0;
                }
                Ok(()) => {}
                Err(error) => {
                    last_tries += u32::from(is_last_round);
                    if last_tries == LAST_TRIES {
                        tracing::error!(backlog, %error, unstored = self.unsaved.len(), "stopped without the store");
                        return Err((error, self.unsaved.drain(..).map(|(payload, _)| payload).collect()));
                    }
                    if failures == 0 {
                        tracing::warn!(backlog, %error, "the store fails; trying until it works");
                    }
                    failures = failures.saturating_add(1);
                    sleep(OUTAGE_BACKOFF.after(failures).min(self.settings.lease / 3)).await;
                }
            }
        }
    }

    async fn round(&mut self, is_closed: bool, is_quiet: bool) -> Result<(), StoreError> {
        // A store too full for one of these may still take the others, and settling makes room.
        [self.settle().await, self.renew().await, self.save().await].into_iter().collect::<Result<(), _>>()?;
        if is_closed {
            return Ok(());
        }
        self.is_isolating &= !is_quiet;
        let is_quiet = is_quiet && !self.lined_up.is_empty();
        if self.may_find_work && self.room() > 0 {
            self.claim().await?;
        }
        self.dispatch(is_quiet).await
    }

    async fn next_event(&mut self, is_closed: bool) -> Result<(), StoreError> {
        let is_hungry = !is_closed && self.room() > 0;
        if !self.verdicts.is_empty() || (is_hungry && self.may_find_work) {
            tokio::task::yield_now().await;
            return Ok(());
        }
        if is_hungry && self.waiting.is_empty() {
            let store = Arc::clone(&self.store);
            self.waiting.spawn(async move { store.wait(LONGEST_WAIT).await });
        }
        tokio::select! {
            Some(woken) = self.waiting.join_next() => {
                self.may_find_work = true;
                return woken.map_err(StoreError::unavailable)?;
            }
            () = self.desk.wake_consumer.notified() => {}
            () = sleep_until(self.renew_at), if !self.held.is_empty() => {}
        }
        Ok(())
    }

    fn room(&self) -> usize {
        if self.is_isolating || !self.lined_up.is_empty() || self.held_bytes >= MAX_HELD_BYTES {
            return 0;
        }
        self.window.size(self.desk.pool.settings().get_max()).saturating_sub(self.held.len())
    }

    /// Gives up every job that has not started.
    fn take_back(&mut self) {
        for work in self.desk.withdraw(|_| true) {
            match work.source {
                Source::Store(claim) => self.verdicts.push((claim, Verdict::Release)),
                Source::Memory(_) => self.unsaved.push((work.payload, None)),
            }
        }
        self.verdicts.extend(self.lined_up.drain(..).map(|job| (job.claim, Verdict::Release)));
    }

    /// Judges the jobs that have ended. Returns whether no other is ready or running.
    fn collect(&mut self) -> bool {
        let (ended, is_quiet) = self.desk.collect();
        self.window.record(ended.len());
        for (work, ending) in ended {
            match (work.source, self.judge(&work, ending)) {
                (Source::Store(claim), verdict) => self.verdicts.push((claim, verdict)),
                (Source::Memory(_), Verdict::Acknowledge) => self.desk.left_memory(1),
                (Source::Memory(_), verdict) => self.unsaved.push((work.payload, Some(verdict))),
            }
        }
        is_quiet
    }

    fn judge(&self, &Work { source, attempt, .. }: &Work, ending: Ending) -> Verdict {
        let backlog = &*self.settings.name;
        let id = if let Source::Store(claim) = source { Some(claim.id) } else { None };
        let bury = |error: String| Verdict::Bury(error.chars().take(MAX_ERROR_CHARS).collect());
        match ending {
            Ending::Done => Verdict::Acknowledge,
            Ending::Failed(error) if attempt < self.settings.attempts => {
                tracing::warn!(backlog, id, attempt, error, "a job failed, and will be tried again");
                Verdict::Retry(self.settings.backoff.after(attempt))
            }
            Ending::Failed(error) => {
                tracing::error!(backlog, id, attempt, error, "a job failed, and is now a dead letter");
                bury(error)
            }
            Ending::Undecodable(error) => {
                // The error may quote the payload, so it stays out of the log.
                tracing::error!(backlog, id, "a job cannot be decoded, and is now a dead letter");
                bury(error)
            }
        }
    }

    /// The claim to use for the job that was handed out under `first`, unless it has been lost.
    fn current(&self, first: Claim) -> Option<Claim> {
        self.held.get(&first.id).filter(|held| held.first == first).map(|held| held.current)
    }

    fn forget(&mut self, id: u64) {
        self.held_bytes -= self.held.remove(&id).map_or(0, |held| held.bytes);
    }

    fn report_lost(&self, stale: &[Claim]) {
        if !stale.is_empty() {
            let backlog = &*self.settings.name;
            tracing::warn!(backlog, jobs = stale.len(), "claims were lost, so their jobs may run twice");
        }
    }

    async fn settle(&mut self) -> Result<(), StoreError> {
        let with_current = |(first, verdict): &(Claim, Verdict)| Some((self.current(*first)?, verdict.clone()));
        let verdicts: Vec<_> = self.verdicts.iter().filter_map(with_current).collect();
        let ids: Vec<_> = verdicts.iter().map(|(claim, _)| claim.id).collect();
        if !verdicts.is_empty() {
            let stale = self.store.settle(verdicts).await?;
            self.report_lost(&stale);
        }
        ids.into_iter().for_each(|id| self.forget(id));
        self.verdicts.clear();
        Ok(())
    }

    async fn renew(&mut self) -> Result<(), StoreError> {
        let now = Instant::now();
        if self.held.is_empty() || now < self.renew_at {
            return Ok(());
        }
        let stale =
            self.store.renew(self.held.values().map(|held| held.current).collect(), self.settings.lease).await?;
        self.renew_at = now + self.settings.lease / 3;
        if !stale.is_empty() {
            self.report_lost(&stale);
            stale.iter().for_each(|claim| self.forget(claim.id));
            self.lined_up.retain(|job| self.held.contains_key(&job.claim.id));
            self.desk.withdraw(|source| matches!(source, Source::Store(claim) if self.current(claim).is_none()));
            // That may have left the desk quiet, with no job to end and say so.
            self.desk.wake_consumer.notify_one();
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<(), StoreError> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        // This also keeps new jobs out of memory for as long as saving fails.
        let _storing = self.desk.storing();
        let jobs = self.unsaved.iter().map(|(payload, _)| NewJob { payload: payload.clone(), key: None }).collect();
        // They were accepted already, so the limit cannot turn them away.
        let appended = self.store.append(jobs, Limits { max_jobs: u64::MAX, ..self.settings.limits }).await?;
        self.desk.left_memory(self.unsaved.len());
        for ((_, verdict), appended) in self.unsaved.drain(..).zip(appended) {
            if let (Some(verdict), Appended::Stored(id)) = (verdict, appended) {
                self.owed.insert(id, verdict);
            }
        }
        self.may_find_work = true;
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), StoreError> {
        let appends_ended = self.desk.appends_ended();
        if self.held.is_empty() {
            self.renew_at = Instant::now() + self.settings.lease / 3;
        }
        let jobs = self.store.claim(self.room(), MAX_HELD_BYTES - self.held_bytes, self.settings.lease).await?;
        self.may_find_work = !jobs.is_empty();
        self.desk.set_caught_up(jobs.is_empty().then_some(appends_ended));
        if jobs.is_empty() {
            // Other consumers have them.
            self.owed.clear();
        }
        for job in jobs {
            let (claim, bytes) = (job.claim, job.payload.len());
            if let Some(held) = self.held.get_mut(&claim.id) {
                held.current = claim;
                continue;
            }
            self.held.insert(claim.id, Held { first: claim, current: claim, bytes });
            self.held_bytes += bytes;
            if let Some(verdict) = self.owed.remove(&claim.id) {
                self.verdicts.push((claim, verdict));
            } else if job.isolated {
                let backlog = &*self.settings.name;
                tracing::error!(backlog, id = claim.id, "a job crashed, and is now a dead letter");
                self.verdicts.push((claim, Verdict::Bury(CRASHED.to_owned())));
            } else {
                self.lined_up.push_back(job);
            }
        }
        if !self.lined_up.is_empty() && self.is_suspect(&self.lined_up[0]) {
            // The next round finds out whether the desk is quiet.
            self.desk.wake_consumer.notify_one();
        }
        Ok(())
    }

    /// A crash costs every claimed job an attempt, and does not say which job caused it.
    fn is_suspect(&self, job: &Claimed) -> bool {
        job.lapsed && job.attempt >= self.settings.attempts
    }

    /// Hands jobs to the desk in order. A suspect runs alone and marked, so that only a job which
    /// crashes by itself is buried for it.
    async fn dispatch(&mut self, is_quiet: bool) -> Result<(), StoreError> {
        if self.is_isolating {
            return Ok(());
        }
        let mut count = self.lined_up.iter().take_while(|job| !self.is_suspect(job)).count();
        if count == 0
            && is_quiet
            && let Some(claim) = self.lined_up.front().and_then(|job| self.current(job.claim))
        {
            if !self.store.settle(vec![(claim, Verdict::Isolate)]).await?.is_empty() {
                self.lined_up.pop_front();
                self.forget(claim.id);
                self.desk.wake_consumer.notify_one();
                return Ok(());
            }
            (count, self.is_isolating) = (1, true);
        }
        let work = |job: Claimed| Work { source: Source::Store(job.claim), attempt: job.attempt, payload: job.payload };
        if count > 0 {
            self.desk.push(self.lined_up.drain(..count).map(work));
        }
        Ok(())
    }
}

/// If the runtime ends first, stored jobs that start later could never be acknowledged.
impl Drop for Consumer {
    fn drop(&mut self) {
        if !self.unsaved.is_empty() {
            let backlog = &*self.settings.name;
            tracing::error!(backlog, jobs = self.unsaved.len(), "the runtime ended before jobs in memory were stored");
        }
        self.desk.close();
        self.desk.withdraw(|source| matches!(source, Source::Store(_)));
    }
}
