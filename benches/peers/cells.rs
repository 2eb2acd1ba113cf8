//! The workloads.

use serde::{Deserialize, Serialize};

use crate::jobs::Job;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// The submitters share out 10,000 jobs, submit them all, then await them all.
    Burst,
    /// Each submitter awaits one job at a time.
    RoundTrip,
    /// Each submitter awaits this many jobs at a time, under a timeout.
    FanOut(usize),
    /// One job every 2 ms.
    Paced,
    /// No job for a while, after a burst.
    Idle,
    /// This many jobs queue up behind blocked workers, and then run.
    Backlog(usize),
}

/// What the submitters run on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Driver {
    MultiThread,
    CurrentThread,
    PlainThreads,
}

/// corepool's queue. The peers have only one kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueKind {
    Default,
    Bounded,
    Unbounded,
    /// By priority, with every job at the default one.
    Priority,
    /// By priority, with jobs at four levels in turn.
    FourPriorities,
    Handoff,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub shape: Shape,
    pub job: Job,
    pub threads: usize,
    pub submitters: usize,
    pub driver: Driver,
    pub queue: QueueKind,
}

const BURST: Cell = Cell {
    shape: Shape::Burst,
    job: Job::Empty,
    threads: 8,
    submitters: 1,
    driver: Driver::MultiThread,
    queue: QueueKind::Default,
};
const ROUND_TRIP: Cell = Cell { shape: Shape::RoundTrip, ..BURST };
const FAN_OUT: Cell = Cell { shape: Shape::FanOut(3), submitters: 64, ..BURST };
const COMPUTE: Cell = Cell { job: Job::Compute { micros: 6 }, ..FAN_OUT };
const SLEEP: Cell = Cell { job: Job::Sleep { micros: 1_000 }, threads: 200, ..FAN_OUT };

pub fn headline() -> Vec<Cell> {
    let compute = |micros| Cell { job: Job::Compute { micros }, ..FAN_OUT };
    let backlog = |jobs| Cell { shape: Shape::Backlog(jobs), queue: QueueKind::Unbounded, ..BURST };
    let mut cells = vec![BURST, ROUND_TRIP, FAN_OUT, compute(5), compute(20), compute(50), SLEEP];
    cells.extend([Shape::Paced, Shape::Idle].map(|shape| Cell { shape, ..BURST }));
    cells.push(backlog(1_000_000));
    cells
}

pub fn backlogs() -> Vec<Cell> {
    let backlog = |jobs| Cell { shape: Shape::Backlog(jobs), queue: QueueKind::Unbounded, ..BURST };
    [10_000, 100_000, 1_000_000, 10_000_000].map(backlog).into()
}

/// Varies one thing at a time.
pub fn sweep() -> Vec<Cell> {
    let mut cells = Vec::new();
    for base in [BURST, ROUND_TRIP, FAN_OUT, COMPUTE] {
        cells.extend([2, 32, 256].map(|threads| Cell { threads, ..base }));
        cells.extend([1, 4, 16, 256].map(|submitters| Cell { submitters, ..base }).into_iter().filter(|c| *c != base));
        cells.extend([Driver::CurrentThread, Driver::PlainThreads].map(|driver| Cell { driver, ..base }));
        cells.extend(
            [QueueKind::Bounded, QueueKind::Unbounded, QueueKind::Priority, QueueKind::FourPriorities]
                .map(|queue| Cell { queue, ..base }),
        );
    }
    // A hand-off needs a thread for every job in flight.
    cells
        .extend([ROUND_TRIP, Cell { threads: 256, ..COMPUTE }, SLEEP].map(|c| Cell { queue: QueueKind::Handoff, ..c }));
    cells.extend([10, 50].map(|width| Cell { shape: Shape::FanOut(width), ..COMPUTE }));
    for threads in [8, 256] {
        let compute = [1, 35, 200, 10_000].map(|micros| Job::Compute { micros });
        let sleep = [10, 100, 10_000].map(|micros| Job::Sleep { micros });
        let mixed = [10, 100, 1_000].map(|sleep_one_in| Job::Mixed { sleep_one_in });
        for job in compute.into_iter().chain(sleep).chain(mixed) {
            let submitters = if job == (Job::Compute { micros: 10_000 }) { 4 } else { FAN_OUT.submitters };
            cells.push(Cell { job, threads, submitters, ..FAN_OUT });
        }
    }
    cells
}

impl Cell {
    pub fn name(&self) -> String {
        let (shape, usual_submitters) = match self.shape {
            Shape::Burst => ("burst".into(), 1),
            Shape::RoundTrip => ("round trip".into(), 1),
            Shape::FanOut(3) => ("fan-out".into(), FAN_OUT.submitters),
            Shape::FanOut(width) => (format!("fan-out of {width}"), FAN_OUT.submitters),
            Shape::Paced => ("one job every 2 ms".into(), 1),
            Shape::Idle => ("idle, per ms".into(), 1),
            Shape::Backlog(jobs) => return format!("backlog of {jobs}"),
        };
        let parts = [
            Some(shape),
            (self.job != Job::Empty).then(|| self.job.to_string()),
            (self.threads != BURST.threads).then(|| format!("{} threads", self.threads)),
            (self.submitters != usual_submitters).then(|| format!("{} submitting", self.submitters)),
            (self.driver != BURST.driver).then(|| format!("{:?}", self.driver)),
            (self.queue != BURST.queue).then(|| format!("{:?} queue", self.queue)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
