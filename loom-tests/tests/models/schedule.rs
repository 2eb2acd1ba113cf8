//! A schedule that is ended at the instant at which a run falls due.

use std::time::Duration;

use corepool::{Error, Pool, Queue, RunState, model};
use support::*;

const DELAY: Duration = Duration::from_secs(1);

/// Returns at the instant at which the job is due.
fn falling_due() -> (Pool, Job) {
    let (pool, (probe, closure)) = (pool(1, Queue::unbounded()), Probe::watch(|| {}));
    prestart(&pool);
    let due = model::now() + DELAY;
    let task = set_up(|| pool.schedule(DELAY, closure));
    model::sleep(due - model::now());
    (pool, Job { task, probe })
}

fn assert_terminated(pool: &Pool) {
    settle();
    loom::stop_exploring();
    assert_eq!(pool.stats().state, RunState::Terminated);
    assert_eq!(model::pending_timers(), 0);
}

#[test]
fn a_cancelled_schedule_lets_its_pool_terminate() {
    check(2, || {
        model::allow_stage_threads(1);
        let (pool, job) = falling_due();
        let expected = if job.task.cancel() { Err(Error::Cancelled) } else { Ok(()) };
        assert_eq!(job.wait(), expected);
        set_up(|| {
            settle();
            pool.shutdown();
        });
        assert_terminated(&pool);
    });
}

#[test]
fn a_job_that_falls_due_at_shutdown_runs() {
    check(2, || {
        model::allow_stage_threads(1);
        let (pool, job) = falling_due();
        pool.shutdown();
        assert_eq!(job.wait(), Ok(()));
        assert_terminated(&pool);
    });
}

#[test]
fn a_job_that_falls_due_at_shutdown_now_runs_or_is_listed() {
    check(2, || {
        model::allow_stage_threads(1);
        let (pool, job) = falling_due();
        let listed = pool.shutdown_now().len();
        assert!(matches!((job.wait(), listed), (Ok(()), 0) | (Err(Error::ShutDown), 1)));
        assert_terminated(&pool);
    });
}

#[test]
fn shutdown_ends_a_repeating_job_whatever_its_run_is_doing() {
    check(2, || {
        model::allow_stage_threads(1);
        let pool = pool(1, Queue::unbounded());
        prestart(&pool);
        let due = model::now() + DELAY;
        let task = set_up(|| pool.schedule_at_fixed_rate(DELAY, DELAY, || {}));
        model::sleep(due - model::now());
        pool.shutdown();
        assert_eq!((model::block_on(task), model::now()), (Err(Error::ShutDown), due));
        assert_terminated(&pool);
        assert_eq!(pool.stats().completed, 1);
    });
}
