//! Jobs that record what became of them, to check that every job is accounted for.
//!
//! The records are std's atomics. Loom cannot see them, so they add no ordering to a model.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use corepool::{Error, JobBuilder, Pool, Task, model};

thread_local!(static PROBES: RefCell<Vec<Probe>> = const { RefCell::new(Vec::new()) });

#[derive(Debug, Default)]
struct Record {
    runs: AtomicU64,
    closure_drops: AtomicU64,
    values_made: AtomicU64,
    value_drops: AtomicU64,
    was_refused: AtomicBool,
}

/// Watches one closure.
#[derive(Clone, Debug)]
pub struct Probe(Arc<Record>);

/// What a watched closure returns.
#[derive(Debug)]
pub struct Value(Probe);

struct Captured(Probe);

impl Drop for Value {
    fn drop(&mut self) {
        self.0.0.value_drops.fetch_add(1, Relaxed);
    }
}

impl Drop for Captured {
    fn drop(&mut self) {
        self.0.0.closure_drops.fetch_add(1, Relaxed);
    }
}

impl Probe {
    /// Wraps `body`. When the execution ends, the closure and its value must have been dropped once.
    pub fn watch<F: FnOnce() + Send>(body: F) -> (Self, impl FnOnce() -> Value + Send + use<F>) {
        let probe = Self(Arc::default());
        PROBES.with_borrow_mut(|probes| probes.push(probe.clone()));
        let captured = Captured(probe.clone());
        let closure = move || {
            let probe = captured.0.clone();
            probe.0.runs.fetch_add(1, Relaxed);
            body();
            drop(captured);
            probe.0.values_made.fetch_add(1, Relaxed);
            Value(probe)
        };
        (probe, closure)
    }

    /// Whether the closure has been called.
    pub fn has_run(&self) -> bool {
        self.0.runs.load(Relaxed) > 0
    }

    /// Checks that a job's result agrees with what its closure did, now and when the execution ends.
    pub fn verify(&self, result: Result<Value, Error>) -> Result<(), Error> {
        match &result {
            Ok(value) => assert!(Arc::ptr_eq(&value.0.0, &self.0), "a task gave another job's value"),
            Err(Error::Rejected(_) | Error::Discarded | Error::ShutDown) => self.0.was_refused.store(true, Relaxed),
            Err(_) => {}
        }
        result.map(drop)
    }
}

/// A task and the probe on its closure.
#[derive(Debug)]
pub struct Job {
    /// The task.
    pub task: Task<Value>,
    /// The probe.
    pub probe: Probe,
}

impl Job {
    /// Awaits the task.
    pub fn wait(self) -> Result<(), Error> {
        self.probe.verify(model::block_on(self.task))
    }

    /// Joins the task, which may run the job on this thread.
    pub fn join(self) -> Result<(), Error> {
        self.probe.verify(self.task.join())
    }
}

/// Submits an empty job.
pub fn supply(pool: &Pool) -> Job {
    supply_with(pool.job(), || {})
}

/// Submits `body` with the given options.
pub fn supply_with(options: JobBuilder<'_>, body: impl FnOnce() + Send + 'static) -> Job {
    let (probe, closure) = Probe::watch(body);
    Job { task: options.supply_async(closure), probe }
}

pub(crate) fn total_runs() -> u64 {
    PROBES.with_borrow(|probes| probes.iter().map(|probe| probe.0.runs.load(Relaxed)).sum())
}

pub(crate) fn audit() {
    for Probe(record) in PROBES.take() {
        let most_runs = u64::from(!record.was_refused.load(Relaxed));
        assert!(record.runs.load(Relaxed) <= most_runs, "a job ran twice, or although it was refused: {record:?}");
        assert_eq!(record.closure_drops.load(Relaxed), 1, "a closure was not dropped once");
        assert_eq!(record.value_drops.load(Relaxed), record.values_made.load(Relaxed), "a value was not dropped once");
    }
}
