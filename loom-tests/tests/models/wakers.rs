//! A worker that counts as free, but is inside a waker that blocks.

use std::time::Duration;

use corepool::{Builder, Pool, Queue};
use support::*;

/// How soon a pool of fixed size gives up on a worker that is inside a waker.
const REPLACEMENT: Duration = Duration::from_millis(100);

/// Opening the first gate ends a worker's job. It then stays in that job's waker until the second is opened.
fn about_to_block(pool: &Pool) -> (Gate, Gate, Job) {
    let (start, mut job) = occupy(pool);
    (start, block_in_waker(&mut job.task), job)
}

fn a_racing_job_starts_within(limit: Duration, pool: Builder) {
    let pool = pool.build().unwrap();
    prestart(&pool);
    let (start, waker, _job) = about_to_block(&pool);
    start.open();
    let (result, waited) = timed(|| supply(&pool).wait());
    assert!(result.is_ok() && waited <= limit, "{result:?} after {waited:?}");
    set_up(|| waker.open());
    finish(&pool);
}

#[test]
fn a_job_goes_to_an_idle_worker_within_two_ticks() {
    check(3, || a_racing_job_starts_within(TWO_TICKS, builder(2, Queue::unbounded())));
}

#[test]
fn an_adaptive_pool_starts_another_worker_within_two_ticks() {
    check(2, || a_racing_job_starts_within(TWO_TICKS, builder(1, Queue::unbounded()).max(2).adaptive()));
}

#[test]
fn a_fixed_pool_that_has_room_to_grow_replaces_the_worker() {
    for queue in [Queue::unbounded().eager(), Queue::bounded(1), Queue::handoff()] {
        check(2, move || a_racing_job_starts_within(REPLACEMENT, builder(1, queue).max(2)));
    }
}

#[test]
fn a_job_that_only_fitted_because_of_that_worker_gets_another() {
    check(2, || {
        let pool = builder(1, Queue::handoff()).max(3).build().unwrap();
        let ((busy, _), (start, waker, _job)) = (occupy(&pool), about_to_block(&pool));
        start.open();
        assert_eq!(supply(&pool).wait(), Ok(()));
        set_up(|| (waker.open(), busy.open()));
        finish(&pool);
    });
}

#[test]
fn the_intake_has_no_credit_for_a_worker_that_has_been_replaced() {
    check(2, || {
        let (pool, busy) = (builder(1, Queue::unbounded().eager()).max(3).build().unwrap(), Gate::closed());
        let (start, waker, _job) = about_to_block(&pool);
        set_up(|| {
            start.open();
            settle();
            assert_eq!(supply(&pool).wait(), Ok(()));
        });
        let jobs = [supply_with(pool.job(), busy.blocker()), supply_with(pool.job(), busy.opener())];
        assert_eq!(jobs.map(Job::wait), [Ok(()), Ok(())]);
        set_up(|| waker.open());
        finish(&pool);
    });
}

#[test]
fn a_job_that_shutdown_now_leaves_to_that_worker_gets_another() {
    check(2, || {
        let pool = builder(1, Queue::unbounded().eager()).max(2).build().unwrap();
        let (start, waker, _job) = about_to_block(&pool);
        set_up(|| start.open());
        let job = supply(&pool);
        assert!(pool.shutdown_now().is_empty());
        assert_eq!(job.wait(), Ok(()));
        set_up(|| waker.open());
        finish(&pool);
    });
}

#[test]
fn a_parent_runs_a_child_that_was_left_to_that_worker() {
    check(2, || {
        let pool = pool(2, Queue::unbounded());
        let ((start, waker, _job), handle) = (about_to_block(&pool), pool.clone());
        let parent = supply_with(pool.job(), move || assert_eq!(supply(&handle).join(), Ok(())));
        start.open();
        assert_eq!(parent.wait(), Ok(()));
        set_up(|| waker.open());
        finish(&pool);
    });
}
