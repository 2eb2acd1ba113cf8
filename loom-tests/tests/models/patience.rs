//! Wake-ups that are passed on or put off, and the watch that calls a bad bet off.

use std::time::Duration;

use corepool::{Pool, Queue, model};
use support::*;

const TWO_TICKS: Duration = Duration::from_micros(800);

fn patient_pool(workers: usize) -> Pool {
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
        let pool = patient_pool(2);
        assert!(run_dependent_pair(&pool) <= TWO_TICKS);
        finish(&pool);
    });
}

#[test]
fn a_pool_with_no_timer_thread_is_not_patient() {
    check(3, || {
        model::refuse_timer_thread();
        let pool = patient_pool(2);
        assert_eq!(run_dependent_pair(&pool), Duration::ZERO);
        finish(&pool);
    });
}

#[test]
fn a_job_racing_the_watchs_last_tick_starts_within_two_ticks() {
    check(3, || {
        let (pool, gate) = (patient_pool(2), Gate::closed());
        let start = model::now();
        // A job is left to the moving worker and then cancelled: the watch ticks over an empty queue.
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

#[test]
fn a_result_held_by_a_worker_that_blocks_arrives_within_two_ticks() {
    check(3, || {
        let (pool, second_gate) = (pool(1, Queue::unbounded()), Gate::closed());
        let (first_gate, first) = occupy(&pool);
        set_up(|| {
            supply_with(pool.job(), second_gate.blocker());
            // Enough queued jobs to make batching worthwhile.
            (0..4).for_each(|_| drop(supply(&pool)));
            model::assume_tiny_jobs(&pool);
        });
        let start = model::now();
        first_gate.open();
        assert_eq!(first.wait(), Ok(()));
        assert!(model::now() - start <= TWO_TICKS);
        set_up(|| second_gate.open());
        assert_eq!(finish(&pool).completed, 6);
    });
}
