//! Wake-ups that are passed on or put off, and the stall check that finds a worker which has blocked.

use std::time::Duration;

use corepool::{Pool, Queue, model};
use support::*;

fn pool_of_tiny_jobs(workers: usize) -> Pool {
    let pool = pool(workers, Queue::unbounded());
    prestart(&pool);
    model::assume_tiny_jobs(&pool);
    pool
}

/// The first job blocks until the second has run, so the second needs another worker.
fn run_dependent_pair(pool: &Pool) -> Duration {
    let (gate, start) = (Gate::closed(), model::now());
    let jobs = [supply_with(pool.job(), gate.blocker()), supply_with(pool.job(), gate.opener())];
    assert_eq!(jobs.map(Job::wait), [Ok(()), Ok(())]);
    model::now() - start
}

#[test]
fn a_wake_up_is_passed_on_before_a_job_blocks() {
    check(3, || {
        let (pool, gate) = (pool(3, Queue::unbounded()), Gate::closed());
        prestart(&pool);
        let jobs = [(); 3].map(|()| supply_with(pool.job(), gate.blocker()));
        settle();
        assert!(jobs.iter().all(|job| job.probe.has_run()));
        set_up(|| gate.open());
        finish(&pool);
    });
}

#[test]
fn a_job_behind_a_worker_that_blocks_starts_within_two_ticks() {
    check(3, || {
        let pool = pool_of_tiny_jobs(2);
        assert!(run_dependent_pair(&pool) <= TWO_TICKS);
        finish(&pool);
    });
}

#[test]
fn a_pool_with_no_timer_thread_puts_no_wake_up_off() {
    check(3, || {
        model::refuse_timer_thread();
        let pool = pool_of_tiny_jobs(2);
        assert_eq!(run_dependent_pair(&pool), Duration::ZERO);
        finish(&pool);
    });
}

#[test]
fn a_job_racing_the_last_stall_check_starts_within_two_ticks() {
    check(3, || {
        let (pool, gate) = (pool_of_tiny_jobs(2), Gate::closed());
        let start = model::now();
        // A job is left to the moving worker and then cancelled: the stall check finds an empty queue.
        set_up(|| {
            supply_with(pool.job(), gate.blocker());
            settle();
            assert!(supply(&pool).task.cancel());
        });
        model::sleep(start + INSTANT + TWO_TICKS / 2 - model::now());
        let submitted = model::now();
        assert_eq!(supply(&pool).wait(), Ok(()));
        assert!(model::now() - submitted <= TWO_TICKS);
        set_up(|| gate.open());
        finish(&pool);
    });
}
