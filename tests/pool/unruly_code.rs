//! User code that panics, blocks or calls back into the pool from where it is least expected.

use std::pin::Pin;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Wake, Waker};

use corepool::{Error, Pool, Queue, Rejection, StageExt, Task, all_of, all_settled, any_of, completed, promise};

use crate::support::*;

struct Callback<F>(F);

impl<F: Fn()> Wake for Callback<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn on_wake(future: &mut (impl Future + Unpin), callback: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(Callback(callback)));
    assert!(Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn a_waker_may_use_the_pool_and_panic_whoever_calls_it() {
    let (pool, woken) = (fixed_pool(1, Queue::bounded(3)), Counter::new());
    let unruly = || {
        let (pool, woken) = (pool.clone(), woken.clone());
        move || {
            assert_adds_up(&pool.stats());
            pool.reconfigure(|s| s).unwrap();
            woken.add();
            quiet_panic("waker");
        }
    };
    let gate = occupy(&pool, 1);
    let [mut finished, mut cancelled, mut expired] = [(); 3].map(|()| pool.supply_async(|| 7));
    let mut waiter = Box::pin(pool.submit(|| 8));
    [&mut finished, &mut cancelled, &mut expired].into_iter().for_each(|task| on_wake(task, unruly()));
    on_wake(&mut waiter, unruly());

    let own = pool.clone();
    without_hanging(move || own.reconfigure(|s| s.queue(Queue::bounded(4))).unwrap());
    assert!(cancelled.cancel());
    let expired = expired.or_timeout(ms(1));
    woken.wait_for(3);
    gate.open();
    woken.wait_for(4);
    assert_eq!((finished.join(), expired.join()), (Ok(7), Err(Error::TimedOut)));
    assert_eq!(futures::executor::block_on(waiter).unwrap().join(), Ok(8));
}

#[test]
fn a_job_that_a_waker_submits_sees_a_working_runtime() {
    let (pool, other) = (fixed_pool(1, Queue::unbounded()), fixed_pool(1, Queue::unbounded()));
    let (sender, receiver) = mpsc::channel();
    let _gate = occupy(&pool, 1);
    let mut never = Box::pin(pool.await_termination(ms(200)));
    on_wake(&mut never, move || {
        let sender = sender.clone();
        other.execute(move || drop(tokio::spawn(async move { sender.send(7) }))).unwrap();
    });
    assert_eq!(receiver.recv_timeout(PATIENCE), Ok(7));
}

#[test]
fn hooks_may_use_their_pool() {
    let (slot, calls) = (Arc::new(OnceLock::<Pool>::new()), Counter::new());
    let (weak, counter) = (Arc::downgrade(&slot), calls.clone());
    let hook = move || {
        let pool = weak.upgrade().unwrap().wait().clone();
        assert_adds_up(&pool.stats());
        pool.reconfigure(|s| s.max(2)).unwrap();
        pool.shutdown();
        counter.add();
    };
    let (before, after) = (hook.clone(), hook.clone());
    let builder = Pool::builder("reentrant").core(1).before_job(move |_| before()).after_job(move |_, _| after());
    let builder = builder.on_thread_start(hook.clone()).on_thread_stop(hook.clone()).on_terminated(hook);
    let pool = slot.get_or_init(|| builder.build().unwrap());
    assert_eq!(pool.supply_async(|| 7).or_timeout(PATIENCE).join(), Ok(7));
    assert!(pool.await_termination_blocking(PATIENCE));
    assert_eq!(calls.get(), 5);
}

#[test]
fn a_replaced_handlers_destructor_may_use_the_pool_and_panic() {
    let (pool, dropped) = (fixed_pool(1, Queue::handoff()), Counter::new());
    let handler = || {
        let (pool, dropped) = (pool.clone(), dropped.clone());
        let token = on_drop(move || {
            pool.reconfigure(|s| s).unwrap();
            dropped.add();
            quiet_panic("handler's destructor");
        });
        Rejection::custom(move |job| (&token, Err(job)).1)
    };
    let (own, replaced, refused) = (pool.clone(), handler(), handler());
    without_hanging(move || {
        own.reconfigure(|s| s.rejection(replaced)).unwrap();
        own.reconfigure(|s| s.rejection(Rejection::Abort)).unwrap();
        own.reconfigure(|s| s.rejection(refused).max(0)).unwrap_err();
    });
    assert_eq!(dropped.get(), 2);
}

#[test]
fn a_panic_inside_reconfigure_changes_nothing() {
    let pool = fixed_pool(1, Queue::handoff());
    let change = std::panic::AssertUnwindSafe(|| pool.reconfigure(|_| quiet_panic("change")));
    assert!(std::panic::catch_unwind(change).is_err());
    pool.reconfigure(|s| s.max(2)).unwrap();
    assert_eq!(pool.supply_async(|| 7).join(), Ok(7));
}

/// More than any pool has threads for callbacks of one kind.
const FLOOD: usize = 600;

/// Queues jobs whose closures block at `destructors` when they are dropped.
fn jobs_that_block_on_drop(pool: &Pool, destructors: &Gate, count: usize) -> Vec<Task<()>> {
    let job = |_| {
        let slow = on_drop(destructors.waiter());
        pool.supply_async(move || drop(slow))
    };
    (0..count).map(job).collect()
}

#[test]
fn blocked_destructors_delay_no_timeout_and_no_stage() {
    let (pool, destructors) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let (gate, jobs) = (occupy(&pool, 1), jobs_that_block_on_drop(&pool, &destructors, FLOOD));
    let own = pool.clone();
    without_hanging(move || {
        assert_eq!(all_of(jobs).or_timeout(ms(1)).join(), Err(Error::TimedOut));
        let next = own.supply_async(|| ()).or_timeout(ms(1));
        assert_eq!(next.handle(|result| result).join(), Ok(Err(Error::TimedOut)));
        gate.open();
        assert_eq!(own.supply_async(|| 7).join(), Ok(7));
    });
    destructors.open();
    pool.shutdown();
    assert!(pool.await_termination_blocking(PATIENCE));
    assert_eq!(destructors.arrived(), FLOOD);
}

/// Ends `pool`'s queued jobs by `end`. They must resolve while their destructors are blocked, and
/// the pool must not terminate before those have returned.
fn assert_resolves_before_dropping(pool: Pool, error: Error, end: fn(&Pool)) {
    let (gate, destructors) = (occupy(&pool, 1), Gate::new());
    let (jobs, own) = (jobs_that_block_on_drop(&pool, &destructors, 3), pool.clone());
    let results = without_hanging(move || {
        end(&own);
        all_settled(jobs).join()
    });
    assert_eq!(results, Ok(vec![Err(error); 3]));
    destructors.wait_for(3);
    gate.open();
    pool.shutdown();
    assert!(!pool.await_termination_blocking(ms(50)));
    destructors.open();
    assert!(pool.await_termination_blocking(PATIENCE));
}

#[test]
fn a_job_that_its_pool_gives_up_is_resolved_before_its_closure_is_dropped() {
    let builder = || Pool::builder("test").core(1).max(1).queue(Queue::bounded(3));
    assert_resolves_before_dropping(builder().build().unwrap(), Error::ShutDown, |pool| _ = pool.shutdown_now());
    assert_resolves_before_dropping(builder().build().unwrap(), Error::TimedOut, |pool| {
        pool.reconfigure(|s| s.max_wait(ms(1))).unwrap();
    });
    let evicting = builder().rejection(Rejection::DiscardOldest).build().unwrap();
    assert_resolves_before_dropping(evicting, Error::Discarded, |pool| {
        (0..3).for_each(|_| pool.execute(|| ()).unwrap())
    });
}

#[test]
fn the_blocked_destructors_of_expired_stages_delay_no_other_stage() {
    let (pool, destructors) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let gate = occupy(&pool, 1);
    let stage = |_| {
        let slow = on_drop(destructors.waiter());
        pool.run_async(|| ()).then_apply(move |()| drop(slow))
    };
    let stages = Vec::from_iter((0..FLOOD).map(stage));
    assert_eq!(without_hanging(|| all_of(stages).or_timeout(ms(1)).join()), Err(Error::TimedOut));
    destructors.wait_for(FLOOD / 2);
    gate.open();
    assert_eq!(without_hanging(move || pool.supply_async(|| 7).then_apply(|n| n).join()), Ok(7));
}

#[test]
fn a_race_gives_its_winner_without_waiting_for_the_losers_destructors() {
    let (pool, destructors) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let (_gate, mut jobs) = (occupy(&pool, 1), jobs_that_block_on_drop(&pool, &destructors, 3));
    jobs.push(completed(Ok(())));
    assert_eq!(without_hanging(|| any_of(jobs).join()), Ok(()));
    destructors.wait_for(3);
}

#[test]
fn a_cancelled_job_is_resolved_before_the_canceller_drops_its_closure() {
    let (pool, destructors) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let (_gate, jobs) = (occupy(&pool, 1), Arc::new(jobs_that_block_on_drop(&pool, &destructors, 1)));
    let theirs = jobs.clone();
    let canceller = background(move || theirs[0].cancel());
    destructors.wait_for(1);
    assert!(jobs[0].is_finished());
    destructors.open();
    assert!(canceller.finish());
}

#[test]
fn dropping_a_runtime_waits_for_the_destructors_of_its_expired_jobs() {
    let (pool, destructors) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let (_gate, runtime) = (occupy(&pool, 1), tokio::runtime::Builder::new_current_thread().build().unwrap());
    let expired = async { all_of(jobs_that_block_on_drop(&pool, &destructors, 1)).or_timeout(ms(1)).await };
    assert_eq!(runtime.block_on(expired), Err(Error::TimedOut));
    let dropping = background(|| drop(runtime));
    dropping.assert_blocked();
    destructors.open();
    dropping.finish();
}

#[test]
fn wakers_that_block_on_timeouts_delay_no_other_timeout() {
    let (pool, other) = (fixed_pool(1, Queue::unbounded()), fixed_pool(1, Queue::unbounded()));
    let (_gates, wakers) = ([occupy(&pool, 1), occupy(&other, 1)], Gate::new());
    let (_promise, pending) = promise::<()>();
    let stages = [pool.supply_async(|| ()), pool.supply_async(|| ()).into_task(), pending];
    let _timeouts = stages.map(|mut stage| {
        on_wake(&mut stage, wakers.waiter());
        stage.or_timeout(ms(1))
    });
    let mut termination = Box::pin(pool.await_termination(ms(200)));
    on_wake(&mut termination, wakers.waiter());
    wakers.wait_for(4);
    let (_promise, pending) = promise::<()>();
    for stage in [pool.supply_async(|| ()), other.supply_async(|| ()), pending] {
        assert_eq!(without_hanging(|| stage.or_timeout(ms(1)).join()), Err(Error::TimedOut));
    }
}

#[test]
fn a_reader_whose_waker_blocks_holds_up_no_other_reader() {
    let ((promise, task), waker) = (promise(), Gate::new());
    let mut first = task.share();
    let second = first.clone();
    on_wake(&mut first, waker.waiter());
    promise.complete(7);
    assert_eq!(without_hanging(|| second.join()), Ok(7));
    waker.wait_for(1);
}

#[test]
fn a_clone_that_blocks_leaves_the_other_readers_free_to_time_out_and_drop() {
    struct Slow(Arc<dyn Fn() + Send + Sync>);
    impl Clone for Slow {
        fn clone(&self) -> Self {
            self.0();
            Self(self.0.clone())
        }
    }
    let cloning = Gate::new();
    let shared = completed(Ok(Slow(Arc::new(cloning.waiter())))).share();
    cloning.wait_for(1);
    assert_eq!(without_hanging(move || shared.clone().or_timeout(ms(1)).join().err()), Some(Error::TimedOut));
}

#[test]
fn destructors_may_submit_and_cancel_other_jobs() {
    let (pool, ran) = (fixed_pool(1, Queue::unbounded()), Counter::new());
    let gate = occupy(&pool, 1);
    let tasks = [(); 3].map(|()| -> Task<()> {
        let (own, count) = (pool.clone(), ran.adder());
        let submits = on_drop(move || own.execute(count).unwrap());
        let cancels = pool.supply_async(|| ()).cancel_on_drop();
        pool.supply_async(move || drop((submits, cancels)))
    });
    without_hanging(|| drop(all_of(tasks)));
    gate.open();
    assert_eq!((settled(&pool).cancelled, ran.get()), (6, 3));
}
