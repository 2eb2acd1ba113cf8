//! Workers that start, fail to start and retire.

use std::time::Duration;

use corepool::{Error, Pool, Queue, RejectReason, model};
use support::*;

const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// Returns at the instant when the only worker's keep-alive runs out.
fn pool_with_expiring_worker(queue: Queue) -> Pool {
    let pool = builder(1, queue).core_timeout(true).keep_alive(KEEP_ALIVE).build().unwrap();
    prestart(&pool);
    model::sleep(KEEP_ALIVE - model::now());
    pool
}

fn has_no_thread(result: &Result<(), Error>) -> bool {
    matches!(result, Err(Error::Rejected(why)) if matches!(why.reason(), RejectReason::NoThread(_)))
}

#[test]
fn a_submit_racing_the_last_workers_expiry_runs_at_once() {
    for queue in [Queue::handoff(), Queue::bounded(1), Queue::bounded(1).eager()] {
        check(3, move || {
            let pool = pool_with_expiring_worker(queue);
            assert_eq!(supply(&pool).wait(), Ok(()));
            assert_eq!(model::now(), KEEP_ALIVE);
            assert_eq!(finish(&pool).largest_pool_size, 1);
        });
    }
}

#[test]
fn workers_that_expire_together_leave_the_core() {
    check(3, || {
        let pool = builder(2, Queue::handoff()).keep_alive(KEEP_ALIVE).build().unwrap();
        prestart(&pool);
        set_up(|| pool.reconfigure(|s| s.core(1)).unwrap());
        model::sleep(2 * KEEP_ALIVE);
        assert_eq!(pool.stats().pool_size, 1);
        finish(&pool);
    });
}

#[test]
fn raising_max_starts_a_racing_job() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1).eager());
        let (gate, busy) = occupy(&pool);
        race(&pool, |pool| pool.reconfigure(|s| s.max(2)).unwrap());
        assert_eq!(supply(&pool).wait(), Ok(()));
        set_up(|| gate.open());
        assert_eq!(busy.wait(), Ok(()));
        finish(&pool);
    });
}

#[test]
fn lowering_max_strands_no_racing_job() {
    check(3, || {
        let pool = pool(2, Queue::bounded(1));
        prestart(&pool);
        race(&pool, |pool| pool.reconfigure(|s| s.core(1).max(1)).unwrap());
        assert_eq!(supply(&pool).wait(), Ok(()));
        settle();
        assert_eq!(pool.stats().pool_size, 1);
        finish(&pool);
    });
}

#[test]
fn a_resize_racing_an_expiry_and_a_submit_strands_nothing() {
    check(3, || {
        let pool = pool_with_expiring_worker(Queue::bounded(1));
        race(&pool, |pool| pool.reconfigure(|s| s.core(0).core_timeout(false)).unwrap());
        assert_eq!(supply(&pool).wait(), Ok(()));
        assert_eq!(model::now(), KEEP_ALIVE);
        finish(&pool);
    });
}

#[test]
fn a_job_admitted_on_a_refused_thread_runs_or_is_told() {
    check(2, || {
        let pool = pool(1, Queue::bounded(1));
        model::refuse_workers(1);
        let rival = race(&pool, |pool| supply(&pool));
        let results = [supply(&pool), rival.join()].map(Job::wait);
        assert!(results.iter().all(|result| result.is_ok() || has_no_thread(result)), "{results:?}");
        let stats = finish(&pool);
        assert_eq!((stats.submitted, stats.threads_refused), (2, 1));
    });
}

#[test]
fn a_refused_thread_does_not_hold_up_termination() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        model::refuse_workers(1);
        let shutdown = race(&pool, |pool| pool.shutdown());
        let result = supply(&pool).wait();
        assert!(result == Err(Error::ShutDown) || has_no_thread(&result), "{result:?}");
        shutdown.join();
        assert!(pool.is_terminated());
        assert_eq!(finish(&pool).rejected, 1);
    });
}

#[test]
fn a_job_left_by_a_refused_thread_outlives_the_last_handle() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        model::refuse_workers(1);
        let starter = race(&pool, |pool| pool.prestart_core_thread());
        let (probe, closure) = Probe::watch(|| {});
        let is_accepted = pool.execute(|| drop(closure())).is_ok();
        starter.join();
        drop(pool);
        model::sleep(Duration::from_secs(1));
        assert_eq!(probe.has_run(), is_accepted);
    });
}
