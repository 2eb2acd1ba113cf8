//! A worker that joins a job on its own pool.

use corepool::{Error, Pool, Queue};
use support::*;

fn supply_parent(pool: &Pool, check_child: fn(Result<(), Error>)) -> Job {
    let handle = pool.clone();
    supply_with(pool.job(), move || check_child(supply(&handle).join()))
}

fn succeeds(child: Result<(), Error>) {
    assert_eq!(child, Ok(()));
}

#[test]
fn a_child_runs_on_its_parent_or_a_freed_worker_but_not_both() {
    check(3, || {
        let pool = pool(2, Queue::unbounded());
        let (gate, _busy) = occupy(&pool);
        let parent = supply_parent(&pool, succeeds);
        gate.open();
        assert_eq!(parent.wait(), Ok(()));
        assert_eq!(finish(&pool).completed, 3);
    });
}

#[test]
fn every_worker_joining_a_child_is_no_deadlock() {
    check(2, || {
        let pool = pool(2, Queue::unbounded());
        prestart(&pool);
        let parents = [supply_parent(&pool, succeeds), supply_parent(&pool, succeeds)];
        assert_eq!(parents.map(Job::wait), [Ok(()), Ok(())]);
        assert_eq!(finish(&pool).completed, 4);
    });
}

#[test]
fn a_parent_runs_a_child_whose_worker_was_taken_away() {
    check(3, || {
        let pool = pool(2, Queue::unbounded());
        prestart(&pool);
        let parent = supply_parent(&pool, succeeds);
        pool.reconfigure(|s| s.core(1).max(1)).unwrap();
        assert_eq!(parent.wait(), Ok(()));
        finish(&pool);
    });
}

#[test]
fn a_child_racing_shutdown_now_runs_or_tells_its_parent() {
    check(4, || {
        let pool = pool(1, Queue::unbounded());
        let parent = supply_parent(&pool, |child| assert!(matches!(child, Ok(()) | Err(Error::ShutDown))));
        pool.shutdown_now();
        assert_eq!(parent.wait(), Ok(()));
        assert_eq!(finish(&pool).submitted, 2);
    });
}
