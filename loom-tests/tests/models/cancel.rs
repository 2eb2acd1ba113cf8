//! A job's cell: running, cancelling and dropping.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use corepool::{Error, Pool, Queue};
use loom::sync::atomic::AtomicBool;
use support::*;

#[test]
fn cancel_racing_the_run_has_one_winner() {
    check(4, || {
        let pool = pool(1, Queue::bounded(1));
        prestart(&pool);
        let job = supply(&pool);
        let is_cancelled = job.task.cancel();
        assert_eq!(job.wait(), if is_cancelled { Err(Error::Cancelled) } else { Ok(()) });
        assert_eq!(finish(&pool).submitted, 1);
    });
}

#[test]
fn cancel_racing_the_run_and_the_drop_frees_everything_once() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        prestart(&pool);
        let task = Arc::new(supply(&pool).task.cancel_on_drop());
        race(&task, |task| task.cancel());
        drop(task);
        let stats = finish(&pool);
        assert_eq!(stats.completed + stats.cancelled, 1);
    });
}

#[test]
fn a_dropped_task_still_runs() {
    check(4, || {
        let pool = pool(1, Queue::handoff());
        let Job { task, probe } = supply(&pool);
        drop(task);
        settle();
        assert!(probe.has_run());
        finish(&pool);
    });
}

#[test]
fn whoever_sees_a_job_cancelled_finds_its_slot_free() {
    check(4, || {
        let pool = pool(1, Queue::bounded(1));
        let (gate, _busy) = occupy(&pool);
        let task = Arc::new(supply(&pool).task);
        let observer = race(&(pool.clone(), task.clone()), |(pool, task)| task.is_finished().then(|| supply(&pool)));
        assert!(task.cancel());
        let next = observer.join();
        set_up(|| gate.open());
        assert_eq!(next.map_or(Ok(()), Job::wait), Ok(()));
        assert_eq!(finish(&pool).cancelled, 1);
    });
}

#[test]
fn whoever_sees_a_job_finished_sees_what_it_did() {
    check(3, || {
        let (pool, effect) = (pool(1, Queue::handoff()), Arc::new(AtomicBool::new(false)));
        let written = effect.clone();
        let task = Arc::new(supply_with(pool.job(), move || written.store(true, Relaxed)).task);
        race(&task, move |task| assert!(!task.is_finished() || effect.load(Relaxed)));
        finish(&pool);
    });
}

#[test]
fn a_closure_is_never_dropped_under_the_pools_lock() {
    struct TakesTheLock(Pool);
    impl Drop for TakesTheLock {
        fn drop(&mut self) {
            let stats = self.0.stats();
            assert_eq!(stats.submitted, stats.in_flight() + stats.ended());
        }
    }

    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        let (gate, _busy) = occupy(&pool);
        let captured = TakesTheLock(pool.clone());
        let job = supply_with(pool.job(), move || drop(captured));
        race(&pool, |pool| pool.shutdown_now());
        gate.open();
        job.task.cancel();
        assert!(matches!(job.wait(), Ok(()) | Err(Error::Cancelled | Error::ShutDown)));
        assert_eq!(finish(&pool).submitted, 2);
    });
}
