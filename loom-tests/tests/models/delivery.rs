//! Results that are held back, and sent as a batch.

use std::time::Duration;

use corepool::{Pool, Queue, model};
use support::*;

/// The worker will hold this job's result, and go on to a job that blocks at `next`.
fn occupy_before_a_backlog(pool: &Pool, next: &Gate) -> (Gate, Job) {
    let occupant = occupy(pool);
    set_up(|| {
        supply_with(pool.job(), next.blocker());
        (0..4).for_each(|_| drop(supply(pool)));
        model::assume_tiny_jobs(pool);
    });
    occupant
}

#[test]
fn a_result_held_by_a_worker_that_blocks_arrives_within_two_ticks() {
    check(3, || {
        let (pool, second_gate) = (pool(1, Queue::unbounded()), Gate::closed());
        let (first_gate, first) = occupy_before_a_backlog(&pool, &second_gate);
        first_gate.open();
        let (result, waited) = timed(|| first.wait());
        assert!(result.is_ok() && waited <= TWO_TICKS, "{result:?} after {waited:?}");
        set_up(|| second_gate.open());
        assert_eq!(finish(&pool).completed, 6);
    });
}

/// Opening the gate ends both jobs. A waiter that is asleep on the second is woken in a batch, after the first's.
fn about_to_send_a_batch() -> (Pool, Gate, [Job; 2]) {
    let pool = pool(1, Queue::unbounded());
    let (start, first) = occupy(&pool);
    let second = set_up(|| {
        let second = supply(&pool);
        // This backlog is long enough to hold the first result, and too short to hold both.
        (0..4).for_each(|_| drop(supply(&pool)));
        model::assume_tiny_jobs(&pool);
        second
    });
    (pool, start, [first, second])
}

#[test]
fn a_batch_wakes_each_of_its_waiters_at_once() {
    check(3, || {
        let (pool, start, [mut first, second]) = about_to_send_a_batch();
        assert!(poll_once(&mut first.task).is_pending());
        start.open();
        assert_eq!(timed(|| second.wait()), (Ok(()), Duration::ZERO));
        finish(&pool);
    });
}

#[test]
fn a_batch_whose_first_waker_blocks_arrives_within_two_ticks() {
    check(3, || {
        let (pool, start, [mut first, second]) = about_to_send_a_batch();
        let waker = block_in_waker(&mut first.task);
        start.open();
        let (result, waited) = timed(|| second.wait());
        assert!(result.is_ok() && waited <= TWO_TICKS, "{result:?} after {waited:?}");
        set_up(|| waker.open());
        finish(&pool);
    });
}

#[test]
fn a_batch_is_delivered_although_its_pool_has_gone() {
    check(3, || {
        let (pool, start, [mut first, second]) = about_to_send_a_batch();
        assert!(poll_once(&mut first.task).is_pending());
        start.open();
        drop(pool);
        assert_eq!(second.wait(), Ok(()));
    });
}

#[test]
fn a_result_behind_a_ticket_whose_waker_blocks_arrives_within_two_ticks() {
    check(3, || {
        let pool = pool(1, Queue::handoff());
        let (gate, busy) = occupy(&pool);
        let mut submit = Box::pin(pool.submit(|| {}));
        let waker = block_in_waker(&mut submit);
        gate.open();
        let (result, waited) = timed(|| busy.wait());
        assert!(result.is_ok() && waited <= TWO_TICKS, "{result:?} after {waited:?}");
        set_up(|| (waker.open(), drop(submit)));
        finish(&pool);
    });
}

#[test]
fn a_pool_with_no_timer_thread_holds_no_result_back() {
    check(2, || {
        model::refuse_timer_thread();
        let pool = pool(1, Queue::unbounded());
        // In the first round the pool learns of the refusal, and in the second it knows.
        for second_gate in [Gate::closed(), Gate::closed()] {
            let (first_gate, first) = occupy_before_a_backlog(&pool, &second_gate);
            first_gate.open();
            assert_eq!(timed(|| first.wait()), (Ok(()), Duration::ZERO));
            set_up(|| second_gate.open());
        }
        finish(&pool);
    });
}
