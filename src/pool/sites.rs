//! Which lines of code use a pool, and what its workers are doing now.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::Location;
use std::time::Duration;

use super::Pool;
use crate::clock::{self, Nanos};
use crate::task::{JobInfo, JobRef, Site};

/// The most call sites that a pool tells apart, and the most named ones beside them.
const MOST_SITES: usize = 128;
const MOST_NAMED: usize = 128;
/// Longer names are told apart by this many bytes.
const LONGEST_NAME: usize = 100;
/// How many sites each worker counts by itself. It hands the oldest one to the pool's table.
const RECENT: usize = 8;
/// A longer queue is judged by this many jobs, evenly spread.
const QUEUE_SAMPLE: usize = 1024;

/// What the jobs from one line of code, with one name, have done in a pool. See [`Pool::call_sites`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// The line that submitted them. `None` gathers the lines past the pool's limit.
    pub location: Option<&'static Location<'static>>,
    /// Their name. `None` also gathers this line's names past the pool's limit.
    pub name: Option<String>,
    /// Jobs that workers ran.
    pub completed: u64,
    /// Their total wait.
    pub wait_time: Duration,
    /// Their total run time.
    pub run_time: Duration,
    /// Jobs that were refused, or went to the rejection policy instead of a worker.
    pub rejected: u64,
    /// Jobs that timed out before they started.
    pub timed_out: u64,
    /// Jobs that are running now.
    pub running: usize,
    /// Jobs that have not started. With more than 1,024 in the pool, it is an estimate.
    pub pending: usize,
}

/// What one worker is doing. See [`Pool::running_jobs`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunningJob {
    /// The job.
    pub job: JobInfo,
    /// The name of the worker's thread.
    pub thread: String,
    /// How long it has been running.
    pub running_for: Duration,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    completed: u64,
    wait_time: u128,
    run_time: u128,
    pub(super) rejected: u64,
    pub(super) timed_out: u64,
    running: usize,
    pending: usize,
}

impl Counts {
    fn merge(&mut self, other: &Self) {
        self.completed += other.completed;
        self.wait_time += other.wait_time;
        self.run_time += other.run_time;
        self.rejected += other.rejected;
        self.timed_out += other.timed_out;
    }
}

#[derive(Clone)]
struct Entry {
    site: Site,
    name: Option<Cow<'static, str>>,
    counts: Counts,
}

/// One worker's latest sites, the newest first.
#[derive(Default)]
pub(super) struct RecentSites(Vec<Entry>);

impl RecentSites {
    #[inline]
    pub(super) fn record(&mut self, job: &JobRef, wait_time: Nanos, run_time: Nanos, table: &mut SiteTable) {
        let (site, name) = (job.site(), &job.options().name);
        let position = self.0.iter().position(|entry| std::ptr::eq(entry.site, site) && entry.name == *name);
        let index = position.unwrap_or_else(|| self.add(site, name.clone(), table));
        let counts = &mut self.0[index].counts;
        counts.completed += 1;
        counts.wait_time += u128::from(wait_time);
        counts.run_time += u128::from(run_time);
    }

    #[cold]
    fn add(&mut self, site: Site, name: Option<Cow<'static, str>>, table: &mut SiteTable) -> usize {
        if self.0.len() == RECENT {
            self.0.pop().into_iter().for_each(|oldest| table.merge(&oldest));
        }
        // The pool decides now whether this site gets a row, so that no count ever changes rows.
        table.counts(site, name.as_deref());
        self.0.insert(0, Entry { site, name, counts: Counts::default() });
        0
    }

    pub(super) fn add_to(&self, table: &mut SiteTable) {
        self.0.iter().for_each(|entry| table.merge(entry));
    }
}

/// Rows are first come, first served, and are never taken away, so every counter only rises.
#[derive(Clone, Default)]
pub(super) struct SiteTable {
    /// By a hash of the line and the name.
    rows: HashMap<u64, Entry>,
    named_rows: usize,
    others: Counts,
}

impl SiteTable {
    pub(super) fn of(&mut self, job: &JobRef) -> &mut Counts {
        self.counts(job.site(), job.options().name.as_deref())
    }

    fn merge(&mut self, entry: &Entry) {
        self.counts(entry.site, entry.name.as_deref()).merge(&entry.counts);
    }

    fn counts(&mut self, site: Site, name: Option<&str>) -> &mut Counts {
        let name = name.map(|name| &name[..(0..=LONGEST_NAME).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0)]);
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((site, name));
        if !self.rows.contains_key(&key) {
            match name {
                Some(_) if self.named_rows == MOST_NAMED => return self.counts(site, None),
                Some(_) => self.named_rows += 1,
                None if self.rows.len() - self.named_rows == MOST_SITES => return &mut self.others,
                None => {}
            }
        }
        let new = || Entry { site, name: name.map(|name| name.to_owned().into()), counts: Counts::default() };
        &mut self.rows.entry(key).or_insert_with(new).counts
    }

    fn into_call_sites(self) -> Vec<CallSite> {
        let row = |location, name: Option<Cow<'_, str>>, counts: Counts| CallSite {
            location,
            name: name.map(Cow::into_owned),
            completed: counts.completed,
            wait_time: clock::total(counts.wait_time),
            run_time: clock::total(counts.run_time),
            rejected: counts.rejected,
            timed_out: counts.timed_out,
            running: counts.running,
            pending: counts.pending,
        };
        let others = Some(row(None, None, self.others)).filter(|others| *others != CallSite::default());
        self.rows.into_values().map(|entry| row(Some(entry.site), entry.name, entry.counts)).chain(others).collect()
    }
}

impl Pool {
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
        let (mut table, running, (sample, pending)) = self.shared().update(|pool| {
            let running: Vec<_> = pool.roster.jobs().chain(&pool.inline).cloned().collect();
            (pool.roster.all_sites(), running, pool.queue.sample(QUEUE_SAMPLE))
        });
        running.iter().for_each(|job| table.of(job).running += 1);
        for (index, job) in sample.iter().enumerate() {
            table.of(job).pending += (index + 1) * pending / sample.len() - index * pending / sample.len();
        }
        let mut sites = table.into_call_sites();
        sites.sort_by_key(|site| std::cmp::Reverse((site.running + site.pending, site.run_time, site.rejected)));
        sites
    }

    /// What each busy worker is running, the longest first.
    pub fn running_jobs(&self) -> Vec<RunningJob> {
        let mut running = self.shared().state.lock().roster.running_jobs();
        running.sort_by_key(|(_, _, started)| *started);
        let (prefix, now) = (&self.shared().thread_name, clock::now());
        let describe = |(job, number, started): (JobRef, u64, Nanos)| RunningJob {
            job: JobInfo(job),
            thread: format!("{prefix}-{number}"),
            running_for: Duration::from_nanos(now.saturating_sub(started)),
        };
        running.into_iter().map(describe).collect()
    }
}
