//! The task that claims jobs, keeps their leases, and settles them.
//!
//! It works in rounds. All the jobs that end during one round are settled together in the next.
//!
//! A crash counts as an attempt of every claimed job, and does not say which job caused it. A job whose last attempt
//! ended in a crash is therefore only a *suspect*. It runs once more, alone and marked in the store, and becomes a dead
//! letter only if the process crashes again.

mod runtime_end;
mod verdict;
mod window;

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::verdict::verdict_for;
use self::window::Window;
use super::builder::Settings;
use super::ready_queue::{AppendGuard, ReadyQueue, Source, Work};
use super::store::{Appended, Claim, Claimed, Limits, NewJob, Store, StoreError, Verdict};

const MAX_LEASED_BYTES: usize = 64 << 20;
/// The consumer asks the store again after this long, even if nothing has woken it.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A pool does not announce a higher limit, so a consumer that has claimed all that it may looks again this often.
const LIMIT_CHECK: Duration = Duration::from_millis(100);
/// The pauses between calls to a store that keeps failing.
const OUTAGE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(LONGEST_WAIT)
    .without_max_times();
/// A shutdown that has no job left running gives up on the store after this many failed rounds.
const LAST_TRIES: u32 = 3;
const CRASHED: &str = "its process died, or lost its lease, while it ran alone on its last attempt";

/// The store's error that made a shutdown give up, and the payloads that were only in memory.
pub(super) type Unsaved = (StoreError, Vec<Vec<u8>>);

/// A job that this consumer has claimed and not yet settled.
struct LeasedJob {
    /// The claim under which the job was dispatched. Its outcome comes back under this one.
    first: Claim,
    /// The claim that the store knows. It differs from `first` if the lease ended and this consumer claimed the job
    /// again.
    current: Claim,
    bytes: usize,
}

pub(super) struct Consumer {
    settings: Settings,
    store: Arc<dyn Store>,
    queue: Arc<ReadyQueue>,
    window: Window,
    leased: HashMap<u64, LeasedJob>,
    leased_bytes: usize,
    renew_at: Instant,
    /// Claimed jobs that cannot go to the ready queue yet, because the first is a suspect and must run alone.
    undispatched: VecDeque<Claimed>,
    /// Whether a suspect is running alone.
    is_isolating: bool,
    verdicts: Vec<(Claim, Verdict)>,
    /// Jobs from memory that must reach the store, each with how it ended if it ran.
    unsaved: Vec<(Vec<u8>, Option<Verdict>)>,
    /// When to try again after the store has refused `unsaved`. Meanwhile the guard keeps new jobs from skipping the
    /// store.
    save_again: Option<(Instant, AppendGuard)>,
    /// The verdicts of jobs that failed in memory and were then stored, by id. Each is applied when its job is claimed.
    deferred_verdicts: HashMap<u64, Verdict>,
    may_find_work: bool,
    /// The last claim got no reply, so the store may think that this consumer holds more jobs.
    is_claim_in_doubt: bool,
    /// Holds the call to `Store::wait`, so that other events do not cancel it.
    waiting: JoinSet<Result<(), StoreError>>,
}

impl Consumer {
    pub(super) fn new(settings: Settings, store: Arc<dyn Store>, queue: Arc<ReadyQueue>) -> Self {
        Self {
            settings,
            store,
            queue,
            window: Window::new(),
            leased: HashMap::new(),
            leased_bytes: 0,
            renew_at: Instant::now(),
            undispatched: VecDeque::new(),
            is_isolating: false,
            verdicts: Vec::new(),
            unsaved: Vec::new(),
            save_again: None,
            deferred_verdicts: HashMap::new(),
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
            let is_closed = self.queue.is_closed();
            if is_closed {
                self.take_back();
            }
            let is_idle = self.collect();
            let is_last_round = is_closed && is_idle;
            let mut outcome = if is_closed { self.closing_round().await } else { self.round(is_idle).await };
            if outcome.is_ok() {
                if self.leased.is_empty() {
                    self.queue.idle.notify_waiters();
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
                        self.leased.clear();
                        self.is_claim_in_doubt = false;
                        self.queue.left_memory(self.unsaved.len());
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

    async fn round(&mut self, is_idle: bool) -> Result<(), StoreError> {
        // Renewals and other verdicts than acknowledgements go first. Sent together with a claim, they could let it
        // find jobs that this consumer still has.
        if self.is_renewal_due() || self.verdicts.iter().any(|(_, verdict)| *verdict != Verdict::Acknowledge) {
            // Both are tried: a store that is too full for one may take the other, and settling makes room.
            self.settle().await.and(self.renew().await)?;
        }
        // A failure to save does not end the round, since draining the store may be what makes room.
        if self.save_again.as_ref().is_none_or(|(at, _)| *at <= Instant::now())
            && let Err(error) = self.save().await
        {
            if self.save_again.is_none() {
                let backlog = &*self.settings.name;
                tracing::warn!(backlog, %error, "jobs that failed in memory cannot be stored; trying until they are");
            }
            self.save_again = Some((Instant::now() + LONGEST_WAIT, self.queue.begin_append()));
        }
        self.is_isolating &= !is_idle;
        let is_idle = is_idle && !self.undispatched.is_empty();
        self.settle_and_claim().await?;
        self.dispatch(is_idle).await
    }

    async fn closing_round(&mut self) -> Result<(), StoreError> {
        self.settle().await.and(self.renew().await).and(self.save().await)?;
        if mem::take(&mut self.is_claim_in_doubt) {
            // An empty claim frees the jobs of the unanswered one. If it fails, they wait for their lease to end.
            drop(self.store.claim(0, 0, self.settings.lease).await);
        }
        Ok(())
    }

    async fn next_event(&mut self, is_closed: bool) -> Result<(), StoreError> {
        let has_room = !is_closed && self.room(&[]).is_some();
        if !self.verdicts.is_empty() || (has_room && self.may_find_work) {
            tokio::task::yield_now().await;
            return Ok(());
        }
        if has_room && self.waiting.is_empty() {
            let store = Arc::clone(&self.store);
            self.waiting.spawn(async move { store.wait(LONGEST_WAIT).await });
        }
        let save_at = self.save_again.as_ref().map(|(at, _)| *at);
        tokio::select! {
            Some(woken) = self.waiting.join_next() => {
                self.may_find_work = true;
                return woken.map_err(StoreError::unavailable)?;
            }
            () = self.queue.wake_consumer.notified() => {}
            () = sleep_until(self.renew_at), if !self.leased.is_empty() => {}
            () = sleep(LIMIT_CHECK), if !has_room && !is_closed => {}
            () = sleep_until(save_at.unwrap_or(self.renew_at)), if save_at.is_some() => {}
        }
        Ok(())
    }

    /// How many jobs and bytes may be claimed in place of those that are `leaving`.
    fn room(&self, leaving: &[(Claim, Verdict)]) -> Option<(usize, usize)> {
        if self.is_isolating || !self.undispatched.is_empty() {
            return None;
        }
        let freed: usize = leaving.iter().filter_map(|(claim, _)| Some(self.leased.get(&claim.id)?.bytes)).sum();
        let window = self.window.size(self.queue.pool.limit());
        let jobs = (window + leaving.len()).saturating_sub(self.leased.len());
        let bytes = (MAX_LEASED_BYTES + freed).saturating_sub(self.leased_bytes);
        (jobs > 0 && bytes > 0).then_some((jobs, bytes))
    }

    /// Takes back every job that has not started, to be released to the store or saved there.
    fn take_back(&mut self) {
        for work in self.queue.withdraw(|_| true) {
            match work.source {
                Source::Store(claim) => self.verdicts.push((claim, Verdict::Release)),
                Source::Memory(_) => self.unsaved.push((work.payload, None)),
            }
        }
        self.verdicts.extend(self.undispatched.drain(..).map(|job| (job.claim, Verdict::Release)));
    }

    /// Gives each job that has ended its verdict. Returns true if no other job is ready or running.
    fn collect(&mut self) -> bool {
        let (ended, is_idle) = self.queue.collect();
        self.window.record(ended.len());
        for (work, outcome) in ended {
            match (work.source, verdict_for(&self.settings, &work, outcome)) {
                (Source::Store(claim), verdict) => self.verdicts.push((claim, verdict)),
                (Source::Memory(_), Verdict::Acknowledge) => self.queue.left_memory(1),
                (Source::Memory(_), verdict) => self.unsaved.push((work.payload, Some(verdict))),
            }
        }
        is_idle
    }

    /// The claim to use for the job that was handed out under `first`, unless it has been lost.
    fn current(&self, first: Claim) -> Option<Claim> {
        self.leased.get(&first.id).filter(|leased| leased.first == first).map(|leased| leased.current)
    }

    fn forget(&mut self, id: u64) {
        self.leased_bytes -= self.leased.remove(&id).map_or(0, |leased| leased.bytes);
    }

    fn report_lost(&self, stale: &[Claim]) {
        if !stale.is_empty() {
            let backlog = &*self.settings.name;
            tracing::warn!(backlog, jobs = stale.len(), "claims were lost, so their jobs may run twice");
        }
    }

    /// The verdicts under their current claims, sorted by id so that a store can handle consecutive jobs together.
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
        !self.leased.is_empty() && self.renew_at <= Instant::now()
    }

    async fn renew(&mut self) -> Result<(), StoreError> {
        if !self.is_renewal_due() {
            return Ok(());
        }
        let now = Instant::now();
        let mut claims: Vec<_> = self.leased.values().map(|leased| leased.current).collect();
        claims.sort_unstable_by_key(|claim| claim.id);
        let stale = self.store.renew(claims, self.settings.lease).await?;
        self.renew_at = now + self.settings.lease / 3;
        if !stale.is_empty() {
            self.report_lost(&stale);
            stale.iter().for_each(|claim| self.forget(claim.id));
            self.undispatched.retain(|job| self.leased.contains_key(&job.claim.id));
            self.queue.withdraw(|source| matches!(source, Source::Store(claim) if self.current(claim).is_none()));
            // The ready queue may now be idle, and then no job would end and wake this task.
            self.queue.wake_consumer.notify_one();
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<(), StoreError> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let _append_guard = self.queue.begin_append();
        let jobs = self.unsaved.iter().map(|(payload, _)| NewJob { payload: payload.clone(), key: None }).collect();
        // They were accepted already, so the limit cannot turn them away.
        let appended = self.store.append(jobs, Limits { max_jobs: u64::MAX, ..self.settings.limits }).await?;
        self.save_again = None;
        self.queue.left_memory(self.unsaved.len());
        for ((_, verdict), appended) in self.unsaved.drain(..).zip(appended) {
            if let (Some(verdict), Appended::Stored(id)) = (verdict, appended) {
                self.deferred_verdicts.insert(id, verdict);
            }
        }
        self.may_find_work = true;
        Ok(())
    }

    /// Settles and claims concurrently, so that the two calls can share a round trip and a disk sync.
    async fn settle_and_claim(&mut self) -> Result<(), StoreError> {
        let verdicts = self.outgoing();
        let Some((jobs, bytes)) = self.room(&verdicts).filter(|_| self.may_find_work) else {
            return self.settle().await;
        };
        let (appends_ended, start) = (self.queue.appends_ended(), Instant::now());
        self.is_claim_in_doubt = true;
        let (settled, claimed) =
            tokio::join!(biased; self.send(&verdicts), self.store.claim(jobs, bytes, self.settings.lease));
        self.is_claim_in_doubt = claimed.is_err();
        let settled = settled.map(|()| self.forget_settled(&verdicts));
        if self.leased.is_empty() {
            self.renew_at = start + self.settings.lease / 3;
        }
        self.accept_claimed(claimed?, appends_ended);
        settled
    }

    fn accept_claimed(&mut self, jobs: Vec<Claimed>, appends_ended: u64) {
        self.may_find_work = !jobs.is_empty();
        self.queue.set_caught_up(jobs.is_empty().then_some(appends_ended));
        if jobs.is_empty() {
            // Any job whose verdict was deferred has been claimed by another consumer.
            self.deferred_verdicts.clear();
        }
        for job in jobs {
            let (claim, bytes) = (job.claim, job.payload.len());
            if let Some(leased) = self.leased.get_mut(&claim.id) {
                leased.current = claim;
                continue;
            }
            self.leased.insert(claim.id, LeasedJob { first: claim, current: claim, bytes });
            self.leased_bytes += bytes;
            if let Some(verdict) = self.deferred_verdicts.remove(&claim.id) {
                self.verdicts.push((claim, verdict));
            } else if job.isolated {
                let backlog = &*self.settings.name;
                tracing::error!(backlog, id = claim.id, "a job crashed, and is now a dead letter");
                self.verdicts.push((claim, Verdict::Bury(CRASHED.to_owned())));
            } else {
                self.undispatched.push_back(job);
            }
        }
        if !self.undispatched.is_empty() && self.is_suspect(&self.undispatched[0]) {
            // The suspect can start once nothing else runs, which the next round checks.
            self.queue.wake_consumer.notify_one();
        }
    }

    fn is_suspect(&self, job: &Claimed) -> bool {
        job.lapsed && job.attempt >= self.settings.attempts
    }

    /// Moves claimed jobs to the ready queue in order. A suspect goes only when `is_idle`, and nothing follows until
    /// it has ended.
    async fn dispatch(&mut self, is_idle: bool) -> Result<(), StoreError> {
        if self.is_isolating {
            return Ok(());
        }
        let mut count = self.undispatched.iter().take_while(|job| !self.is_suspect(job)).count();
        if count == 0
            && is_idle
            && let Some(claim) = self.undispatched.front().and_then(|job| self.current(job.claim))
        {
            if !self.store.settle(vec![(claim, Verdict::Isolate)]).await?.is_empty() {
                self.undispatched.pop_front();
                self.forget(claim.id);
                self.queue.wake_consumer.notify_one();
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
            self.queue.push(self.undispatched.drain(..count).map(work));
        }
        Ok(())
    }
}
