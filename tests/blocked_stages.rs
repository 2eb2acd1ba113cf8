//! Stages whose closures block, and stages for which there is no thread. Some of these tests use up
//! the threads for stages that follow no pool, so they have a process of their own, and take turns.

#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "only forks and the limit on threads are needed here")]
#[path = "process/os.rs"]
mod os;
mod support;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use corepool::*;
use support::*;

/// The most threads that the stages of one pool have.
const THREADS: usize = 512;

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts a closure that blocks at `gate` after each of `count` inputs.
fn block_after<S: StageExt<Value = ()>>(gate: &Gate, count: usize, input: impl Fn() -> S) -> Vec<Task<()>> {
    let blocked = |_| {
        let wait = gate.waiter();
        input().then_apply(move |()| wait())
    };
    (0..count).map(blocked).collect()
}

fn assert_stages_and_schedules_run(pool: Pool) {
    without_hanging(move || {
        let chain = pool.supply_async(|| 1).then_apply_async(&pool, |n| n + 1).share().into_task();
        assert_eq!(chain.then_apply(|n| n + 1).exceptionally(|_| 0).join(), Ok(3));
        let executor: Arc<dyn ExecutorService> = Arc::new(pool.clone());
        assert_eq!(executor.supply_async(|| 3).then_apply(|n| n).join(), Ok(3));

        let runs = Counter::new();
        let repeating = pool.schedule_with_fixed_delay(ms(0), ms(1), runs.adder());
        eventually("three runs", || runs.get() >= 3);
        assert!(repeating.cancel());
        assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
    });
}

#[test]
fn blocked_closures_hold_up_no_other_stage_of_their_pool() {
    let (_turn, gate, pool) = (take_turn(), Gate::new(), fixed_pool(1, Queue::default()));
    let blocked = block_after(&gate, 100, || pool.run_async(|| ()));
    gate.wait_for(100);
    assert_stages_and_schedules_run(pool);
    gate.open();
    all_of(blocked).join().unwrap();
}

#[test]
fn a_pool_that_has_used_up_its_stage_threads_holds_up_no_other_pool_and_no_timeout() {
    let (_turn, gate, pool) = (take_turn(), Gate::new(), fixed_pool(1, Queue::default()));
    let blocked = block_after(&gate, THREADS + 10, || pool.run_async(|| ()).then_apply(|()| ()));
    gate.wait_for(THREADS);
    assert_stages_and_schedules_run(fixed_pool(1, Queue::default()));
    assert_eq!(without_hanging(|| completed(Ok(1)).then_apply(|n| n).join()), Ok(1));
    let waiting = pool.run_async(|| ()).then_apply(|()| ());
    assert_eq!(without_hanging(|| waiting.or_timeout(ms(5)).join()), Err(Error::TimedOut));
    assert_eq!(gate.arrived(), THREADS);
    gate.open();
    all_of(blocked).join().unwrap();
}

#[test]
fn blocked_closures_that_follow_no_pool_hold_up_no_pool() {
    let (_turn, gate) = (take_turn(), Gate::new());
    let blocked = block_after(&gate, THREADS, || completed(Ok(())));
    gate.wait_for(THREADS);
    assert_stages_and_schedules_run(fixed_pool(1, Queue::default()));
    gate.open();
    all_of(blocked).join().unwrap();
}

#[test]
fn the_stages_on_a_shared_result_run_side_by_side() {
    let (_turn, gate, pool) = (take_turn(), Gate::new(), fixed_pool(1, Queue::default()));
    let (promise, task) = promise();
    let shared = task.share();
    let blocked = block_after(&gate, 8, || shared.clone());
    let last = shared.clone().then_apply_async(&pool, |()| 7);
    promise.complete(());
    gate.wait_for(8);
    assert_eq!(without_hanging(|| last.join()), Ok(7));
    gate.open();
    all_of(blocked).join().unwrap();
}

#[test]
fn stages_run_on_their_pools_threads_even_after_it_has_gone() {
    let (_turn, pool) = (take_turn(), Pool::builder("gone").build().unwrap());
    let finished = pool.supply_async(|| ());
    eventually("the job's end", || finished.is_finished());
    pool.shutdown_now();
    assert!(pool.await_termination_blocking(PATIENCE));
    drop(pool);
    let stage = finished.share().then_apply(|()| (std::thread::current().name().map(String::from), is_cancelled()));
    assert_eq!(stage.join(), Ok((Some("gone-stage".into()), false)));
}

#[cfg(target_os = "linux")]
#[test]
fn everything_finishes_on_the_threads_that_exist_when_the_os_refuses_more() {
    child::in_child(|| {
        let pool = fixed_pool(1, Queue::unbounded());
        let gate = occupy(&pool, 1);
        os::refuse_threads();
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());

        let drops = Counter::new();
        let token = drops.token();
        assert_eq!(pool.supply_async(move || drop(token)).or_timeout(ms(1)).join(), Err(Error::TimedOut));
        drops.wait_for(1);

        let each = Vec::from_iter((0..200).map(|n| pool.supply_async(move || n).then_apply(|n| n + 1)));
        let chain = (0..20_000).fold(pool.supply_async(|| 0), |task, _| task.then_apply_async(&pool, |n| n + 1));
        let nested = pool.supply_async(|| 1).then_apply(|n| completed(Ok(n)).then_apply(|n| n + 1).join());
        let own = pool.clone();
        let joins_a_job =
            pool.supply_async(|| 1).then_apply(move |n| own.supply_async(move || n).then_apply(|n| n + 1).join());
        gate.open();
        assert_eq!(all_of(each).join(), Ok((1..=200).collect()));
        assert_eq!(all_of((chain, nested, joins_a_job)).join(), Ok((20_000, Ok(2), Ok(2))));
        assert_eq!(pool.schedule(ms(1), || 7).join(), Ok(7));
        assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_runs_stages_on_promises_and_on_results_from_its_parent() {
    child::in_child(|| {
        let shared = fixed_pool(1, Queue::default()).supply_async(|| 1).share();
        let use_tokio = |n| tokio::runtime::Handle::current().block_on(tokio::spawn(async move { n + 1 })).unwrap();
        let run_stages = || {
            assert_eq!(completed(Ok(1)).then_apply(use_tokio).join(), Ok(2));
            assert_eq!(shared.clone().then_apply(use_tokio).join(), Ok(2));
        };
        run_stages();
        os::in_fork(run_stages);
    });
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
