//! A backlog's settings, and starting its tasks.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use super::consumer::Consumer;
use super::error::SetupError;
use super::ready_queue::{Outcome, ReadyQueue};
use super::store::{Limits, Store};
use super::{Backlog, Delivery};
use crate::Pool;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const YEAR: Duration = DAY.saturating_mul(365);

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) name: Arc<str>,
    pub(super) attempts: u32,
    pub(super) lease: Duration,
    pub(super) first_retry: Duration,
    pub(super) longest_retry: Duration,
    pub(super) limits: Limits,
    pub(super) max_payload: usize,
    pub(super) spill: bool,
}

impl Settings {
    fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            attempts: 5,
            lease: Duration::from_secs(30),
            first_retry: Duration::from_secs(1),
            longest_retry: Duration::from_secs(300),
            limits: Limits { max_jobs: 10_000_000, key_retention: DAY },
            max_payload: 1 << 20,
            spill: false,
        }
    }

    /// How long a job that has just failed waits, if it had failed `earlier_failures` times before.
    pub(super) fn retry_delay(&self, earlier_failures: u32) -> Duration {
        let backoff = ExponentialBuilder::new().with_min_delay(self.first_retry).with_max_delay(self.longest_retry);
        // Even a nanosecond passes the longest delay allowed within 64 doublings.
        let doublings = earlier_failures.min(64) as usize;
        backoff.without_max_times().build().nth(doublings).unwrap_or(self.longest_retry)
    }
}

/// Sets up a [`Backlog`] of jobs of type `T`. No setter panics: a bad value is an error at the end.
#[must_use = "nothing runs until `start` or `producer`"]
pub struct Builder<T> {
    settings: Settings,
    store: Arc<dyn Store>,
    job: std::marker::PhantomData<fn(T)>,
}

impl<T> Builder<T> {
    pub(super) fn new(name: String, store: Arc<dyn Store>) -> Self {
        Self { settings: Settings::new(&name), store, job: std::marker::PhantomData }
    }

    /// How often a job may fail, panic or crash before it is a dead letter. The default is 5.
    ///
    /// Crashes and failures are counted apart, since another job may have caused the crash.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.settings.attempts = attempts;
        self
    }

    /// How long a dead consumer's jobs stay claimed, from 100 ms to a day. The default is 30 seconds.
    ///
    /// A live consumer renews its leases, so jobs may take longer than this.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// The delay before the first retry, which then doubles up to `longest`. The defaults are a second and
    /// five minutes.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.settings.first_retry, self.settings.longest_retry) = (first, longest);
        self
    }

    /// The most unfinished jobs and dead letters, together. The default is ten million.
    pub fn max_jobs(mut self, jobs: u64) -> Self {
        self.settings.limits.max_jobs = jobs;
        self
    }

    /// The most bytes of JSON in one job, up to 64 MiB. The default is 1 MiB.
    pub fn max_payload(mut self, bytes: usize) -> Self {
        self.settings.max_payload = bytes;
        self
    }

    /// How long after it was enqueued a finished job's key still turns duplicates away. The default is a day.
    pub fn key_retention(mut self, retention: Duration) -> Self {
        self.settings.limits.key_retention = retention;
        self
    }

    /// Lets [`enqueue`](Backlog::enqueue) skip the store while the pool has room and no stored job waits.
    ///
    /// **A crash loses the jobs that are only in memory.** [`shutdown`](Backlog::shutdown) stores them, and so
    /// does the end of the runtime.
    pub fn spill(mut self) -> Self {
        self.settings.spill = true;
        self
    }

    /// Starts running the store's jobs on `pool`, those left from earlier runs first.
    ///
    /// `handler` may block. A job may reach it more than once, so it should be idempotent.
    ///
    /// # Errors
    ///
    /// A setting is out of range, or there is no current tokio runtime.
    pub fn start<F, E>(self, pool: &Pool, handler: F) -> Result<Backlog<T>, SetupError>
    where
        T: DeserializeOwned,
        F: Fn(T, Delivery) -> Result<(), E> + Send + Sync + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let runtime = self.validate()?;
        let run = move |payload: &[u8], delivery| match serde_json::from_slice(payload) {
            Ok(job) => match handler(job, delivery) {
                Ok(()) => Outcome::Done,
                Err(error) => Outcome::Failed(with_causes(&*error.into())),
            },
            Err(error) => Outcome::Undecodable(without_values(&error)),
        };
        let queue = Arc::new(ReadyQueue::new(pool.clone(), &self.settings.name, Box::new(run)));
        runtime.spawn(Arc::clone(&queue).submit_tickets());
        let consumer = Consumer::new(self.settings.clone(), Arc::clone(&self.store), Arc::clone(&queue));
        let consumer = runtime.spawn(consumer.run());
        Ok(Backlog::new(&runtime, self.settings, self.store, Some((queue, consumer))))
    }

    /// Gives a backlog that only enqueues, for consumers elsewhere.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start), and if [`spill`](Self::spill) was chosen.
    pub fn producer(self) -> Result<Backlog<T>, SetupError> {
        if self.settings.spill {
            return Err(SetupError("`spill` needs a pool: use `start`"));
        }
        Ok(Backlog::new(&self.validate()?, self.settings, self.store, None))
    }

    fn validate(&self) -> Result<Handle, SetupError> {
        let Settings { name, attempts, lease, first_retry, longest_retry, limits, max_payload, .. } = &self.settings;
        let rules = [
            (!name.is_empty(), "the name must not be empty"),
            (*attempts > 0, "`attempts` must be at least 1"),
            ((Duration::from_millis(100)..=DAY).contains(lease), "`lease` must be from 100 ms to a day"),
            (first_retry <= longest_retry, "`backoff` must not start above its longest delay"),
            (*longest_retry <= YEAR, "`backoff` must be at most a year"),
            (limits.max_jobs > 0, "`max_jobs` must be at least 1"),
            (limits.key_retention <= YEAR, "`key_retention` must be at most a year"),
            ((1..=64 << 20).contains(max_payload), "`max_payload` must be from 1 byte to 64 MiB"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(SetupError(rule)),
            None => Handle::try_current().map_err(|_| SetupError("a backlog must start inside a tokio runtime")),
        }
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Describes a decoding error without quoting the payload, since errors are shown to people who may not see payloads.
fn without_values(error: &serde_json::Error) -> String {
    let cause = match error.to_string() {
        message if message.starts_with("missing field `") => message,
        _ if error.is_data() => format!("its JSON does not fit the type at column {}", error.column()),
        syntax => syntax,
    };
    format!("the job cannot be decoded: {cause}")
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.take(16).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retry_delay_doubles_up_to_the_longest() {
        let seconds = [0, 1, 2, 8, 9, u32::MAX].map(|failures| Settings::new("test").retry_delay(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 256, 300, 300]);
        let widest = Settings { first_retry: Duration::from_nanos(1), longest_retry: YEAR, ..Settings::new("test") };
        assert_eq!(widest.retry_delay(u32::MAX), YEAR);
    }
}
