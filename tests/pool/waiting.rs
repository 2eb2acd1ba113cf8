//! `submit` and its timed and blocking forms.

use std::time::{Duration, Instant};

use corepool::{Error, Queue, Rejection, all_of};
use futures::poll;

use crate::support::*;

#[tokio::test]
async fn waiters_are_served_in_the_order_they_came() {
    let (pool, order) = (fixed_pool(1, Queue::handoff()), Journal::new());
    pool.reconfigure(|s| s.rejection(Rejection::Discard)).unwrap();
    let gate = occupy(&pool, 1);
    let mut waiters = Vec::new();
    for n in 0..20 {
        waiters.push(Box::pin(pool.submit(order.job(n))));
        assert!(poll!(&mut waiters[n]).is_pending());
    }
    assert_eq!(pool.stats().waiting_submitters, 20);
    gate.open();
    let tasks = futures::future::try_join_all(waiters.into_iter().rev()).await.unwrap();
    all_of(tasks).await.unwrap();
    assert_eq!(order.entries(), Vec::from_iter(0..20));
}

#[tokio::test]
async fn a_dropped_waiter_takes_no_slot_even_once_its_turn_has_come() {
    let (pool, ran) = (fixed_pool(1, Queue::bounded(1)), Counter::new());
    let gate = occupy(&pool, 1);
    let queued = pool.supply_async(ran.adder());
    let [mut early, mut served, mut last] = [(); 3].map(|()| Box::pin(pool.submit(ran.adder())));
    assert!(poll!(&mut early).is_pending() && poll!(&mut served).is_pending() && poll!(&mut last).is_pending());
    drop(early);
    queued.cancel();
    assert!(pool.execute(ran.adder()).is_err(), "a newcomer took a waiter's slot");
    drop(served);
    let task = last.await.unwrap();
    gate.open();
    task.await.unwrap();
    assert_eq!((ran.get(), settled(&pool).waiting_submitters), (1, 0));
    let _gate = occupy(&pool, 1);
    pool.execute(|| ()).unwrap();
}

#[tokio::test]
async fn a_timed_wait_hands_the_closure_back() {
    let pool = fixed_pool(1, Queue::handoff());
    let gate = occupy(&pool, 1);
    let start = Instant::now();
    let refused = pool.submit_timeout(|| 7, ms(20)).await.unwrap_err();
    assert!(start.elapsed() >= ms(20));
    assert_eq!(refused.error(), &Error::TimedOut);
    let refused = pool.submit_timeout_blocking(refused.into_inner(), Duration::ZERO).unwrap_err();
    let refused = pool.job().deadline(Instant::now() + ms(5)).submit(refused.into_inner()).await.unwrap_err();
    assert_eq!((refused.error(), pool.stats().waiting_submitters), (&Error::TimedOut, 0));
    gate.open();
    assert_eq!(pool.submit_timeout(refused.into_inner(), HOUR).await.unwrap().await, Ok(7));
}

#[test]
fn a_plain_thread_waits_for_room() {
    let pool = fixed_pool(1, Queue::handoff());
    let (gate, caller) = (occupy(&pool, 1), pool.clone());
    let waiter = background(move || caller.submit_blocking(|| 7).unwrap().join());
    stats_when(&pool, |stats| stats.waiting_submitters == 1);
    gate.open();
    assert_eq!(waiter.finish(), Ok(7));
}

#[tokio::test]
async fn shutdown_turns_waiters_away_with_their_closures() {
    let pool = fixed_pool(1, Queue::bounded(1));
    let gate = occupy(&pool, 1);
    let queued = pool.supply_async(|| ());
    let mut waiters = [1, 2].map(|n| Box::pin(pool.submit(move || n)));
    assert!(poll!(&mut waiters[0]).is_pending() && poll!(&mut waiters[1]).is_pending());
    queued.cancel();
    pool.shutdown();
    gate.open();
    assert!(pool.await_termination(PATIENCE).await);
    for (waiter, n) in waiters.into_iter().zip(1..) {
        let refused = waiter.await.unwrap_err();
        assert_eq!(refused.error(), &Error::ShutDown);
        assert_eq!(refused.into_inner()(), n);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_producers_stay_within_the_bound() {
    let (pool, ran) = (fixed_pool(2, Queue::bounded(4)), Counter::new());
    let producers = (0..16).map(|_| {
        let (pool, ran) = (pool.clone(), ran.clone());
        tokio::spawn(async move {
            for _ in 0..200 {
                pool.submit(ran.adder()).await.unwrap();
                assert!(pool.stats().queued <= 4);
            }
        })
    });
    futures::future::try_join_all(producers).await.unwrap();
    assert_eq!((settled(&pool).rejected, ran.get()), (0, 3200));
}

#[test]
fn a_waiter_whose_key_is_taken_keeps_no_keyless_job_from_an_idle_worker() {
    let (pool, gate, order) = (fixed_pool(2, Queue::handoff()), Gate::new(), Journal::new());
    pool.job().key("k").execute(gate.waiter()).unwrap();
    let keyed = [0, 1].map(|n| {
        let (own, job) = (pool.clone(), order.job(n));
        let waiter = background(move || own.job().key("k").submit_blocking(job).unwrap().join());
        stats_when(&pool, |stats| stats.waiting_submitters == n + 1);
        waiter
    });
    assert_eq!(pool.submit_timeout_blocking(|| 7, PATIENCE).unwrap().join(), Ok(7));
    assert_eq!((order.entries().len(), pool.stats().waiting_submitters), (0, 2));
    gate.open();
    assert_eq!(keyed.map(Background::finish), [Ok(()), Ok(())]);
}
