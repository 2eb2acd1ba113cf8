//! The rejection policies.

use std::sync::{Arc, Mutex};
use std::thread;

use corepool::{Error, Pool, Queue, RejectReason, Rejection, all_of, all_settled};

use crate::support::*;

fn one_worker(queue: Queue, policy: Rejection) -> Pool {
    Pool::builder("policy").max(1).queue(queue).rejection(policy).build().unwrap()
}

#[test]
fn discarded_jobs_end_their_tasks() {
    for (policy, survivor) in [(Rejection::Discard, 1), (Rejection::DiscardOldest, 4)] {
        let (pool, gate) = (one_worker(Queue::bounded(1), policy), Gate::new());
        let tasks = [0, 1, 2, 3, 4].map(|n| pool.supply_async(gate.job(n)));
        gate.open();
        let expected = [0, 1, 2, 3, 4].map(|n| if n == 0 || n == survivor { Ok(n) } else { Err(Error::Discarded) });
        assert_eq!(all_settled(tasks).join(), Ok(expected));
        assert_eq!((gate.arrived(), pool.stats().discarded), (2, 3));
    }
}

#[test]
fn discard_oldest_takes_at_most_one_victim() {
    let pool = one_worker(Queue::handoff(), Rejection::DiscardOldest);
    let _gate = occupy(&pool, 1);
    assert_eq!(reject_reason(pool.supply_async(|| ()).join()), RejectReason::Full);

    pool.reconfigure(|s| s.queue(Queue::bounded(100))).unwrap();
    let tasks: Vec<_> = (0..100).map(|_| pool.supply_async(|| ())).collect();
    pool.reconfigure(|s| s.queue(Queue::bounded(1))).unwrap();
    pool.execute(|| ()).unwrap();
    assert_eq!((pool.stats().queued, pool.stats().discarded), (100, 1));
    assert!(tasks[0].is_finished() && !tasks[1].is_finished());
}

#[test]
fn after_shutdown_every_policy_hands_the_job_back() {
    let swallow = Rejection::custom(|_| Ok(()));
    for policy in [Rejection::Abort, Rejection::CallerRuns, Rejection::Discard, Rejection::DiscardOldest, swallow] {
        let (pool, ran) = (one_worker(Queue::bounded(1), policy), Counter::new());
        pool.shutdown();
        assert_eq!(pool.supply_async(ran.adder()).join(), Err(Error::ShutDown));
        assert_eq!(pool.submit_blocking(ran.adder()).unwrap_err().error(), &Error::ShutDown);
        let refused = pool.execute(ran.adder()).unwrap_err();
        assert_eq!((refused.error(), ran.get()), (&Error::ShutDown, 0));
        refused.into_inner()();
        assert_eq!((ran.get(), pool.stats().rejected), (1, 3));
    }
}

#[test]
fn caller_runs_uses_a_plain_thread() {
    let pool = one_worker(Queue::handoff(), Rejection::CallerRuns);
    let _gate = occupy(&pool, 1);
    let (here, ran) = (thread::current().id(), Counter::new());
    assert_eq!(pool.supply_async(|| thread::current().id()).join(), Ok(here));
    pool.execute(ran.adder()).unwrap();
    assert_eq!(ran.get(), 1);
    assert_eq!(pool.supply_async::<_, ()>(|| quiet_panic("inline")).join(), Err(Error::Panicked("inline".into())));
    let stats = pool.stats();
    assert_eq!((stats.ran_on_caller, stats.panicked, stats.completed), (3, 1, 0));
}

#[tokio::test]
async fn caller_runs_uses_a_worker_of_any_pool_and_any_blocking_call() {
    let pool = one_worker(Queue::handoff(), Rejection::CallerRuns);
    let _gate = occupy(&pool, 1);
    assert_eq!(pool.submit_blocking(|| thread::current().id()).unwrap().await, Ok(thread::current().id()));
    assert_eq!(pool.supply_async(|| thread::current().id()).join(), Ok(thread::current().id()));
    let from_worker = fixed_pool(1, Queue::handoff()).supply_async(move || pool.execute(|| ()).is_ok());
    assert_eq!(from_worker.await, Ok(true));
}

#[tokio::test]
async fn caller_runs_slows_async_code_without_blocking_it() {
    let pool = one_worker(Queue::handoff(), Rejection::CallerRuns);
    pool.reconfigure(|s| s.max_waiting(3)).unwrap();
    let (gate, order) = (occupy(&pool, 1), Journal::new());
    let tasks = [0, 1, 2].map(|n| pool.supply_async(order.job(n)));
    tokio::time::sleep(ms(10)).await;
    assert_eq!((pool.stats().waiting, order.entries().len()), (3, 0));

    assert_eq!(reject_reason(pool.supply_async(|| ()).await), RejectReason::LineFull);
    let refused = pool.execute(|| ()).unwrap_err();
    assert!(refused.to_string().contains("`submit`"), "{refused}");
    pool.reconfigure(|s| s.max_waiting(4)).unwrap();
    let cancelled = pool.supply_async(order.job(9));
    assert!(cancelled.cancel());
    assert_eq!(pool.stats().waiting, 3);

    gate.open();
    all_of(tasks).await.unwrap();
    assert_eq!((order.entries(), pool.stats().ran_on_caller), (vec![0, 1, 2], 0));
}

#[tokio::test]
async fn the_line_drains_at_shutdown_on_the_workers_that_there_are() {
    let threads = Counter::new();
    let pool = Pool::builder("line").max(1).queue(Queue::handoff()).rejection(Rejection::CallerRuns);
    let pool = pool.on_thread_start(threads.adder()).build().unwrap();
    let gate = occupy(&pool, 1);
    let tasks: Vec<_> = (0..50).map(|n| pool.supply_async(move || n)).collect();
    pool.shutdown();
    gate.open();
    assert!(pool.await_termination(PATIENCE).await);
    assert_eq!(all_of(tasks).await, Ok((0..50).collect()));
    assert_eq!(threads.get(), 1);
}

#[test]
fn a_custom_handler_can_run_keep_drop_or_refuse_a_job() {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let shelf = kept.clone();
    let handler = Rejection::custom(move |job| {
        assert!(matches!(job.error(), Error::Rejected(_)));
        match job.info().name() {
            Some("run") => job.run(),
            Some("keep") => shelf.lock().unwrap().push(job),
            Some("drop") => drop(job),
            Some("panic") => quiet_panic("handler"),
            _ => return Err(job),
        }
        Ok(())
    });
    let pool = one_worker(Queue::handoff(), handler);
    let _gate = occupy(&pool, 1);
    let offer = |name| pool.job().name(name).supply_async(|| 7);
    assert_eq!(offer("run").join(), Ok(7));
    assert_eq!(offer("drop").join(), Err(Error::Discarded));
    assert_eq!(offer("panic").join(), Err(Error::Discarded));
    assert_eq!(reject_reason(offer("refuse").join()), RejectReason::Full);
    assert!(pool.execute(|| ()).is_err());

    let (later, ran) = (offer("keep"), Counter::new());
    assert_eq!(pool.job().name("keep").supply_async(ran.adder()).or_timeout(ms(5)).join(), Err(Error::TimedOut));
    kept.lock().unwrap().drain(..).for_each(|job| job.run());
    assert_eq!((later.join(), ran.get()), (Ok(7), 0));
    assert_eq!((pool.stats().diverted, pool.stats().rejected), (5, 2));
}
