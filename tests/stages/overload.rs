//! Which jobs are shed. How much that saves is the benchmark's to measure.

use std::thread::sleep;
use std::time::{Duration, Instant};

use corepool::*;

use crate::support::*;

const COST: Duration = ms(600);
const TIMEOUT: Duration = ms(1_500);

fn expensive(pool: &Pool) -> Task<&'static str> {
    pool.supply_async(|| {
        sleep(COST);
        "expensive"
    })
}

/// Keeps all the workers of `pool` busy for `time`, and lets `submit` queue jobs behind them.
fn behind_a_stall<T>(pool: &Pool, time: Duration, submit: impl FnOnce() -> T) -> T {
    let _gate = occupy(pool, pool.settings().get_max());
    let submitted = submit();
    sleep(time);
    submitted
}

/// A pool of one worker, which has seen what `expensive` costs when it has had to queue.
fn experienced_pool() -> Pool {
    let pool = fixed_pool(3, Queue::default());
    let lessons = behind_a_stall(&pool, TIMEOUT / 8, || [(); 3].map(|()| expensive(&pool).or_timeout(TIMEOUT)));
    all_of(lessons).join().unwrap();
    pool.reconfigure(|s| s.core(1).max(1)).unwrap();
    stats_when(&pool, |stats| stats.pool_size == 1 && stats.in_flight() == 0);
    pool
}

#[test]
fn a_job_that_cannot_finish_is_shed_at_once_and_cheap_ones_and_those_without_deadlines_are_not() {
    let (pool, start) = (experienced_pool(), Instant::now());
    let (alone, grouped, cheap, patient) = behind_a_stall(&pool, TIMEOUT - COST + ms(20), || {
        (
            expensive(&pool).complete_on_timeout("fallback", TIMEOUT),
            all_of((expensive(&pool),)).or_timeout(TIMEOUT),
            pool.supply_async(|| "cheap").or_timeout(TIMEOUT),
            expensive(&pool),
        )
    });
    assert_eq!((alone.join(), grouped.join(), cheap.join()), (Ok("fallback"), Err(Error::TimedOut), Ok("cheap")));
    assert!(start.elapsed() < TIMEOUT, "the cheap job was in time, so the others ended early");
    assert_eq!(patient.join(), Ok("expensive"));
    let stats = settled(&pool);
    assert_eq!((stats.shed, stats.timed_out), (2, 2));
}

#[test]
fn a_job_that_can_still_finish_is_not_shed_by_a_passing_burst() {
    let pool = experienced_pool();
    let (waited, _behind) =
        behind_a_stall(&pool, TIMEOUT / 8, || (expensive(&pool).or_timeout(TIMEOUT), pool.run_async(|| {})));
    assert_eq!((waited.join(), pool.stats().shed), (Ok("expensive"), 0));
}

#[test]
fn with_no_other_job_waiting_nothing_is_shed() {
    let (pool, start) = (experienced_pool(), Instant::now());
    let doomed = behind_a_stall(&pool, TIMEOUT - COST + ms(20), || expensive(&pool).or_timeout(TIMEOUT));
    assert_eq!(doomed.join(), Err(Error::TimedOut));
    assert!(start.elapsed() >= TIMEOUT && settled(&pool).shed == 0);
}

#[test]
fn shedding_reaches_a_timeout_through_a_dependent_stage() {
    let pool = experienced_pool();
    let (group, _behind) = behind_a_stall(&pool, TIMEOUT - COST + ms(20), || {
        (all_settled([expensive(&pool).then_apply(str::len)]).or_timeout(TIMEOUT), pool.run_async(|| {}))
    });
    assert_eq!((group.join(), settled(&pool).shed), (Err(Error::TimedOut), 1));
}
