//! Making pools, putting them in a known state, and auditing them.

use std::time::Duration;

use corepool::{Builder, Pool, Queue, Stats};

use crate::{Gate, Job, probe, set_up, settle, supply_with};

/// Describes a pool whose workers never expire, so that no time-out can hide a lost wake-up.
pub fn builder(workers: usize, queue: Queue) -> Builder {
    Pool::builder("model").core(workers).max(workers).queue(queue)
}

/// Builds [`builder`]'s pool.
pub fn pool(workers: usize, queue: Queue) -> Pool {
    builder(workers, queue).build().unwrap()
}

/// Starts the core workers and lets them park.
pub fn prestart(pool: &Pool) {
    set_up(|| pool.prestart_all_core_threads());
}

/// Blocks one worker in a job, until the gate is opened.
pub fn occupy(pool: &Pool) -> (Gate, Job) {
    let gate = Gate::closed();
    let job = set_up(|| supply_with(pool.job(), gate.blocker()));
    (gate, job)
}

/// Lets the race end, shuts the model's only pool down, and checks its counters against the probes.
///
/// Wait for the jobs first: any call on a pool would rescue one that was stranded.
pub fn finish(pool: &Pool) -> Stats {
    settle();
    loom::stop_exploring();
    pool.shutdown();
    assert!(pool.await_termination_blocking(Duration::from_secs(3600)), "the pool never terminated");
    let stats = pool.stats();
    assert_eq!((stats.pool_size, stats.in_flight(), stats.waiting_submitters), (0, 0, 0), "{stats:?}");
    assert_eq!(stats.submitted, stats.ended(), "{stats:?}");
    assert_eq!(stats.completed + stats.ran_on_caller, probe::total_runs(), "{stats:?}");
    stats
}
