//! Looking at a pool.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Pool;
use crate::clock::{self, Nanos};
use crate::pool::driver::Shared;
use crate::pool::statistics::{CallSite, PeakTracker, Peaks, RunningJob, Stats};
use crate::sync::PerProcess;
use crate::task::{JobInfo, JobRef};

/// A longer queue is judged by this many jobs, evenly spread.
const QUEUE_SAMPLE: usize = 1024;

impl Pool {
    /// Takes a consistent snapshot of the pool's sizes, counters and histograms.
    pub fn stats(&self) -> Stats {
        self.shared().stats()
    }

    /// How many jobs the pool would run at once, as things stand. On a pool of fixed size, that is `max`.
    ///
    /// Size a window of work in flight by this. Keep the window a few times larger, so that an adaptive
    /// pool always has a job with which to try a higher limit.
    pub fn limit(&self) -> usize {
        self.shared().limit()
    }

    /// What each line of code that submits to this pool has done, and has in it now.
    ///
    /// Those with the most jobs in the pool come first, then those with the most run time. Jobs from
    /// one line are told apart by the first 100 bytes of their [name](crate::JobBuilder::name). A pool
    /// keeps 128 lines and 128 names, the first that it meets, and gathers the rest.
    ///
    /// ```
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// pool.job().name("thumbnail").supply_async(|| ()).join()?;
    /// let site = &pool.call_sites()[0];
    /// assert_eq!((site.name.as_deref(), site.completed), (Some("thumbnail"), 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn call_sites(&self) -> Vec<CallSite> {
        let (running, sample, pending) = self.shared().update(|pool| pool.sample_jobs(QUEUE_SAMPLE));
        self.shared().recorder().call_sites(&running, &sample, pending)
    }

    /// What each busy worker is running, the longest first.
    pub fn running_jobs(&self) -> Vec<RunningJob> {
        let (mut running, now) = (self.shared().running_jobs(), clock::now());
        running.sort_by_key(|(_, _, started)| *started);
        let describe = |(job, number, started): (JobRef, u64, Nanos)| RunningJob {
            job: JobInfo(job),
            thread: self.shared().thread_name(number),
            running_for: Duration::from_nanos(now.saturating_sub(started)),
        };
        running.into_iter().map(describe).collect()
    }

    /// The most busy workers and the longest queue since the last call, or since the pool was built.
    ///
    /// Each call starts a new period. If several callers want periods of their own, use
    /// [`watch_peaks`](Pool::watch_peaks).
    pub fn take_peaks(&self) -> Peaks {
        self.shared().update(|pool| pool.peaks().take(PeakTracker::FIRST_WATCHER))
    }

    /// Starts a series of periods that no other caller disturbs.
    ///
    /// ```
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// let mut peaks = pool.watch_peaks();
    /// pool.supply_async(|| ()).join()?;
    /// assert_eq!(peaks.take().busy.value, 1);
    /// assert_eq!(peaks.take().busy.value, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watch_peaks(&self) -> PeakWatcher {
        let key = self.shared().update(|pool| pool.peaks().add_watcher());
        PeakWatcher { pool: PerProcess::new(Arc::downgrade(&self.shared().arc())), key }
    }
}

/// Reads a pool's peaks, period by period. It does not keep the pool alive. See [`Pool::watch_peaks`].
pub struct PeakWatcher {
    pool: PerProcess<Weak<Shared>>,
    key: usize,
}

impl PeakWatcher {
    /// In a forked child, the pool that this watched has gone.
    fn pool(&self) -> Option<Arc<Shared>> {
        self.pool.get_or_inherit(|_| Weak::new()).upgrade()
    }

    /// The peaks since the last call, or since this was made. They are zero once the pool has gone.
    pub fn take(&mut self) -> Peaks {
        match self.pool() {
            Some(pool) => pool.update(|pool| pool.peaks().take(self.key)),
            None => PeakTracker::new().take(PeakTracker::FIRST_WATCHER),
        }
    }
}

impl Drop for PeakWatcher {
    fn drop(&mut self) {
        if let Some(pool) = self.pool() {
            pool.update(|pool| pool.peaks().remove_watcher(self.key));
        }
    }
}

impl fmt::Debug for PeakWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PeakWatcher").finish_non_exhaustive()
    }
}
