//! Hooks, thread names, stack sizes and histograms.

use std::thread;

use corepool::{Error, Pool, Queue};

use crate::support::*;

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

#[test]
fn hooks_surround_jobs_threads_and_the_pool() {
    let log = Journal::new();
    let [start, before, after, stop, end] = [(); 5].map(|()| log.clone());
    let pool = Pool::builder("hooked")
        .max(1)
        .on_thread_start(move || start.push(format!("start {}", thread_name())))
        .before_job(move |job| before.push(format!("before {}", job.name().unwrap())))
        .after_job(move |job, outcome| after.push(format!("after {} {outcome:?}", job.name().unwrap())))
        .on_thread_stop(move || stop.push(format!("stop {}", thread_name())))
        .on_terminated(move || end.push("terminated".into()))
        .build()
        .unwrap();
    pool.job().name("a").supply_async(log.job("a".into())).join().unwrap();
    assert_eq!(log.entries(), ["start hooked-1", "before a", "a", "after a Returned"]);
    pool.job().name("b").supply_async::<_, ()>(|| quiet_panic("b")).join().unwrap_err();
    pool.job().name("c").try_supply_async(|| "c".parse::<u8>()).join().unwrap_err();
    assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
    let rest = ["before b", "after b Panicked", "before c", "after c Failed", "stop hooked-1", "terminated"];
    assert_eq!(log.entries()[4..], rest);
}

#[test]
fn an_unused_pool_terminates_within_shutdown_and_only_once() {
    let terminated = Counter::new();
    let pool = Pool::builder("unused").on_terminated(terminated.adder()).build().unwrap();
    pool.shutdown();
    assert!(pool.is_terminated() && terminated.get() == 1);
    pool.shutdown_now();
    drop(pool);
    assert_eq!(terminated.get(), 1);
}

#[test]
fn a_pool_survives_hooks_that_all_panic() {
    let pool = Pool::builder("panicky")
        .max(1)
        .on_thread_start(|| quiet_panic("start"))
        .before_job(|_| quiet_panic("before"))
        .after_job(|_, _| quiet_panic("after"))
        .on_thread_stop(|| quiet_panic("stop"))
        .on_terminated(|| quiet_panic("terminated"))
        .build()
        .unwrap();
    (0..3).for_each(|n| assert_eq!(pool.supply_async(move || n).join(), Ok(n)));
    assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
    assert_eq!((pool.stats().completed, pool.stats().panicked), (3, 0));
}

#[test]
fn a_panic_keeps_its_message_and_its_worker() {
    let pool = Pool::builder("pool").thread_name("io").max(1).build().unwrap();
    let throw = |payload: Box<dyn std::any::Any + Send>| {
        pool.supply_async::<_, ()>(move || std::panic::resume_unwind(payload)).join().unwrap_err()
    };
    assert_eq!(throw(Box::new("text")), Error::Panicked("text".into()));
    assert_eq!(throw(Box::new(String::from("owned"))), Error::Panicked("owned".into()));
    assert!(matches!(throw(Box::new(on_drop(|| quiet_panic("payload")))), Error::Panicked(_)));
    pool.execute(|| quiet_panic("unseen")).unwrap();
    assert_eq!(pool.supply_async(thread_name).join().unwrap(), "io-1");
    assert_eq!((pool.stats().completed, pool.stats().panicked), (5, 4));
}

#[test]
fn workers_get_the_stack_that_was_asked_for() {
    let pool = Pool::builder("deep").stack_size(64 << 20).build().unwrap();
    assert_eq!(pool.supply_async(|| std::hint::black_box(&mut [1_u8; 8 << 20])[9]).join(), Ok(1));
}

#[test]
fn waits_and_runs_are_timed() {
    let pool = fixed_pool(1, Queue::unbounded());
    let gate = occupy(&pool, 1);
    pool.execute(|| ()).unwrap();
    thread::sleep(ms(20));
    assert!(pool.stats().oldest_wait >= ms(20));
    gate.open();
    let stats = settled(&pool);
    assert!(stats.wait_time.sum() >= ms(20) && stats.run_time.sum() >= ms(20), "{stats:?}");
    assert!(stats.oldest_wait.is_zero());
}
