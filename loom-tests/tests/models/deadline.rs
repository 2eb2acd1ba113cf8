//! Deadlines against the pool's deadline timer and against completion.

use std::time::Duration;

use corepool::{Error, Queue, model};
use support::*;

const LIMIT: Duration = Duration::from_secs(1);

#[test]
fn a_deadline_set_as_the_alarm_rings_expires_on_time() {
    check(3, || {
        let pool = pool(1, Queue::bounded(2));
        let (gate, _busy) = occupy(&pool);
        let fires_at = model::now() + LIMIT;
        let _sets_the_pools_timer = set_up(|| supply(&pool).task.or_timeout(LIMIT));
        model::sleep(fires_at - model::now());
        assert_eq!(model::block_on(supply(&pool).task.or_timeout(LIMIT)).err(), Some(Error::TimedOut));
        assert_eq!(model::now(), fires_at + LIMIT);
        set_up(|| gate.open());
        assert_eq!(finish(&pool).timed_out, 2);
    });
}

#[test]
fn the_pools_timer_finds_a_job_that_a_worker_is_just_taking() {
    check(3, || {
        let (pool, gate) = (pool(1, Queue::bounded(2)), Gate::closed());
        let (_sets_the_pools_timer, timeout) = set_up(|| {
            let first = supply_with(pool.job(), || model::sleep(LIMIT)).task.or_timeout(LIMIT);
            (first, supply_with(pool.job(), gate.blocker()).task.or_timeout(2 * LIMIT))
        });
        assert_eq!(model::block_on(timeout).err(), Some(Error::TimedOut));
        assert_eq!(model::now(), 2 * LIMIT);
        set_up(|| gate.open());
        assert_eq!(finish(&pool).completed, 2);
    });
}

#[test]
fn a_deadline_racing_completion_has_one_winner() {
    check(3, || {
        // The job ends in time, but its value is published just as the deadline passes.
        let pool = builder(1, Queue::handoff()).after_job(|_, _| model::sleep(LIMIT)).build().unwrap();
        let Job { task, probe } = supply(&pool);
        let timeout = set_up(|| task.or_timeout(LIMIT));
        assert!(matches!(probe.verify(model::block_on(timeout)), Ok(()) | Err(Error::TimedOut)));
        assert_eq!(model::now(), LIMIT);
        assert_eq!(finish(&pool).completed, 1);
    });
}

#[test]
fn a_job_that_ends_as_it_gets_its_timer_leaves_none_behind() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        let (timeout, _sets_the_pools_timer) = set_up(|| {
            let first = supply_with(pool.job(), || model::sleep(LIMIT)).task.or_timeout(10 * LIMIT);
            (first, supply(&pool).task.or_timeout(LIMIT))
        });
        assert!(model::block_on(timeout).is_ok());
        settle();
        assert_eq!(model::pending_timers(), 0);
        finish(&pool);
    });
}

#[test]
fn a_deadline_tightened_as_the_pools_timer_fires_leaves_no_timer_behind() {
    check(3, || {
        let pool = pool(1, Queue::bounded(2));
        let (gate, _busy) = occupy(&pool);
        let fires_at = model::now() + LIMIT;
        let (_sets_the_pools_timer, loose) =
            set_up(|| (supply(&pool).task.or_timeout(LIMIT), supply(&pool).task.or_timeout(10 * LIMIT)));
        model::sleep(fires_at - model::now());
        assert_eq!(model::block_on(loose.or_timeout(LIMIT)).err(), Some(Error::TimedOut));
        assert_eq!(model::now(), fires_at + LIMIT);
        settle();
        assert_eq!(model::pending_timers(), 0);
        set_up(|| gate.open());
        finish(&pool);
    });
}

#[test]
fn an_expired_job_never_starts() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        let _never_polled = set_up(|| {
            supply_with(pool.job(), || model::sleep(LIMIT));
            supply(&pool).task.or_timeout(LIMIT)
        });
        model::sleep(2 * LIMIT);
        let stats = finish(&pool);
        assert_eq!((stats.completed, stats.timed_out), (1, 1));
    });
}

#[test]
fn the_wait_budget_covers_a_job_that_comes_as_the_pools_timer_fires() {
    check(3, || {
        let pool = builder(1, Queue::bounded(2)).max_wait(LIMIT).build().unwrap();
        let (gate, _busy) = occupy(&pool);
        let fires_at = model::now() + LIMIT;
        set_up(|| supply(&pool));
        model::sleep(fires_at - model::now());
        assert_eq!(supply(&pool).wait(), Err(Error::TimedOut));
        assert_eq!(model::now(), fires_at + LIMIT);
        set_up(|| gate.open());
        assert_eq!(finish(&pool).timed_out, 2);
    });
}
