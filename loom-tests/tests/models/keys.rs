//! Jobs that take turns by key.

use std::sync::Arc;

use corepool::{Pool, Queue};
use loom::sync::Mutex;
use support::*;

/// The turns that jobs have begun and ended, in order.
type Log = Arc<Mutex<Vec<u8>>>;

fn supply_turn(pool: &Pool, log: &Log, turn: u8) -> Job {
    let log = log.clone();
    supply_with(pool.job().key("key"), move || (0..2).for_each(|_| log.lock().unwrap().push(turn)))
}

fn cancel_one_of_three(victim: usize) {
    let (pool, log) = (pool(2, Queue::unbounded()), Log::default());
    prestart(&pool);
    let jobs = [0, 1, 2].map(|turn| supply_turn(&pool, &log, turn));
    let is_cancelled = jobs[victim].task.cancel();
    for (turn, job) in jobs.into_iter().enumerate() {
        assert_eq!(job.wait().is_err(), is_cancelled && turn == victim);
    }
    finish(&pool);
    assert!(log.lock().unwrap().is_sorted(), "turns overlapped or ran out of order");
}

#[test]
fn cancelling_the_leader_passes_the_key_on_only_when_it_has_ended() {
    check(2, || cancel_one_of_three(0));
}

#[test]
fn cancelling_a_follower_keeps_the_others_in_order() {
    check(3, || cancel_one_of_three(1));
}

#[test]
fn followers_still_run_after_shutdown() {
    check(2, || {
        let (pool, log) = (pool(2, Queue::unbounded()), Log::default());
        prestart(&pool);
        let jobs = [0, 1].map(|turn| supply_turn(&pool, &log, turn));
        pool.shutdown();
        assert_eq!(jobs.map(Job::wait), [Ok(()), Ok(())]);
        finish(&pool);
        assert_eq!(*log.lock().unwrap(), [0, 0, 1, 1]);
    });
}
