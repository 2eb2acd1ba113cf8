//! Submitters against each other and against workers that become free.

use corepool::{Error, Queue, Rejection};
use support::*;

#[test]
fn one_of_two_submits_gets_the_last_queue_slot() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        let (gate, _busy) = occupy(&pool);
        let rival = race(&pool, |pool| supply(&pool));
        let jobs = [supply(&pool), rival.join()];
        gate.open();
        assert!(matches!(jobs.map(Job::wait), [Ok(()), Err(Error::Rejected(_))] | [Err(Error::Rejected(_)), Ok(())]));
        assert_eq!(finish(&pool).rejected, 1);
    });
}

#[test]
fn one_of_two_submits_gets_the_last_thread() {
    check(2, || {
        let (pool, gate) = (pool(1, Queue::handoff()), Gate::closed());
        let blocker = gate.blocker();
        let rival = race(&pool, |pool| supply_with(pool.job(), blocker));
        let jobs = [supply_with(pool.job(), gate.blocker()), rival.join()];
        gate.open();
        assert_eq!(jobs.map(Job::wait).iter().filter(|result| result.is_ok()).count(), 1);
        let stats = finish(&pool);
        assert_eq!((stats.rejected, stats.largest_pool_size), (1, 1));
    });
}

#[test]
fn two_submits_never_count_on_one_idle_worker() {
    check(3, || {
        let (pool, gate) = (builder(1, Queue::unbounded().eager()).max(2).build().unwrap(), Gate::closed());
        prestart(&pool);
        let blocker = gate.blocker();
        let rival = race(&pool, |pool| supply_with(pool.job(), blocker));
        let jobs = [supply_with(pool.job(), gate.blocker()), rival.join()];
        settle();
        assert!(jobs.iter().all(|job| job.probe.has_run()));
        set_up(|| gate.open());
        assert_eq!(finish(&pool).completed, 2);
    });
}

#[test]
fn a_handoff_pool_has_room_once_a_result_is_seen() {
    check(3, || {
        let pool = pool(1, Queue::handoff());
        for _ in 0..3 {
            assert_eq!(supply(&pool).wait(), Ok(()));
        }
        finish(&pool);
    });
}

#[test]
fn a_handoff_pool_has_room_once_a_panic_is_seen() {
    check(3, || {
        let pool = pool(1, Queue::handoff());
        let panics = supply_with(pool.job(), || std::panic::resume_unwind(Box::new("planned")));
        assert_eq!(panics.wait(), Err(Error::Panicked("planned".into())));
        assert_eq!(supply(&pool).wait(), Ok(()));
        assert_eq!(finish(&pool).panicked, 1);
    });
}

#[test]
fn discard_oldest_never_drops_a_job_that_a_worker_took() {
    check(3, || {
        let pool = builder(1, Queue::bounded(1)).rejection(Rejection::DiscardOldest).build().unwrap();
        let (gate, _busy) = occupy(&pool);
        let oldest = supply(&pool);
        gate.open();
        assert_eq!(supply(&pool).wait(), Ok(()));
        let result = oldest.wait();
        assert!(matches!(result, Ok(()) | Err(Error::Discarded)));
        assert_eq!(finish(&pool).discarded, u64::from(result.is_err()));
    });
}

#[test]
fn changing_the_queue_kind_loses_no_job() {
    check(2, || {
        let pool = pool(1, Queue::bounded(2));
        let (gate, _busy) = occupy(&pool);
        let queued = supply(&pool);
        let change = race(&pool, |pool| pool.reconfigure(|s| s.queue(Queue::unbounded().by_priority())));
        gate.open();
        let urgent = supply_with(pool.job().priority(1), || {});
        assert_eq!([queued.wait(), urgent.wait()], [Ok(()), Ok(())]);
        change.join().unwrap();
        finish(&pool);
    });
}
