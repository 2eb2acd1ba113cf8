//! Stages whose closures block. They fill a pool that the whole process shares, so they have a
//! process of their own, and take turns.

mod support;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use corepool::*;
use support::*;

/// The threads that plain closures share.
const THREADS: usize = 64;

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn blocked_closures_hold_up_only_other_plain_closures() {
    let (_turn, gate) = (take_turn(), Gate::new());
    let blocked = Vec::from_iter((0..THREADS).map(|_| {
        let wait = gate.waiter();
        completed(Ok(())).then_apply(move |()| wait())
    }));
    gate.wait_for(THREADS);
    without_hanging(|| {
        let pool = fixed_pool(1, Queue::default());
        assert_eq!(pool.supply_async(|| 1).then_apply_async(&pool, |n| n + 1).share().into_task().join(), Ok(2));

        let (executor, start): (Arc<dyn ExecutorService>, _) = (Arc::new(pool.clone()), Gate::new());
        let erased = executor.supply_async(start.job(3));
        start.open();
        assert_eq!(erased.join(), Ok(3));

        let runs = Counter::new();
        let repeating = pool.schedule_with_fixed_delay(ms(0), ms(1), runs.adder());
        eventually("three runs", || runs.get() >= 3);
        assert!(repeating.cancel());
        assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
    });
    gate.open();
    all_of(blocked).join().unwrap();
}

#[test]
fn every_closure_may_join_another_stage() {
    let (_turn, gate) = (take_turn(), Gate::new());
    let outer = Vec::from_iter((0..THREADS).map(|n| {
        let wait = gate.waiter();
        completed(Ok(n)).then_apply(move |n| {
            wait();
            completed(Ok(n)).then_apply(|n| n * 2).then_apply(|n| n + 1).join().unwrap()
        })
    }));
    gate.wait_for(THREADS);
    gate.open();
    assert_eq!(all_of(outer).or_timeout(PATIENCE).join(), Ok(Vec::from_iter((0..THREADS).map(|n| n * 2 + 1))));
}

#[test]
fn a_closure_may_join_a_later_stage_of_the_same_result() {
    let _turn = take_turn();
    let (promise, task) = promise();
    let (shared, (sender, receiver)) = (task.share(), mpsc::channel::<Task<i32>>());
    let first = shared.clone().then_apply(move |n| n + receiver.recv().unwrap().join().unwrap());
    sender.send(shared.clone().then_apply(|n| n * 10)).unwrap();
    promise.complete(1);
    assert_eq!(first.or_timeout(PATIENCE).join(), Ok(11));
}

#[test]
fn a_running_closure_sees_its_stage_cancelled() {
    let (_turn, gate, (sender, receiver)) = (take_turn(), Gate::new(), mpsc::channel());
    let wait = gate.waiter();
    let stage = completed(Ok(())).then_apply(move |()| {
        let before = is_cancelled();
        wait();
        sender.send((before, is_cancelled())).unwrap();
    });
    gate.wait_for(1);
    assert!(stage.cancel());
    gate.open();
    assert_eq!(receiver.recv_timeout(PATIENCE), Ok((false, true)));
}
