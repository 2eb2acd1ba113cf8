//! What a pool does when the OS refuses it a thread.

#![cfg(target_pointer_width = "64")]

use corepool::{Pool, Queue, RejectReason, all_of};

use crate::support::*;

fn refuse_threads(pool: &Pool) {
    pool.reconfigure(|s| s.stack_size(IMPOSSIBLE_STACK)).unwrap();
}

fn allow_threads(pool: &Pool) {
    pool.reconfigure(|s| s.stack_size(None)).unwrap();
}

#[tokio::test]
async fn with_no_worker_every_caller_is_told() {
    for queue in [Queue::default(), Queue::unbounded(), Queue::handoff()] {
        let (pool, ran) = (fixed_pool(2, queue), Counter::new());
        refuse_threads(&pool);
        let errors = [
            pool.supply_async(ran.adder()).await.unwrap_err(),
            pool.job().key(1).supply_async(ran.adder()).await.unwrap_err(),
            pool.execute(ran.adder()).unwrap_err().into(),
            pool.job().key(1).execute(ran.adder()).unwrap_err().into(),
            pool.submit(ran.adder()).await.unwrap_err().into(),
            pool.submit_blocking(ran.adder()).unwrap_err().into(),
        ];
        for error in errors {
            assert!(matches!(reject_reason::<()>(Err(error)), RejectReason::NoThread(_)));
        }
        assert!(!pool.prestart_core_thread());
        let stats = settled(&pool);
        assert_eq!((stats.pool_size, stats.largest_pool_size, stats.rejected, ran.get()), (0, 0, 6, 0));

        allow_threads(&pool);
        assert_eq!(pool.job().key(1).supply_async(|| 7).await, Ok(7));
    }
}

#[test]
fn existing_workers_drain_the_queue_and_growth_resumes() {
    let pool = Pool::builder("refused").core(2).max(8).build().unwrap();
    let gate = occupy(&pool, 2);
    refuse_threads(&pool);
    let tasks: Vec<_> = (0..100).map(|n| pool.supply_async(move || n)).collect();
    stats_when(&pool, |stats| stats.threads_refused >= 2);
    gate.open();
    assert_eq!(all_of(tasks).join(), Ok((0..100).collect()));
    let stats = stats_when(&pool, |stats| stats.pool_size == 2);
    assert!(stats.threads_refused < 50, "the pool tried for every job: {stats:?}");

    allow_threads(&pool);
    let _gate = occupy(&pool, 8);
}

#[test]
fn a_refusal_leaks_nothing_and_does_not_hold_up_termination() {
    let dropped = Counter::new();
    let token = dropped.token();
    let pool = Pool::builder("leak").stack_size(IMPOSSIBLE_STACK).before_job(move |_| _ = &token).build().unwrap();
    assert!(pool.execute(|| ()).is_err());
    pool.shutdown();
    assert!(pool.is_terminated());
    drop(pool);
    dropped.wait_for(1);
}
