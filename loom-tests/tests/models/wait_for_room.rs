//! Waiting for room: `submit`'s tickets, and the jobs that `CallerRuns` keeps waiting.

use std::time::Duration;

use corepool::{Error, Pool, Queue, Rejection, model};
use support::*;

fn submit(pool: &Pool) -> impl Future<Output = Result<Job, Error>> + Unpin + Send + use<> {
    let (probe, closure) = Probe::watch(|| {});
    let submit = pool.submit(closure);
    Box::pin(async move { Ok(Job { task: submit.await?, probe }) })
}

fn caller_runs_pool() -> Pool {
    model::enter_runtime();
    builder(1, Queue::handoff()).rejection(Rejection::CallerRuns).build().unwrap()
}

#[test]
fn a_waiter_gets_a_slot_that_is_freed_as_it_arrives() {
    check(3, || {
        let pool = pool(1, Queue::handoff());
        let (gate, _busy) = occupy(&pool);
        gate.open();
        assert_eq!(model::block_on(submit(&pool)).and_then(Job::wait), Ok(()));
        finish(&pool);
    });
}

#[test]
fn a_waiter_that_gives_up_passes_its_slot_on() {
    check(4, || {
        let pool = pool(1, Queue::handoff());
        let (gate, _busy) = occupy(&pool);
        let (mut first, mut second) = (submit(&pool), submit(&pool));
        assert!(poll_once(&mut first).is_pending() && poll_once(&mut second).is_pending());
        gate.open();
        drop(first);
        assert_eq!(model::block_on(second).and_then(Job::wait), Ok(()));
        assert_eq!(finish(&pool).submitted, 2);
    });
}

#[test]
fn a_waiter_that_times_out_leaks_no_slot() {
    const LIMIT: Duration = Duration::from_secs(1);
    check(3, || {
        let pool = pool(1, Queue::handoff());
        set_up(|| supply_with(pool.job(), || model::sleep(LIMIT)));
        let (probe, closure) = Probe::watch(|| {});
        match pool.submit_timeout_blocking(closure, LIMIT - model::now()) {
            Ok(task) => assert_eq!(Job { task, probe }.wait(), Ok(())),
            Err(refused) => assert_eq!(refused.error(), &Error::TimedOut),
        }
        settle();
        assert_eq!(set_up(|| supply(&pool).wait()), Ok(()));
        finish(&pool);
    });
}

#[test]
fn a_newcomer_never_takes_a_waiters_slot() {
    check(3, || {
        let pool = pool(1, Queue::handoff());
        let (gate, _busy) = occupy(&pool);
        let mut waiter = submit(&pool);
        assert!(poll_once(&mut waiter).is_pending());
        gate.open();
        assert!(matches!(supply(&pool).wait(), Err(Error::Rejected(_))));
        assert_eq!(model::block_on(waiter).and_then(Job::wait), Ok(()));
        finish(&pool);
    });
}

#[test]
fn a_waiter_racing_shutdown_is_served_or_turned_away() {
    check(2, || {
        let pool = pool(1, Queue::handoff());
        let (gate, _busy) = occupy(&pool);
        race(&pool, |pool| pool.shutdown());
        gate.open();
        let result = model::block_on(submit(&pool)).and_then(Job::wait);
        assert!(matches!(result, Ok(()) | Err(Error::ShutDown)));
        assert_eq!(finish(&pool).rejected, u64::from(result.is_err()));
    });
}

#[test]
fn caller_runs_in_async_code_leaves_the_job_to_a_worker() {
    check(3, || {
        let pool = caller_runs_pool();
        let (gate, _busy) = occupy(&pool);
        gate.open();
        assert_eq!([supply(&pool), supply(&pool)].map(Job::wait), [Ok(()), Ok(())]);
        assert_eq!(finish(&pool).ran_on_caller, 0);
    });
}

#[test]
fn jobs_that_wait_for_room_run_after_shutdown_with_no_new_thread() {
    check(3, || {
        let pool = caller_runs_pool();
        let (gate, _busy) = occupy(&pool);
        let jobs = [supply(&pool), supply(&pool)];
        model::refuse_workers(1);
        gate.open();
        pool.shutdown();
        assert_eq!(jobs.map(Job::wait), [Ok(()), Ok(())]);
        assert_eq!(finish(&pool).threads_refused, 0);
    });
}

#[test]
fn a_waiting_job_runs_on_its_joiner_or_a_worker_but_not_both() {
    check(4, || {
        let pool = caller_runs_pool();
        let (gate, _busy) = occupy(&pool);
        let job = supply(&pool);
        gate.open();
        assert_eq!(job.join(), Ok(()));
        assert_eq!(finish(&pool).submitted, 2);
    });
}

#[test]
fn cancelling_a_waiting_job_lets_the_next_one_in() {
    check(3, || {
        let pool = caller_runs_pool();
        let (gate, _busy) = occupy(&pool);
        let [first, second] = [supply(&pool), supply(&pool)];
        gate.open();
        first.task.cancel();
        assert_eq!(second.wait(), Ok(()));
        finish(&pool);
    });
}

#[test]
fn a_worker_wakes_the_waiter_for_its_slot_before_it_starts_the_next_job() {
    check(3, || {
        let (pool, second_gate) = (pool(1, Queue::bounded(1)), Gate::closed());
        let (first_gate, _first) = occupy(&pool);
        set_up(|| supply_with(pool.job(), second_gate.blocker()));
        first_gate.open();
        let (job, waited) = timed(|| model::block_on(submit(&pool)));
        assert_eq!(waited, Duration::ZERO);
        set_up(|| second_gate.open());
        assert_eq!(job.and_then(Job::wait), Ok(()));
        finish(&pool);
    });
}
