//! Ending a pool.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use corepool::{Error, Queue, model};
use loom::sync::atomic::AtomicUsize;
use support::*;

#[test]
fn a_submit_racing_shutdown_runs_or_is_refused() {
    check(3, || {
        let pool = pool(1, Queue::bounded(1));
        race(&pool, |pool| pool.shutdown());
        let result = supply(&pool).wait();
        assert!(matches!(result, Ok(()) | Err(Error::ShutDown)));
        assert_eq!(finish(&pool).rejected, u64::from(result.is_err()));
    });
}

#[test]
fn a_submit_racing_shutdown_now_runs_or_is_refused_or_listed() {
    check(2, || {
        let pool = pool(1, Queue::bounded(1));
        let (gate, busy) = occupy(&pool);
        let stop = race(&pool, |pool| pool.shutdown_now());
        gate.open();
        let job = supply(&pool);
        let id = job.task.id();
        let (result, unstarted) = (job.wait(), stop.join());
        assert!(matches!(result, Ok(()) | Err(Error::ShutDown)));
        assert!(unstarted.iter().all(|job| Some(job.id()) == id));
        assert_eq!(busy.wait(), Ok(()));
        let stats = finish(&pool);
        assert_eq!(stats.abandoned, unstarted.len() as u64);
        assert_eq!(stats.abandoned + stats.rejected, u64::from(result.is_err()));
    });
}

#[test]
fn termination_happens_once_and_after_every_worker_has_stopped() {
    check(3, || {
        let (stopped, terminated) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let hooks = (stopped.clone(), terminated.clone());
        let pool = builder(2, Queue::handoff())
            .on_thread_stop(move || _ = stopped.fetch_add(1, Relaxed))
            .on_terminated(move || {
                assert_eq!(hooks.0.load(Relaxed), 2);
                hooks.1.fetch_add(1, Relaxed);
            })
            .build()
            .unwrap();
        prestart(&pool);
        race(&pool, |pool| pool.shutdown_now());
        pool.shutdown();
        finish(&pool);
        assert_eq!(terminated.load(Relaxed), 1);
    });
}

#[test]
fn a_waiter_for_termination_is_woken() {
    check(3, || {
        let pool = pool(1, Queue::handoff());
        let job = supply(&pool);
        pool.shutdown();
        assert!(pool.await_termination_blocking(Duration::MAX));
        assert!(job.task.is_finished());
        assert_eq!(job.wait(), Ok(()));
        finish(&pool);
    });
}

#[test]
fn whoever_sees_termination_sees_what_the_hook_did() {
    check(3, || {
        let effect = Arc::new(AtomicUsize::new(0));
        let written = effect.clone();
        let pool = builder(1, Queue::handoff()).on_terminated(move || written.store(1, Relaxed)).build().unwrap();
        prestart(&pool);
        race(&pool, move |pool| assert!(!pool.is_terminated() || effect.load(Relaxed) == 1));
        pool.shutdown();
        finish(&pool);
    });
}

#[test]
fn a_job_may_drop_the_last_handle() {
    check(3, || {
        let terminated = Gate::closed();
        let hook = terminated.clone();
        let pool = builder(1, Queue::bounded(1)).on_terminated(move || hook.open()).build().unwrap();
        let handle = pool.clone();
        let jobs = [supply_with(pool.job(), move || drop(handle)), supply(&pool)];
        drop(pool);
        assert_eq!(jobs.map(Job::wait), [Ok(()), Ok(())]);
        terminated.pass();
        assert_eq!(model::now(), Duration::ZERO);
    });
}
