//! Workers that wait for their own pool.

use std::sync::{Arc, Barrier, OnceLock};

use corepool::{Error, Pool, Queue, RejectReason, Rejection, all_of, any_of};

use crate::support::*;

/// Runs `job` on one of the pool's workers.
#[track_caller]
fn on_worker<T: Send + 'static>(pool: &Pool, job: impl FnOnce(&Pool) -> T + Send + 'static) -> T {
    let own = pool.clone();
    pool.supply_async(move || job(&own)).or_timeout(PATIENCE).join().unwrap()
}

#[test]
fn every_worker_may_join_a_queued_child() {
    let (pool, all_busy) = (fixed_pool(2, Queue::bounded(10)), Arc::new(Barrier::new(2)));
    let parents = [1, 2].map(|n| {
        let (own, all_busy) = (pool.clone(), all_busy.clone());
        pool.supply_async(move || {
            all_busy.wait();
            own.supply_async(move || n * 10).join().unwrap()
        })
    });
    assert_eq!(all_of(parents).or_timeout(PATIENCE).join(), Ok([10, 20]));
    assert_eq!(settled(&pool).completed, 4);
}

fn fibonacci(pool: &Pool, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let halves = [n - 1, n - 2].map(|n| {
        let own = pool.clone();
        pool.supply_async(move || fibonacci(&own, n))
    });
    all_of(halves).or_timeout(HOUR).join().unwrap().iter().sum()
}

#[test]
fn recursive_fork_and_join_works_on_any_queue() {
    for queue in [Queue::unbounded(), Queue::unbounded().by_priority(), Queue::bounded(2).eager(), Queue::handoff()] {
        for workers in [1, 3] {
            let pool = fixed_pool(workers, queue);
            pool.reconfigure(|s| s.rejection(Rejection::CallerRuns)).unwrap();
            assert_eq!(on_worker(&pool, |pool| fibonacci(pool, 13)), 233);
            settled(&pool);
        }
    }
}

#[test]
fn a_worker_that_joins_a_race_runs_only_the_winner() {
    let pool = fixed_pool(1, Queue::unbounded());
    assert_eq!(on_worker(&pool, |pool| any_of([1, 2, 3].map(|n| pool.supply_async(move || n))).join()), Ok(1));
    assert_eq!(settled(&pool).cancelled, 2);
}

#[test]
fn a_worker_never_waits_for_room_in_its_own_pool() {
    let pool = fixed_pool(1, Queue::handoff());
    assert_eq!(on_worker(&pool, |pool| pool.submit_blocking(|| 7).unwrap().join()), Ok(7));
    assert!(on_worker(&pool, |pool| pool.job().key(1).submit_blocking(|| 7).is_err()));
}

#[test]
fn joining_a_keyed_job_first_runs_those_ahead_of_it() {
    for queue in [Queue::unbounded(), Queue::bounded(1), Queue::handoff()] {
        let pool = fixed_pool(1, queue);
        pool.reconfigure(|s| s.rejection(Rejection::CallerRuns)).unwrap();
        let order = on_worker(&pool, |pool| {
            let order = Journal::new();
            let [_, _, last] = [0, 1, 2].map(|n| pool.job().key("k").supply_async(order.job(n)));
            last.join().unwrap();
            order.entries()
        });
        assert_eq!(order, [0, 1, 2], "{queue:?}");
        assert_eq!(settled(&pool).completed, 4);
    }
}

#[test]
fn joining_a_later_job_with_ones_own_key_is_an_error() {
    let pool = fixed_pool(2, Queue::unbounded());
    let own = pool.clone();
    let outer = pool.job().key(1).supply_async(move || own.job().key(1).supply_async(|| ()).join());
    assert_eq!(reject_reason(outer.or_timeout(PATIENCE).join().unwrap()), RejectReason::WouldDeadlock);
    assert_eq!(settled(&pool).rejected, 1);
}

#[test]
fn a_job_hook_may_join_a_job_on_its_own_pool() {
    static POOL: OnceLock<Pool> = OnceLock::new();
    let audited = Counter::new();
    let audit = audited.adder();
    let pool = Pool::builder("audited").max(1).after_job(move |job, _| {
        if job.name().is_some() {
            POOL.wait().supply_async(audit.clone()).join().unwrap();
        }
    });
    let pool = POOL.get_or_init(|| pool.build().unwrap());
    assert_eq!(pool.job().name("outer").supply_async(|| 7).or_timeout(PATIENCE).join(), Ok(7));
    assert_eq!(audited.get(), 1);
}

#[test]
fn jobs_inside_jobs_are_refused_before_they_overflow_the_stack() {
    type Start = fn(&Pool, Box<dyn FnOnce() -> (usize, Error) + Send>) -> Result<(usize, Error), Error>;
    /// The depth that it reached, and why it stopped there.
    fn descend(pool: Pool, start: Start, depth: usize) -> (usize, Error) {
        start(&pool.clone(), Box::new(move || descend(pool, start, depth + 1))).unwrap_or_else(|error| (depth, error))
    }
    let join: Start = |pool, job| pool.supply_async(job).join();
    let submit: Start = |pool, job| pool.submit_blocking(job)?.join();
    let run_in_handler = Rejection::custom(|job| {
        job.run();
        Ok(())
    });
    for (queue, policy, start) in [
        (Queue::default(), Rejection::CallerRuns, join),
        (Queue::handoff(), Rejection::CallerRuns, join),
        (Queue::handoff(), Rejection::CallerRuns, submit),
        (Queue::handoff(), run_in_handler, join),
    ] {
        for (stack, levels) in [(None, 256), (Some(64 << 10), 4), (Some(16 << 20), 2048)] {
            let pool = fixed_pool(1, queue);
            pool.reconfigure(|s| s.stack_size(stack).rejection(policy.clone())).unwrap();
            let inner = pool.clone();
            let (depth, error) = pool.supply_async(move || descend(inner, start, 0)).join().unwrap();
            assert!(depth >= levels, "only {depth} levels fit in a stack of {stack:?}");
            assert_eq!(reject_reason(Err::<(), _>(error)), RejectReason::TooDeep);
            assert_eq!(settled(&pool).rejected, 1);
        }
    }
}
