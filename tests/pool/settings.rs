//! Defaults, bad settings, and changing a pool that is in use.

use std::time::Duration;

use corepool::{Pool, Queue, RejectReason, Rejection, Settings, all_of};

use crate::support::*;

#[test]
fn the_name_alone_gives_an_eager_bounded_pool_that_aborts() {
    let pool = Pool::builder("plain").build().unwrap();
    let settings = pool.settings();
    assert!(settings.get_queue().is_eager() && settings.get_queue().capacity().is_some());
    assert_eq!((settings.get_rejection(), settings.get_core_timeout()), (&Rejection::Abort, false));
    assert_eq!((pool.name(), pool.stats().pool_size), ("plain", 0));
    assert_eq!(pool.supply_async(|| 1).join(), Ok(1));
}

#[test]
fn either_size_may_be_given_alone() {
    assert_eq!(Pool::builder("small").max(1).build().unwrap().settings().get_core(), 1);
    assert!(Pool::builder("large").core(5000).build().unwrap().settings().get_max() >= 5000);
}

#[test]
fn a_bad_setting_is_named_and_changes_nothing() {
    type Change = fn(Settings) -> Settings;
    let cases: [(&str, Change); 14] = [
        ("core", |s| s.core(5).max(4)),
        ("core", |s| s.core(usize::MAX)),
        ("max", |s| s.core(0).max(0)),
        ("max", |s| s.max(usize::MAX)),
        ("keep_alive", |s| s.keep_alive(Duration::MAX)),
        ("queue capacity", |s| s.queue(Queue::bounded(usize::MAX))),
        ("queue ageing", |s| s.queue(Queue::unbounded().with_ageing(Duration::ZERO))),
        ("queue ageing", |s| s.queue(Queue::unbounded().with_ageing(Duration::MAX))),
        ("max_waiting", |s| s.max_waiting(usize::MAX)),
        ("max_wait", |s| s.max_wait(Duration::ZERO)),
        ("max_wait", |s| s.max_wait(Duration::MAX)),
        ("stack_size", |s| s.stack_size(1)),
        ("stack_size", |s| s.stack_size(usize::MAX)),
        ("rejection", |s| s.queue(Queue::bounded(4).by_priority()).rejection(Rejection::DiscardOldest)),
    ];
    let pool = fixed_pool(2, Queue::bounded(3));
    let before = pool.settings();
    for (setting, change) in cases {
        let error = Pool::builder("bad").settings(change(before.clone())).build().unwrap_err();
        assert_eq!(error.setting(), setting);
        assert!(error.to_string().contains(setting), "{error}");
        assert_eq!(pool.reconfigure(|s| change(s.core_timeout(true))), Err(error));
        assert_eq!(pool.settings(), before);
    }
    assert_eq!(Pool::builder("a\0b").build().unwrap_err().setting(), "name");
    assert_eq!(Pool::builder("fine").thread_name("a\0b").build().unwrap_err().setting(), "thread_name");
}

#[test]
fn the_largest_settings_work() {
    let century = HOUR * 24 * 365 * 100;
    let queue = Queue::bounded(i32::MAX as usize).with_ageing(century);
    let pool = Pool::builder("huge").core(0).max(65_536).keep_alive(century).max_wait(century).queue(queue);
    let (pool, order) = (pool.build().unwrap(), Journal::new());
    let gate = occupy(&pool, 1);
    let tasks = [i32::MIN, i32::MAX].map(|level| pool.job().priority(level).supply_async(order.job(level)));
    gate.open();
    all_of(tasks).or_timeout(Duration::MAX).join().unwrap();
    assert_eq!(order.entries(), [i32::MAX, i32::MIN]);
    pool.shutdown();
    assert!(pool.await_termination_blocking(Duration::MAX));
}

#[test]
fn core_and_max_change_together_in_either_direction() {
    let pool = Pool::builder("resized").core(2).max(4).build().unwrap();
    for (core, max) in [(10, 20), (1, 2)] {
        pool.reconfigure(|s| s.core(core).max(max)).unwrap();
        assert_eq!((pool.settings().get_core(), pool.settings().get_max()), (core, max));
    }
    pool.shutdown();
    pool.reconfigure(|s| s.max(7)).unwrap();
    assert_eq!(pool.settings().get_max(), 7);
}

#[test]
fn concurrent_changes_lose_no_update() {
    let pool = fixed_pool(1, Queue::handoff());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| pool.reconfigure(|s| s.clone().max(s.get_max() + 1)).unwrap()));
        }
    });
    assert_eq!(pool.settings().get_max(), 2001);
}

#[tokio::test]
async fn a_queue_cut_below_its_length_keeps_its_jobs_and_its_bound() {
    let pool = fixed_pool(1, Queue::bounded(100));
    let gate = occupy(&pool, 1);
    let tasks: Vec<_> = (0..80).map(|n| pool.supply_async(move || n)).collect();
    pool.reconfigure(|s| s.queue(Queue::bounded(10))).unwrap();
    assert_eq!(reject_reason(pool.supply_async(|| ()).await), RejectReason::Full);

    let waiter = tokio::spawn(pool.submit(|| 80));
    eventually_async("a waiter", || pool.stats().waiting_submitters == 1).await;
    pool.reconfigure(|s| s.queue(Queue::bounded(200))).unwrap();
    let last = waiter.await.unwrap().unwrap();
    gate.open();
    assert_eq!(all_of((all_of(tasks), last)).await, Ok(((0..80).collect(), 80)));
}

#[test]
fn changing_the_kind_of_queue_reorders_what_is_queued() {
    let (fifo, ranked) = (Queue::unbounded(), Queue::unbounded().by_priority());
    for (from, to, expected) in
        [(fifo, ranked, [3, 2, 1]), (ranked, fifo, [1, 3, 2]), (fifo, Queue::handoff(), [1, 3, 2])]
    {
        let (pool, order) = (fixed_pool(1, from), Journal::new());
        let gate = occupy(&pool, 1);
        let tasks = [1, 3, 2].map(|level| pool.job().priority(level).supply_async(order.job(level)));
        pool.reconfigure(|s| s.queue(to)).unwrap();
        gate.open();
        all_of(tasks).join().unwrap();
        assert_eq!(order.entries(), expected);
    }
}

#[test]
fn on_an_eager_queue_a_raised_max_starts_workers_for_queued_jobs() {
    let (pool, gate) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    (0..6).for_each(|_| pool.execute(gate.waiter()).unwrap());
    pool.reconfigure(|s| s.max(3)).unwrap();
    assert_eq!(pool.stats().pool_size, 1);
    pool.reconfigure(|s| s.queue(Queue::unbounded().eager())).unwrap();
    gate.wait_for(3);
    pool.reconfigure(|s| s.max(50)).unwrap();
    gate.wait_for(6);
    assert_eq!((pool.stats().pool_size, pool.stats().queued), (6, 0));
}
