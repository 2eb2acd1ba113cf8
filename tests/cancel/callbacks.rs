//! When an `on_cancel` callback runs, and when it must not.

use std::sync::mpsc;
use std::time::Instant;
use std::{mem, thread};

use corepool::{CancelGuard, Error, Pool, Queue, Rejection, StageExt, Task, all_of, completed, on_cancel};

use crate::support::*;

/// A job that only its callback can end, and the counts of its starts and of its interrupted ends.
fn blocked_call() -> (impl Fn() + Clone + Send + 'static, Counter, Counter) {
    let (started, interrupted) = (Counter::new(), Counter::new());
    let (start, end) = (started.adder(), interrupted.adder());
    let job = move || {
        let (interrupt, call) = mpsc::channel();
        let _guard = on_cancel(move || interrupt.send(()).unwrap());
        start();
        call.recv_timeout(2 * PATIENCE).unwrap();
        end();
    };
    (job, started, interrupted)
}

#[test]
fn every_way_to_stop_a_job_interrupts_it() {
    let ways: [fn(&Pool, Task<()>); 6] = [
        |_, task| assert!(task.cancel()),
        |_, task| drop(task.cancel_on_drop()),
        |_, task| assert_eq!(task.or_timeout(ms(1)).join(), Err(Error::TimedOut)),
        |_, task| assert_eq!(task.then_apply(drop).or_timeout(ms(1)).join(), Err(Error::TimedOut)),
        |_, task| drop(all_of(vec![task])),
        |pool, _| drop(pool.shutdown_now()),
    ];
    for stop in ways {
        let (pool, (job, started, interrupted)) = (Pool::builder("test").build().unwrap(), blocked_call());
        let task = pool.supply_async(job);
        started.wait_for(1);
        stop(&pool, task);
        interrupted.wait_for(1);
    }
}

#[test]
fn a_deadline_interrupts_a_job_that_runs_on_its_caller() {
    let pool = Pool::builder("test").max(1).queue(Queue::handoff()).rejection(Rejection::CallerRuns).build().unwrap();
    let (_busy, (job, started, interrupted)) = (occupy(&pool, 1), blocked_call());
    while started.get() == 0 {
        let task = pool.job().deadline(Instant::now() + ms(20)).supply_async(job.clone());
        assert_eq!(task.join(), Err(Error::TimedOut));
    }
    assert_eq!(interrupted.get(), 1);
}

#[test]
fn cancelling_a_schedule_interrupts_its_run() {
    let (pool, (job, started, interrupted)) = (fixed_pool(1, Queue::unbounded()), blocked_call());
    let schedule = pool.schedule_at_fixed_rate(ms(0), HOUR, job);
    started.wait_for(1);
    schedule.cancel();
    interrupted.wait_for(1);
}

#[test]
fn a_stage_is_interrupted_by_its_own_cancellation_and_not_by_its_pools_stop() {
    for has_pool in [false, true] {
        let pool = fixed_pool(1, Queue::unbounded());
        let input = if has_pool { pool.supply_async(|| ()) } else { completed(Ok(())) };
        let (job, started, interrupted) = blocked_call();
        let stage = input.then_apply(move |()| job());
        started.wait_for(1);
        settled(&pool);
        pool.shutdown_now();
        thread::sleep(ms(20));
        assert_eq!(interrupted.get(), 0);
        stage.cancel();
        interrupted.wait_for(1);
    }
}

#[test]
fn a_callback_that_comes_late_runs_at_once_and_only_once() {
    let (pool, gate, calls, seen) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Counter::new(), Journal::new());
    let (wait, counter, journal) = (gate.waiter(), calls.clone(), seen.clone());
    let task = pool.supply_async(move || {
        wait();
        let _guard = on_cancel(counter.adder());
        journal.push(counter.get());
    });
    gate.wait_for(1);
    task.cancel();
    gate.open();
    pool.shutdown_now();
    settled(&pool);
    assert_eq!((seen.entries(), calls.get()), (vec![1], 1));
}

#[test]
fn a_callback_is_dropped_uncalled_with_its_guard_and_outside_a_job() {
    let (pool, gate, calls, drops) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Counter::new(), Counter::new());
    let callback = || {
        let (call, token) = (calls.adder(), drops.token());
        move || (call(), drop(token)).0
    };
    drop(on_cancel(callback()));
    let (wait, callback) = (gate.waiter(), callback());
    let task = pool.supply_async(move || (drop(on_cancel(callback)), wait()));
    gate.wait_for(1);
    assert_eq!(drops.get(), 2);
    task.cancel();
    gate.open();
    settled(&pool);
    assert_eq!(calls.get(), 0);
}

#[test]
fn the_next_job_waits_for_a_running_callback_even_if_its_guard_was_forgotten() {
    for let_go in [drop::<CancelGuard>, mem::forget] {
        let (pool, in_job, in_callback) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Gate::new());
        let (wait, callback) = (in_job.waiter(), in_callback.waiter());
        let first = pool.supply_async(move || {
            let guard = on_cancel(callback);
            wait();
            let_go(guard);
        });
        in_job.wait_for(1);
        first.cancel();
        in_callback.wait_for(1);
        in_job.open();
        let next = pool.supply_async(|| ());
        let next = background(|| next.join());
        next.assert_blocked();
        in_callback.open();
        assert_eq!(next.finish(), Ok(()));
    }
}

#[test]
fn a_guard_that_outlives_its_job_does_nothing() {
    let (pool, calls, drops) = (fixed_pool(1, Queue::unbounded()), Counter::new(), Counter::new());
    let (call, token) = (calls.adder(), drops.token());
    let guard = pool.supply_async(move || on_cancel(move || (call(), drop(token)).0)).join().unwrap();
    assert_eq!(drops.get(), 1);
    pool.shutdown_now();
    drop(guard);
    assert_eq!(calls.get(), 0);
}

#[test]
fn slow_and_panicking_callbacks_delay_no_other_callback_timeout_or_caller() {
    let (pool, slow, (job, started, interrupted)) = (fixed_pool(8, Queue::unbounded()), Gate::new(), blocked_call());
    let tasks = [(); 8].map(|()| {
        let (job, block) = (job.clone(), slow.waiter());
        pool.supply_async(move || {
            let _guards = (on_cancel(block), on_cancel(|| quiet_panic("on purpose")));
            job();
        })
    });
    started.wait_for(8);
    for (index, task) in tasks.into_iter().enumerate() {
        assert!(if index % 2 == 0 { task.cancel() } else { task.or_timeout(ms(1)).join() == Err(Error::TimedOut) });
        interrupted.wait_for(index + 1);
        slow.wait_for(index + 1);
    }
    slow.open();
    assert_eq!(settled(&pool).panicked, 0);
}

#[test]
fn a_callback_sees_the_runtime_and_may_drop_its_own_guard() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (_inside, pool, gate) = (runtime.enter(), fixed_pool(1, Queue::unbounded()), Gate::new());
    let (wait, (report, reports)) = (gate.waiter(), mpsc::channel());
    let task = pool.supply_async(move || {
        let (give, own_guard) = mpsc::channel();
        let callback = move || {
            drop(own_guard.recv());
            report.send(tokio::runtime::Handle::current().id()).unwrap();
        };
        give.send(on_cancel(callback)).unwrap();
        wait();
    });
    gate.wait_for(1);
    task.cancel();
    assert_eq!(reports.recv_timeout(PATIENCE), Ok(runtime.handle().id()));
}

#[test]
fn a_job_that_runs_inside_another_has_callbacks_of_its_own() {
    let (pool, (inner_job, started, interrupted)) = (fixed_pool(1, Queue::unbounded()), blocked_call());
    let (outer_calls, after_inner) = (Counter::new(), Gate::new());
    let (same_pool, inner_starts, call, wait) =
        (pool.clone(), started.clone(), outer_calls.adder(), after_inner.waiter());
    let outer = pool.supply_async(move || {
        let _guard = on_cancel(call);
        while inner_starts.get() == 0 {
            assert_eq!(same_pool.supply_async(inner_job.clone()).or_timeout(ms(20)).join(), Err(Error::TimedOut));
        }
        wait();
    });
    after_inner.wait_for(1);
    assert_eq!((interrupted.get(), outer_calls.get()), (1, 0));
    outer.cancel();
    outer_calls.wait_for(1);
}

#[test]
fn a_job_returns_although_its_unused_callback_owns_the_guard() {
    let task = fixed_pool(1, Queue::unbounded()).supply_async(|| {
        let (give, own_guard) = mpsc::channel();
        give.send(on_cancel(move || drop(own_guard))).unwrap();
    });
    assert_eq!(task.or_timeout(PATIENCE).join(), Ok(()));
}
