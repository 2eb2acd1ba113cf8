//! When a pool grows, queues and rejects.

use std::sync::{Arc, Barrier};
use std::thread;

use corepool::{Error, Pool, Queue, all_of};

use crate::support::*;

/// The pool's size and queue length after each blocking job, until one is refused.
fn growth(queue: Queue) -> Vec<(usize, usize)> {
    let (pool, gate) = (Pool::builder("growth").core(1).max(3).queue(queue).build().unwrap(), Gate::new());
    let admit = || pool.execute(gate.waiter()).ok().map(|()| (pool.stats().pool_size, pool.stats().queued));
    std::iter::from_fn(admit).collect()
}

#[test]
fn a_plain_queue_fills_before_the_pool_grows_and_an_eager_one_after() {
    assert_eq!(growth(Queue::bounded(2)), [(1, 0), (1, 1), (1, 2), (2, 2), (3, 2)]);
    assert_eq!(growth(Queue::bounded(2).eager()), [(1, 0), (2, 0), (3, 0), (3, 1), (3, 2)]);
    assert_eq!(growth(Queue::handoff()), [(1, 0), (2, 0), (3, 0)]);
}

#[test]
fn only_a_plain_queue_starts_a_core_thread_beside_an_idle_one() {
    for (queue, threads) in [(Queue::unbounded(), 3), (Queue::unbounded().eager(), 1)] {
        let pool = fixed_pool(3, queue);
        (0..10).for_each(|_| pool.supply_async(|| ()).join().unwrap());
        assert_eq!(pool.stats().pool_size, threads);
    }
}

#[test]
fn eager_growth_starts_no_thread_too_many() {
    let pool = Pool::builder("eager").core(4).max(16).build().unwrap();
    let _gate = occupy(&pool, 9);
    let stats = pool.stats();
    assert_eq!((stats.pool_size, stats.active, stats.queued), (9, 9, 0));
}

#[test]
fn prestart_adds_the_missing_core_threads() {
    let pool = Pool::builder("prestart").core(3).max(9).build().unwrap();
    assert_eq!(pool.stats().pool_size, 0);
    assert!(pool.prestart_core_thread());
    assert_eq!((pool.prestart_all_core_threads(), pool.prestart_core_thread()), (2, false));
    pool.reconfigure(|s| s.core(5)).unwrap();
    assert_eq!((pool.prestart_all_core_threads(), pool.stats().pool_size), (2, 5));
    pool.shutdown();
    assert_eq!(pool.prestart_all_core_threads(), 0);
}

#[test]
fn a_full_pool_hands_closures_back_with_the_counts_that_caused_it() {
    let (pool, gate, ran) = (fixed_pool(2, Queue::bounded(10)), Gate::new(), Counter::new());
    let job = || {
        let (wait, count) = (gate.waiter(), ran.adder());
        move || (wait(), count()).1
    };
    let mut refused: Vec<_> = (0..1000).filter_map(|_| pool.execute(job()).err()).collect();
    assert_eq!((refused.len(), pool.stats().rejected), (988, 988));
    let Error::Rejected(rejected) = refused[0].error() else { panic!("{:?}", refused[0]) };
    let load = rejected.load();
    assert_eq!((rejected.pool(), load.busy, load.max, load.queued, load.capacity), ("test", 2, 2, 10, Some(10)));

    gate.open();
    settled(&pool);
    pool.execute(refused.pop().unwrap().into_inner()).unwrap();
    ran.wait_for(13);
}

#[test]
fn a_sequential_caller_is_never_rejected() {
    let pool = fixed_pool(1, Queue::handoff());
    for round in 0..100_000 {
        assert_eq!(pool.supply_async(move || round).join(), Ok(round));
    }
}

#[tokio::test]
async fn a_worker_is_free_by_the_time_its_value_or_panic_is_seen() {
    let pool = Pool::builder("sequential").max(1).queue(Queue::handoff()).after_job(|_, _| thread::yield_now());
    let pool = pool.build().unwrap();
    for round in 0..300 {
        assert_eq!(pool.supply_async(move || round).await, Ok(round));
        let task = pool.supply_async::<_, ()>(|| quiet_panic("no"));
        while !task.is_finished() {
            thread::yield_now();
        }
        assert_eq!((pool.stats().active, pool.stats().completed), (0, 2 * round + 2));
        assert_eq!(task.await, Err(Error::Panicked("no".into())));
    }
}

#[test]
fn as_many_clients_as_workers_are_never_rejected() {
    for queue in [Queue::bounded(1).eager(), Queue::handoff(), Queue::bounded(1).by_priority()] {
        let pool = Pool::builder("clients").core(5).max(10).queue(queue).build().unwrap();
        thread::scope(|scope| {
            for _ in 0..10 {
                scope.spawn(|| (0..10_000).for_each(|_| pool.supply_async(|| ()).join().unwrap()));
            }
        });
        assert_eq!((pool.stats().completed, pool.stats().rejected), (100_000, 0));
    }
}

#[test]
fn an_idle_worker_is_promised_to_one_job_only() {
    let pool = Pool::builder("pairs").core(1).max(8).build().unwrap();
    for round in 0..20_000 {
        if round % 10 == 0 {
            pool.reconfigure(|s| s.max(1)).unwrap();
            stats_when(&pool, |stats| stats.pool_size <= 1);
            pool.reconfigure(|s| s.max(8)).unwrap();
        }
        let barrier = Arc::new(Barrier::new(2));
        let pair = [barrier.clone(), barrier].map(|barrier| pool.supply_async(move || barrier.wait().is_leader()));
        let [first, second] = all_of(pair).or_timeout(PATIENCE).join().unwrap();
        assert_ne!(first, second);
    }
    assert_eq!(pool.stats().largest_pool_size, 2);
}
