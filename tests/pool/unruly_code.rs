//! User code that panics, blocks or calls back into the pool from where it is least expected.

use std::pin::Pin;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Wake, Waker};

use corepool::{Error, Pool, Queue, Rejection, Task, all_of};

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

#[test]
fn an_expired_jobs_slow_destructor_delays_no_timeout() {
    let (pool, destructor) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let _gate = occupy(&pool, 1);
    let slow = on_drop(destructor.waiter());
    let _expiring = pool.supply_async(move || drop(slow)).or_timeout(ms(1));
    destructor.wait_for(1);
    let next = pool.supply_async(|| ()).or_timeout(ms(1));
    assert_eq!(without_hanging(|| next.join()), Err(Error::TimedOut));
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
