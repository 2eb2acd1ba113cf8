//! A batch of results, and the courier that is woken to deliver it.

use std::time::Duration;

use corepool::{Error, Pool, Queue, model};
use support::*;

const TWO_TICKS: Duration = Duration::from_micros(800);

struct Batch {
    pool: Pool,
    /// Opening it ends both jobs, and four more after them.
    start: Gate,
    /// It has been polled, with a waker that does nothing.
    courier: Job,
    /// A thread that is asleep on the second job.
    passenger: Racer<Result<(), Error>>,
}

fn batch() -> Batch {
    let pool = pool(1, Queue::unbounded());
    let (start, mut courier) = occupy(&pool);
    let passenger = set_up(|| {
        assert!(poll_once(&mut courier.task).is_pending());
        let second = supply(&pool);
        // Enough of a backlog to hold the first result, and too little to hold both.
        (0..4).for_each(|_| drop(supply(&pool)));
        model::assume_tiny_jobs(&pool);
        race(&(), move |()| second.wait())
    });
    Batch { pool, start, courier, passenger }
}

#[test]
fn a_courier_that_is_polled_delivers_the_batch_without_the_watch() {
    check(3, || {
        let Batch { pool, start, courier, passenger } = batch();
        let courier = set_up(|| race(&(), move |()| courier.wait()));
        let began = model::now();
        start.open();
        assert_eq!([courier.join(), passenger.join()], [Ok(()), Ok(())]);
        assert_eq!(model::now(), began);
        finish(&pool);
    });
}

#[test]
fn a_courier_that_takes_its_result_early_strands_nobody() {
    check(3, || {
        let Batch { pool, start, courier, passenger } = batch();
        let began = model::now();
        start.open();
        assert_eq!([courier.wait(), passenger.join()], [Ok(()), Ok(())]);
        assert!(model::now() - began <= TWO_TICKS);
        finish(&pool);
    });
}

#[test]
fn a_courier_that_is_dropped_strands_nobody() {
    check(3, || {
        let Batch { pool, start, courier, passenger } = batch();
        let began = model::now();
        start.open();
        drop(courier);
        assert_eq!(passenger.join(), Ok(()));
        assert!(model::now() - began <= TWO_TICKS);
        finish(&pool);
    });
}

#[test]
fn a_courier_that_is_never_polled_is_overtaken_by_the_watch() {
    check(3, || {
        let Batch { pool, start, courier: _courier, passenger } = batch();
        let began = model::now();
        start.open();
        assert_eq!(passenger.join(), Ok(()));
        let waited = model::now() - began;
        assert!(!waited.is_zero() && waited <= TWO_TICKS, "{waited:?}");
        finish(&pool);
    });
}

#[test]
fn a_batch_is_delivered_although_its_pool_has_gone() {
    check(3, || {
        let Batch { pool, start, courier: _courier, passenger } = batch();
        start.open();
        drop(pool);
        assert_eq!(passenger.join(), Ok(()));
    });
}
