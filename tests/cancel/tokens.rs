//! Tokens, `time_left` and the sleep that cancellation ends.

use std::sync::mpsc;
use std::time::Instant;

use corepool::{CancelToken, Error, Pool, Queue, Task, cancel_token, sleep_blocking, time_left};

use crate::support::*;

/// Starts a job that waits at the gate, and gives its token.
fn token_of_a_running_job(pool: &Pool, gate: &Gate) -> (Task<()>, CancelToken) {
    let ((give, token), wait) = (mpsc::channel(), gate.waiter());
    let task = pool.supply_async(move || (give.send(cancel_token()).unwrap(), wait()).1);
    (task, token.recv().unwrap())
}

#[test]
fn a_sleep_ends_with_the_reason_that_its_job_was_stopped() {
    type Stop = fn(&Pool, Task<()>);
    let ways: [(Stop, Error); 3] = [
        (|_, task| assert!(task.cancel()), Error::Cancelled),
        (|_, task| drop(task.or_timeout(ms(5)).join()), Error::TimedOut),
        (|pool, _| drop(pool.shutdown_now()), Error::Cancelled),
    ];
    for (stop, reason) in ways {
        let (pool, (report, reports)) = (fixed_pool(1, Queue::unbounded()), mpsc::channel());
        let task =
            pool.supply_async(move || [ms(1), HOUR, HOUR].map(|time| report.send(sleep_blocking(time)).unwrap())[0]);
        assert_eq!(reports.recv_timeout(PATIENCE), Ok(Ok(())));
        stop(&pool, task);
        for _ in 0..2 {
            assert_eq!(reports.recv_timeout(PATIENCE), Ok(Err(reason.clone())));
        }
    }
}

#[test]
fn outside_a_job_nothing_is_cancelled_and_a_sleep_runs_its_course() {
    let start = Instant::now();
    assert_eq!((sleep_blocking(ms(5)), time_left(), cancel_token().is_cancelled()), (Ok(()), None, false));
    assert!(start.elapsed() >= ms(5));
}

#[test]
fn a_token_carries_the_deadline_and_the_cancellation_to_another_thread() {
    let (pool, gate, calls) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Counter::new());
    let (task, token) = token_of_a_running_job(&pool, &gate);
    assert_eq!((token.is_cancelled(), token.time_left()), (false, None));
    let timeout = task.or_timeout(HOUR);
    assert!(token.time_left().is_some_and(|left| left <= HOUR && left > HOUR / 2));

    let (_guard, clone) = (token.on_cancel(calls.adder()), token.clone());
    let helper = background(move || clone.sleep_blocking(HOUR));
    helper.assert_blocked();
    assert_eq!(timeout.or_timeout(ms(1)).join(), Err(Error::TimedOut));
    assert_eq!((helper.finish(), token.time_left()), (Err(Error::TimedOut), Some(ms(0))));
    calls.wait_for(1);
}

#[test]
fn a_token_stays_as_it_was_when_its_job_returned() {
    for is_cancelled in [false, true] {
        let (pool, gate, calls) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Counter::new());
        let (task, token) = token_of_a_running_job(&pool, &gate);
        assert!(!is_cancelled || task.cancel());
        gate.open();
        settled(&pool);
        pool.shutdown_now();
        drop(token.on_cancel(calls.adder()));
        assert_eq!((token.is_cancelled(), calls.get()), (is_cancelled, is_cancelled.into()));
    }
}
