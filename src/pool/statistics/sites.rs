//! Which lines of code use a pool, and what its workers are doing now.

use std::panic::Location;
use std::time::Duration;

use foldhash::HashMap;

use crate::clock::{self, Nanos};
use crate::task::{JobInfo, JobRef, Site};

/// The most lines that a pool tells apart, and the most names beside them.
const MOST_SITES: usize = 128;
/// Longer names are told apart by this many bytes.
const LONGEST_NAME: usize = 100;

/// What the jobs from one line of code, with one name, have done in a pool. See [`call_sites`](crate::Pool::call_sites).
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

/// What one worker is doing. See [`running_jobs`](crate::Pool::running_jobs).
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

/// The jobs of one row that were run.
#[derive(Clone, Copy, Default)]
pub(super) struct Runs {
    completed: u64,
    wait_time: u128,
    run_time: u128,
}

impl Runs {
    #[inline]
    pub(super) fn add(&mut self, wait_time: Nanos, run_time: Nanos) {
        self.merge(&Self { completed: 1, wait_time: wait_time.into(), run_time: run_time.into() });
    }

    #[inline]
    pub(super) fn merge(&mut self, other: &Self) {
        self.completed += other.completed;
        self.wait_time += other.wait_time;
        self.run_time += other.run_time;
    }

    pub(super) fn write_to(&self, site: &mut CallSite) {
        site.completed = self.completed;
        (site.wait_time, site.run_time) = (clock::total(self.wait_time), clock::total(self.run_time));
    }
}

/// Numbers the rows. They are first come, first served and never taken away, so every counter only rises.
#[derive(Default)]
pub(super) struct SiteTable {
    rows: Vec<CallSite>,
    lines: HashMap<Option<Site>, Line>,
    names: usize,
}

#[derive(Default)]
struct Line {
    unnamed: Option<usize>,
    named: HashMap<Box<str>, usize>,
}

impl SiteTable {
    pub(super) fn row_of(&mut self, job: &JobRef) -> usize {
        let has_room = self.lines.len() < MOST_SITES || self.lines.contains_key(&Some(job.site()));
        let location = has_room.then(|| job.site());
        let line = self.lines.entry(location).or_default();
        let name = job.options().name.as_deref().filter(|_| has_room);
        let name = name.map(|name| &name[..name.floor_char_boundary(LONGEST_NAME)]);
        if let Some(row) = name.and_then(|name| line.named.get(name)) {
            return *row;
        }
        let (name, next) = (name.filter(|_| self.names < MOST_SITES), self.rows.len());
        let row = match name {
            Some(name) => *line.named.entry(name.into()).or_insert(next),
            None => *line.unnamed.get_or_insert(next),
        };
        if row == next {
            self.names += usize::from(name.is_some());
            self.rows.push(CallSite { location, name: name.map(str::to_owned), ..CallSite::default() });
        }
        row
    }

    /// Of their counts, only `rejected` and `timed_out` are kept here.
    pub(super) fn rows(&mut self) -> &mut [CallSite] {
        &mut self.rows
    }
}
