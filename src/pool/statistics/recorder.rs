//! Histograms and call sites, apart from the pool's lock.
//!
//! Each worker writes to a record of its own, whose lock only a reader ever contends for. The worker keeps
//! it locked until the job has been counted, and a reader locks them all while it reads the counters, so the
//! two agree. Locks are taken in this order: the list of records, a record, the pool's.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::sites::{Runs, SiteTable};
use super::{CallSite, Ending, Histogram, Sample, Stats, Unrun, Usage};
use crate::clock::Nanos;
use crate::sync::{Mutex, Padded};
use crate::task::{JobRef, Site};

/// How many call sites a worker finds without asking the pool's table.
const CACHED_SITES: usize = 8;

pub(in crate::pool) struct Recorder {
    records: Mutex<Records>,
    sites: Mutex<SiteTable>,
}

#[derive(Default)]
struct Records {
    workers: Slab<Arc<Padded<Mutex<Record>>>>,
    /// The jobs of workers that have gone, and those that ran inside a `join`.
    others: Record,
}

#[derive(Clone, Default)]
struct Record {
    /// By row of the table of call sites.
    sites: Vec<Runs>,
    wait_time: Histogram,
    run_time: Histogram,
    usage: Option<Usage>,
}

impl Record {
    #[inline]
    fn site(&mut self, row: usize) -> &mut Runs {
        if self.sites.len() <= row {
            self.sites.resize(row + 1, Runs::default());
        }
        &mut self.sites[row]
    }

    #[inline]
    fn add(&mut self, row: usize, wait_time: Nanos, run_time: Nanos) {
        self.site(row).add(wait_time, run_time);
        self.wait_time.record(wait_time);
        self.run_time.record(run_time);
    }

    fn add_usage(&mut self, more: Usage) {
        let usage = self.usage.get_or_insert_default();
        usage.jobs += more.jobs;
        usage.computing += more.computing;
        usage.blocked += more.blocked;
    }

    fn merge(&mut self, other: &Self) {
        other.sites.iter().enumerate().for_each(|(row, runs)| self.site(row).merge(runs));
        self.wait_time.merge(&other.wait_time);
        self.run_time.merge(&other.run_time);
        other.usage.into_iter().for_each(|usage| self.add_usage(usage));
    }
}

impl Recorder {
    pub(in crate::pool) fn new() -> Self {
        Self { records: Mutex::new(Records::default()), sites: Mutex::new(SiteTable::default()) }
    }

    pub(in crate::pool) fn add_worker(&self) -> WorkerRecorder<'_> {
        let record = Arc::new(Padded(Mutex::new(Record::default())));
        let key = self.records.lock().workers.insert(record.clone());
        WorkerRecorder { pool: self, record, key, rows: Vec::new() }
    }

    /// Like [`WorkerRecorder::record`], for a job that is not a worker's own.
    pub(in crate::pool) fn record(&self, job: &JobRef, ending: Ending) -> Option<impl Sized + use<'_>> {
        let Ending::Ran { wait_time, run_time, .. } = ending else { return None };
        let row = self.sites.lock().row_of(job);
        let mut records = self.records.lock();
        records.others.add(row, wait_time, run_time);
        Some(records)
    }

    pub(in crate::pool) fn unrun(&self, job: &JobRef, why: Unrun) {
        let counter: fn(&mut CallSite) -> &mut u64 = match why {
            Unrun::Cancelled | Unrun::Abandoned => return,
            Unrun::TimedOut | Unrun::Shed => |site| &mut site.timed_out,
            Unrun::Rejected | Unrun::Discarded | Unrun::Diverted | Unrun::RanOnCaller => |site| &mut site.rejected,
        };
        let mut sites = self.sites.lock();
        let row = sites.row_of(job);
        *counter(&mut sites.rows()[row]) += 1;
    }

    /// Calls `read` while no job can be counted, and adds up the records as they were then.
    fn total<T>(&self, read: impl FnOnce() -> T) -> (Record, T) {
        let records = self.records.lock();
        let workers: Vec<_> = records.workers.iter().map(|(_, record)| record.lock()).collect();
        let (output, mut total) = (read(), records.others.clone());
        workers.into_iter().for_each(|record| total.merge(&record));
        (total, output)
    }

    /// Adds the histograms and the usage to what `read` gives. It must not run users' code.
    pub(in crate::pool) fn complete(&self, read: impl FnOnce() -> Stats) -> Stats {
        let (Record { wait_time, run_time, usage, .. }, stats) = self.total(read);
        Stats { wait_time, run_time, usage, ..stats }
    }

    /// `sample` stands for `pending` jobs in all.
    pub(in crate::pool) fn call_sites(&self, running: &[JobRef], sample: &[JobRef], pending: usize) -> Vec<CallSite> {
        let ((total, ()), mut table) = (self.total(|| ()), self.sites.lock());
        let [running, sample] = [running, sample].map(|jobs| Vec::from_iter(jobs.iter().map(|job| table.row_of(job))));
        let mut sites = table.rows().to_vec();
        drop(table);
        total.sites.iter().zip(&mut sites).for_each(|(runs, site)| runs.write_to(site));
        running.into_iter().for_each(|row| sites[row].running += 1);
        for (index, row) in sample.iter().enumerate() {
            sites[*row].pending += (index + 1) * pending / sample.len() - index * pending / sample.len();
        }
        sites.sort_by_key(|site| std::cmp::Reverse((site.running + site.pending, site.run_time, site.rejected)));
        sites
    }
}

/// Dropping it hands its record to the pool.
pub(in crate::pool) struct WorkerRecorder<'a> {
    pool: &'a Recorder,
    record: Arc<Padded<Mutex<Record>>>,
    key: usize,
    /// The rows of its latest call sites, the newest first.
    rows: Vec<(Site, Option<Cow<'static, str>>, usize)>,
}

impl<'a> WorkerRecorder<'a> {
    /// Records a job, if it ran. Keep what this returns until the pool has counted the job.
    #[inline]
    pub(in crate::pool) fn record(&mut self, job: &JobRef, ending: Ending) -> Option<impl Sized + use<'_, 'a>> {
        let Ending::Ran { wait_time, run_time, .. } = ending else { return None };
        let (site, name) = (job.site(), &job.options().name);
        let known = self.rows.iter().find(|known| std::ptr::eq(known.0, site) && known.1 == *name).map(|known| known.2);
        let row = known.unwrap_or_else(|| self.look_up(job));
        let mut record = self.record.lock();
        record.add(row, wait_time, run_time);
        Some(record)
    }

    #[cold]
    fn look_up(&mut self, job: &JobRef) -> usize {
        let row = self.pool.sites.lock().row_of(job);
        self.rows.truncate(CACHED_SITES - 1);
        self.rows.insert(0, (job.site(), job.options().name.clone(), row));
        row
    }

    pub(in crate::pool) fn measured(&self, sample: &Sample) {
        if sample.is_measured {
            let [computing, blocked] = [sample.computing, sample.blocked].map(Duration::from_nanos);
            self.record.lock().add_usage(Usage { jobs: sample.jobs, computing, blocked });
        }
    }
}

impl Drop for WorkerRecorder<'_> {
    fn drop(&mut self) {
        let records = &mut *self.pool.records.lock();
        records.others.merge(&records.workers.remove(self.key).lock());
    }
}
