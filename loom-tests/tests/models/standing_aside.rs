//! Workers that leave the queue alone: one that stands aside for the others, and one that gathers a batch.

use std::time::Duration;

use corepool::{Pool, Queue, RunState, model};
use support::*;

#[test]
fn a_job_that_a_worker_leaves_to_a_blocked_one_starts_within_two_ticks() {
    check(3, || {
        let pool = pool(2, Queue::unbounded());
        prestart(&pool);
        let [(blocked, _), (ending, _)] = [occupy(&pool), occupy(&pool)];
        set_up(|| model::assume_tiny_jobs(&pool));
        let began = model::now();
        ending.open();
        assert_eq!(supply(&pool).wait(), Ok(()));
        let waited = model::now() - began;
        assert!(!waited.is_zero() && waited <= TWO_TICKS, "{waited:?}");
        set_up(|| blocked.open());
        finish(&pool);
    });
}

#[test]
fn a_worker_that_stands_aside_does_not_retire_past_a_job() {
    const KEEP_ALIVE: Duration = Duration::from_micros(100);
    check(3, || {
        let pool = builder(2, Queue::handoff()).keep_alive(KEEP_ALIVE).build().unwrap();
        prestart(&pool);
        let (blocked, _) = occupy(&pool);
        set_up(|| {
            pool.reconfigure(|s| s.core(1)).unwrap();
            model::assume_tiny_jobs(&pool);
        });
        assert_eq!(supply(&pool).wait(), Ok(()));
        set_up(|| blocked.open());
        finish(&pool);
    });
}

/// Enough jobs at once to look like a stream.
const BATCH: u64 = 2;

/// One worker that will gather when the gate opens and it has run a batch.
fn about_to_gather() -> (Pool, Gate) {
    let pool = pool(1, Queue::unbounded());
    let (start, _) = occupy(&pool);
    set_up(|| {
        (0..BATCH).for_each(|_| drop(supply(&pool)));
        model::assume_tiny_jobs(&pool);
    });
    (pool, start)
}

#[test]
fn a_job_is_seen_by_a_worker_that_gathers() {
    check(2, || {
        let (pool, start) = about_to_gather();
        let began = model::now();
        start.open();
        assert_eq!(supply(&pool).wait(), Ok(()));
        assert_eq!(model::now(), began);
        assert_eq!(finish(&pool).completed, BATCH + 2);
    });
}

#[test]
fn shutdown_is_seen_by_a_worker_that_gathers() {
    check(2, || {
        let (pool, start) = about_to_gather();
        start.open();
        pool.shutdown();
        settle();
        assert_eq!(pool.stats().state, RunState::Terminated);
        assert_eq!(finish(&pool).completed, BATCH + 1);
    });
}
