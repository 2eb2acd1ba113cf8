//! The task that claims jobs, keeps their leases, and settles them.
//!
//! It works in rounds. Whatever ends during one shares the next one's commit.

mod judge;
mod runtime_end;
mod window;

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::judge::judge;
use self::window::Window;
use super::builder::Settings;
use super::desk::{Desk, Source, Storing, Work};
use super::store::{Appended, Claim, Claimed, Limits, NewJob, Store, StoreError, Verdict};

const MAX_HELD_BYTES: usize = 64 << 20;
/// A net under the store's own wake-ups.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// The pauses between calls to a store that keeps failing.
const OUTAGE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(LONGEST_WAIT)
    .without_max_times();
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
    /// When to try again after they were refused. Until they are stored, no new job may skip the store.
    save_again: Option<(Instant, Storing)>,
    /// For jobs that failed in memory: the verdict that their first claim gets instead of a run.
    owed: HashMap<u64, Verdict>,
    may_find_work: bool,
    /// The last claim got no reply, so the store may think that this consumer holds more jobs.
    is_claim_in_doubt: bool,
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
            save_again: None,
            owed: HashMap::new(),
            may_find_work: true,
            is_claim_in_doubt: false,
            waiting: JoinSet::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<(), Unsaved> {
        self.serve().await
    }

    async fn serve(&mut self) -> Result<(), Unsaved> {
        let (mut outage, mut last_tries) = (None, 0);
        loop {
            let is_closed = self.desk.is_closed();
            if is_closed {
                self.take_back();
            }
            let is_quiet = self.collect();
            let is_last_round = is_closed && is_quiet;
            let mut outcome = if is_closed { self.closing_round().await } else { self.round(is_quiet).await };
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
                Ok(()) if outage.is_some() => {
                    tracing::info!(backlog, "the store works again");
                    outage = None;
                }
                Ok(()) => {}
                Err(error) => {
                    last_tries += u32::from(is_last_round);
                    if last_tries == LAST_TRIES {
                        tracing::error!(backlog, %error, unstored = self.unsaved.len(), "stopped without the store");
                        self.held.clear();
                        self.is_claim_in_doubt = false;
                        self.desk.left_memory(self.unsaved.len());
                        return Err((error, self.unsaved.drain(..).map(|(payload, _)| payload).collect()));
                    }
                    let pauses = outage.get_or_insert_with(|| {
                        tracing::warn!(backlog, %error, "the store fails; trying until it works");
                        OUTAGE_BACKOFF.build()
                    });
                    sleep(pauses.next().unwrap_or(LONGEST_WAIT).min(self.settings.lease / 3)).await;
                }
            }
        }
    }

    async fn round(&mut self, is_quiet: bool) -> Result<(), StoreError> {
        // Only acknowledgements may travel beside a claim, which could otherwise find this consumer's own jobs.
        if self.is_renewal_due() || self.verdicts.iter().any(|(_, verdict)| *verdict != Verdict::Acknowledge) {
            // A store too full for one of these may still take the other, and settling makes room.
            self.settle().await.and(self.renew().await)?;
        }
        // A store that refuses these must still be drained: that may be what makes room for them.
        if self.save_again.as_ref().is_none_or(|(at, _)| *at <= Instant::now())
            && let Err(error) = self.save().await
        {
            if self.save_again.is_none() {
                let backlog = &*self.settings.name;
                tracing::warn!(backlog, %error, "jobs that failed in memory cannot be stored; trying until they are");
            }
            self.save_again = Some((Instant::now() + LONGEST_WAIT, self.desk.storing()));
        }
        self.is_isolating &= !is_quiet;
        let is_quiet = is_quiet && !self.lined_up.is_empty();
        self.settle_and_claim().await?;
        self.dispatch(is_quiet).await
    }

    async fn closing_round(&mut self) -> Result<(), StoreError> {
        self.settle().await.and(self.renew().await).and(self.save().await)?;
        if mem::take(&mut self.is_claim_in_doubt) {
            // If this fails too, those jobs only wait for their lease to end.
            drop(self.store.claim(0, 0, self.settings.lease).await);
        }
        Ok(())
    }

    async fn next_event(&mut self, is_closed: bool) -> Result<(), StoreError> {
        let is_hungry = !is_closed && self.room(&[]).is_some();
        if !self.verdicts.is_empty() || (is_hungry && self.may_find_work) {
            tokio::task::yield_now().await;
            return Ok(());
        }
        if is_hungry && self.waiting.is_empty() {
            let store = Arc::clone(&self.store);
            self.waiting.spawn(async move { store.wait(LONGEST_WAIT).await });
        }
        let save_at = self.save_again.as_ref().map(|(at, _)| *at);
        tokio::select! {
            Some(woken) = self.waiting.join_next() => {
                self.may_find_work = true;
                return woken.map_err(StoreError::unavailable)?;
            }
            () = self.desk.wake_consumer.notified() => {}
            () = sleep_until(self.renew_at), if !self.held.is_empty() => {}
            () = sleep_until(save_at.unwrap_or(self.renew_at)), if save_at.is_some() => {}
        }
        Ok(())
    }

    /// How many jobs and bytes may be claimed in place of those that are `leaving`.
    fn room(&self, leaving: &[(Claim, Verdict)]) -> Option<(usize, usize)> {
        if self.is_isolating || !self.lined_up.is_empty() {
            return None;
        }
        let freed: usize = leaving.iter().filter_map(|(claim, _)| Some(self.held.get(&claim.id)?.bytes)).sum();
        let window = self.window.size(self.desk.pool.settings().get_max());
        let jobs = (window + leaving.len()).saturating_sub(self.held.len());
        let bytes = (MAX_HELD_BYTES + freed).saturating_sub(self.held_bytes);
        (jobs > 0 && bytes > 0).then_some((jobs, bytes))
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
            match (work.source, judge(&self.settings, &work, ending)) {
                (Source::Store(claim), verdict) => self.verdicts.push((claim, verdict)),
                (Source::Memory(_), Verdict::Acknowledge) => self.desk.left_memory(1),
                (Source::Memory(_), verdict) => self.unsaved.push((work.payload, Some(verdict))),
            }
        }
        is_quiet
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

    /// The verdicts under their current claims. In the order of their ids, a store can treat neighbours as one.
    fn outgoing(&self) -> Vec<(Claim, Verdict)> {
        let with_current = |(first, verdict): &(Claim, Verdict)| Some((self.current(*first)?, verdict.clone()));
        let mut verdicts: Vec<_> = self.verdicts.iter().filter_map(with_current).collect();
        verdicts.sort_by_key(|(claim, _)| claim.id);
        verdicts
    }

    async fn send(&self, verdicts: &[(Claim, Verdict)]) -> Result<(), StoreError> {
        if !verdicts.is_empty() {
            self.report_lost(&self.store.settle(verdicts.to_vec()).await?);
        }
        Ok(())
    }

    fn forget_settled(&mut self, verdicts: &[(Claim, Verdict)]) {
        verdicts.iter().for_each(|(claim, _)| self.forget(claim.id));
        self.verdicts.clear();
    }

    async fn settle(&mut self) -> Result<(), StoreError> {
        let verdicts = self.outgoing();
        self.send(&verdicts).await.map(|()| self.forget_settled(&verdicts))
    }

    fn is_renewal_due(&self) -> bool {
        !self.held.is_empty() && self.renew_at <= Instant::now()
    }

    async fn renew(&mut self) -> Result<(), StoreError> {
        if !self.is_renewal_due() {
            return Ok(());
        }
        let now = Instant::now();
        let mut claims: Vec<_> = self.held.values().map(|held| held.current).collect();
        claims.sort_unstable_by_key(|claim| claim.id);
        let stale = self.store.renew(claims, self.settings.lease).await?;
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
        let _storing = self.desk.storing();
        let jobs = self.unsaved.iter().map(|(payload, _)| NewJob { payload: payload.clone(), key: None }).collect();
        // They were accepted already, so the limit cannot turn them away.
        let appended = self.store.append(jobs, Limits { max_jobs: u64::MAX, ..self.settings.limits }).await?;
        self.save_again = None;
        self.desk.left_memory(self.unsaved.len());
        for ((_, verdict), appended) in self.unsaved.drain(..).zip(appended) {
            if let (Some(verdict), Appended::Stored(id)) = (verdict, appended) {
                self.owed.insert(id, verdict);
            }
        }
        self.may_find_work = true;
        Ok(())
    }

    /// Makes both calls at once, so that they can share a round trip and a sync.
    async fn settle_and_claim(&mut self) -> Result<(), StoreError> {
        let verdicts = self.outgoing();
        let Some((jobs, bytes)) = self.room(&verdicts).filter(|_| self.may_find_work) else {
            return self.settle().await;
        };
        let (appends_ended, start) = (self.desk.appends_ended(), Instant::now());
        self.is_claim_in_doubt = true;
        let (settled, claimed) =
            tokio::join!(biased; self.send(&verdicts), self.store.claim(jobs, bytes, self.settings.lease));
        self.is_claim_in_doubt = claimed.is_err();
        let settled = settled.map(|()| self.forget_settled(&verdicts));
        if self.held.is_empty() {
            self.renew_at = start + self.settings.lease / 3;
        }
        self.line_up(claimed?, appends_ended);
        settled
    }

    fn line_up(&mut self, jobs: Vec<Claimed>, appends_ended: u64) {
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
    }

    /// A crash counts as an attempt of every claimed job, and does not say which job caused it.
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
        let work = |Claimed { claim, attempt, failures, payload, .. }| Work {
            source: Source::Store(claim),
            attempt,
            failures,
            payload,
        };
        if count > 0 {
            self.desk.push(self.lined_up.drain(..count).map(work));
        }
        Ok(())
    }
}
