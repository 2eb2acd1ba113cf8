//! Timeouts, deadlines, the wait budget and cancellation.

use std::thread;
use std::time::{Duration, Instant};

use corepool::*;

use crate::support::*;

fn until_cancelled() {
    eventually("the cancellation flag", is_cancelled);
}

#[tokio::test]
async fn a_timeout_never_fires_early_and_leaves_a_finished_task_alone() {
    let (pool, gate) = (fixed_pool(3, Queue::unbounded()), Gate::new());
    let start = Instant::now();
    assert_eq!(pool.supply_async(gate.job(1)).or_timeout(ms(20)).await, Err(Error::TimedOut));
    assert_eq!(pool.supply_async(gate.job(1)).complete_on_timeout(2, ms(20)).await, Ok(2));
    assert!(start.elapsed() >= ms(40));

    let task = pool.supply_async(|| 1);
    eventually("the result", || task.is_finished());
    assert!(!task.cancel());
    assert_eq!(task.complete_on_timeout(2, Duration::ZERO).await, Ok(1));
    let panicking = pool.supply_async(|| quiet_panic("no")).complete_on_timeout(2, HOUR);
    assert_eq!(panicking.await, Err(Error::Panicked("no".into())));
}

#[test]
fn an_input_that_times_out_for_its_own_reason_does_not_fire_the_timeout_around_it() {
    let (budgeted, free) = (fixed_pool(1, Queue::unbounded()), fixed_pool(2, Queue::unbounded()));
    budgeted.reconfigure(|s| s.max_wait(ms(20))).unwrap();
    let _gate = occupy(&budgeted, 1);
    let over_budget = || budgeted.supply_async(|| 1);
    let own_error = || free.try_supply_async(|| Err::<i32, _>(Error::TimedOut));
    let in_a_stage = || over_budget().then_apply(|n| n);
    for input in [&over_budget as &dyn Fn() -> Task<i32>, &own_error, &in_a_stage] {
        let settled = all_settled((input(), free.supply_async(|| 2))).or_timeout(HOUR);
        assert_eq!(settled.join(), Ok((Err(Error::TimedOut), Ok(2))));
        let both = all_of((input().complete_on_timeout(0, 2 * HOUR), free.supply_async(|| 2))).or_timeout(HOUR);
        assert_eq!(both.join(), Ok((0, 2)));
    }
}

#[test]
fn a_timeout_counts_from_its_call() {
    let (pool, gate) = (fixed_pool(1, Queue::unbounded()), Gate::new());
    let timeout = pool.supply_async(gate.job(1)).or_timeout(ms(5));
    thread::sleep(ms(10));
    gate.open();
    settled(&pool);
    assert_eq!(timeout.join(), Err(Error::TimedOut));
}

#[tokio::test]
async fn unpolled_timeouts_free_their_slots_wherever_the_jobs_wait() {
    for queue in [Queue::bounded(4), Queue::bounded(4).by_priority()] {
        let (pool, ran) = (fixed_pool(1, queue), Counter::new());
        pool.reconfigure(|s| s.rejection(Rejection::CallerRuns)).unwrap();
        let gate = occupy(&pool, 1);
        for round in 1..=3 {
            let keyed = [(); 2].map(|()| pool.job().key(1).supply_async(ran.adder()).or_timeout(ms(9)));
            let group = all_of([(); 3].map(|()| pool.supply_async(ran.adder()))).or_timeout(ms(2));
            let nested = any_of([pool.supply_async(ran.adder()).or_timeout(HOUR)]).or_timeout(ms(5));
            let stats = stats_when(&pool, |stats| stats.timed_out == 6 * round);
            assert_eq!((stats.queued, stats.waiting), (0, 0));
            drop((keyed, group, nested));
        }
        gate.open();
        assert_eq!((settled(&pool).completed, ran.get()), (1, 0));
    }
}

#[test]
fn a_caller_that_gives_up_frees_no_worker() {
    let (pool, gate, flagged) = (fixed_pool(2, Queue::unbounded()), Gate::new(), Counter::new());
    let tasks = [(); 50].map(|()| {
        let (wait, flag) = (gate.waiter(), flagged.adder());
        pool.supply_async(move || (wait(), until_cancelled(), flag()).2)
    });
    gate.wait_for(2);
    let timeouts = tasks.map(|task| task.or_timeout(ms(10)));
    assert_eq!(all_settled(timeouts).join(), Ok([const { Err(Error::TimedOut) }; 50]));
    let stats = pool.stats();
    assert_eq!((stats.active, stats.queued, stats.timed_out), (2, 0, 48));
    gate.open();
    assert_eq!((settled(&pool).largest_pool_size, gate.arrived(), flagged.get()), (2, 2, 2));
}

#[test]
fn the_tighter_of_two_timeouts_decides() {
    let pool = fixed_pool(1, Queue::unbounded());
    let _gate = occupy(&pool, 1);
    let stuck = || pool.supply_async(|| 0);
    assert_eq!(stuck().complete_on_timeout(1, ms(2)).complete_on_timeout(2, HOUR).join(), Ok(1));
    assert_eq!(stuck().complete_on_timeout(1, HOUR).complete_on_timeout(2, ms(2)).join(), Ok(2));
    assert_eq!(all_of([stuck().complete_on_timeout(1, HOUR)]).or_timeout(ms(2)).join(), Err(Error::TimedOut));
    assert_eq!(all_of([stuck().complete_on_timeout(1, ms(2))]).or_timeout(HOUR).join(), Ok([1]));
    assert_eq!(all_settled([stuck().or_timeout(ms(2))]).or_timeout(HOUR).join(), Ok([Err(Error::TimedOut)]));
    assert_eq!(all_settled([stuck(), stuck()]).or_timeout(ms(2)).join(), Err(Error::TimedOut));
    assert_eq!(any_of([all_settled([stuck(), stuck()])]).or_timeout(ms(2)).join(), Err(Error::TimedOut));
    assert_eq!(first_success([stuck(), stuck()]).complete_on_timeout(3, ms(2)).join(), Ok(3));
}

#[test]
fn a_group_that_was_decided_in_time_is_not_timed_out_by_a_late_look() {
    let (idle, busy) = (fixed_pool(1, Queue::unbounded()), fixed_pool(1, Queue::unbounded()));
    let _gate = occupy(&busy, 1);
    for size in [2, 100] {
        let with_last = |result: Result<u8, Error>| {
            let mut tasks: Vec<_> = (1..size).map(|_| busy.supply_async(|| 0)).collect();
            tasks.push(idle.try_supply_async(|| result));
            settled(&idle);
            tasks
        };
        let any = any_of(with_last(Ok(1))).or_timeout(ms(1));
        let first = first_success(with_last(Ok(2))).or_timeout(ms(1));
        let all = all_of(with_last(Err(Error::Discarded))).or_timeout(ms(1));
        stats_when(&busy, |stats| stats.queued == 0);
        assert_eq!((any.join(), first.join(), all.join()), (Ok(1), Ok(2), Err(Error::Discarded)));
    }
}

#[test]
fn a_jobs_deadline_holds_with_nobody_waiting() {
    let (pool, ran) = (fixed_pool(1, Queue::unbounded()), Counter::new());
    assert_eq!(pool.job().deadline(Instant::now()).supply_async(ran.adder()).join(), Err(Error::TimedOut));
    let gate = occupy(&pool, 1);
    pool.job().deadline(Instant::now() + ms(5)).execute(ran.adder()).unwrap();
    let patient = pool.job().deadline(Instant::now() + HOUR).supply_async(|| 7);
    stats_when(&pool, |stats| stats.timed_out == 2);
    gate.open();
    assert_eq!((patient.join(), ran.get()), (Ok(7), 0));
    let running = pool.job().deadline(Instant::now() + ms(20)).supply_async(until_cancelled);
    assert_eq!(running.join(), Err(Error::TimedOut));
    assert_eq!(settled(&pool).panicked, 0);
}

#[test]
fn max_wait_ends_queued_jobs_and_spares_running_ones() {
    let (pool, gate, ran) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Counter::new());
    let running = pool.supply_async(gate.job(7));
    gate.wait_for(1);
    let queued_before = pool.supply_async(ran.adder());
    pool.reconfigure(|s| s.max_wait(ms(10))).unwrap();
    assert_eq!(queued_before.join(), Err(Error::TimedOut));
    for _ in 0..3 {
        let start = Instant::now();
        assert_eq!(pool.supply_async(|| 1).complete_on_timeout(2, HOUR).join(), Ok(2));
        assert!(start.elapsed() >= ms(10));
    }
    pool.reconfigure(|s| s.max_wait(None)).unwrap();
    let unlimited = pool.supply_async(|| 8);
    thread::sleep(ms(30));
    gate.open();
    assert_eq!((running.join(), unlimited.join(), ran.get()), (Ok(7), Ok(8), 0));
}

#[test]
fn cancelling_ends_a_task_at_once_whether_queued_or_running() {
    let (pool, gate) = (fixed_pool(1, Queue::bounded(1)), Gate::new());
    let wait = gate.waiter();
    let running = pool.supply_async(move || (wait(), until_cancelled()).1);
    gate.wait_for(1);
    let queued = pool.supply_async(gate.job(()));
    for task in [queued, running] {
        assert!(task.cancel() && task.cancel() && task.is_finished());
        assert_eq!(task.join(), Err(Error::Cancelled));
    }
    let next = pool.supply_async(is_cancelled);
    assert_eq!((pool.stats().active, pool.stats().queued, pool.stats().cancelled), (1, 1, 1));
    gate.open();
    assert_eq!((next.join(), gate.arrived(), pool.stats().panicked), (Ok(false), 1, 0));
    assert!(!is_cancelled());
}

#[test]
fn dropping_a_task_detaches_it_and_dropping_its_owner_cancels_it() {
    let (pool, order) = (fixed_pool(1, Queue::unbounded()), Journal::new());
    let gate = occupy(&pool, 1);
    let task = |name| pool.supply_async(order.job(name));
    drop(task("detached"));
    drop(task("opted out").cancel_on_drop());
    drop(task("timeout").or_timeout(HOUR));
    drop(all_of([task("all_of")]));
    drop(any_of([task("any_of")]));
    drop(all_settled([task("all_settled")]));
    assert_eq!((pool.stats().queued, pool.stats().cancelled), (1, 5));
    gate.open();
    settled(&pool);
    assert_eq!(order.entries(), ["detached"]);
}

#[test]
fn an_error_that_came_in_time_is_kept_however_late_it_is_read() {
    let pool = fixed_pool(1, Queue::default());
    let group = eventually_ok(|| {
        let (gate, limit) = (Gate::new(), ms(100));
        let (wait, deadline) = (gate.waiter(), Instant::now() + limit);
        let own_error = pool.try_supply_async(move || (wait(), Err::<(), _>(Error::TimedOut)).1);
        let group = all_settled((own_error, pool.supply_async(|| 7))).or_timeout(limit);
        gate.open();
        settled(&pool);
        let is_in_time = Instant::now() < deadline;
        thread::sleep(limit);
        is_in_time.then_some(group).ok_or("both jobs ending in time".into())
    });
    assert_eq!(group.join(), Ok((Err(Error::TimedOut), Ok(7))));
}

/// Only an optimised build runs these jobs within a microsecond, where two clocks could disagree.
#[test]
fn a_job_that_gives_up_at_its_deadline_never_passes_for_finished() {
    let pool = fixed_pool(1, Queue::default());
    for nanos in (0..3_000).cycle().take(30_000) {
        let job = pool.job().deadline(Instant::now() + Duration::from_nanos(nanos));
        assert_eq!(job.supply_async(|| while !is_cancelled() {}).join(), Err(Error::TimedOut));
    }
}
