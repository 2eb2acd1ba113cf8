//! A job that an adaptive pool holds back.
//!
//! These pools have one core and no CPU clocks. So they run one job of a kind, and let another in when none
//! has finished for a while.

use std::time::Duration;

use corepool::{Error, Pool, Queue, Settings, model};
use support::*;

/// How long a kind goes without a finished job before one more may start.
const STARVATION: Duration = Duration::from_millis(80);

/// It has `idle` workers besides the one that the first job will take.
fn adaptive_pool(idle: usize) -> Pool {
    model::set_cores(1);
    let pool = builder(1 + idle, Queue::unbounded()).max(2).adaptive().build().unwrap();
    prestart(&pool);
    pool
}

/// All the jobs that this submits are of one kind.
fn supply_alike(pool: &Pool, body: impl FnOnce() + Send + 'static) -> Job {
    supply_with(pool.job().name("alike"), body)
}

/// Takes the kind's one place, until the gate is opened.
fn take_the_place(pool: &Pool) -> (Gate, Job) {
    let gate = Gate::closed();
    let job = set_up(|| supply_alike(pool, gate.blocker()));
    (gate, job)
}

fn hold_back(pool: &Pool, body: impl FnOnce() + Send + 'static) -> Job {
    let job = set_up(|| supply_alike(pool, body));
    assert!(!job.probe.has_run(), "the job was not held back");
    job
}

fn reconfigure(pool: &Pool, change: fn(Settings) -> Settings) {
    pool.reconfigure(change).unwrap();
}

/// Like `finish`, and checks that the scheduler has stopped counting every job.
fn finish_adaptive(pool: &Pool) {
    let kinds = finish(pool).kinds;
    assert!(!kinds.is_empty() && kinds.iter().all(|kind| kind.running + kind.queued == 0), "{kinds:?}");
}

#[test]
fn a_job_starts_as_soon_as_the_one_ahead_of_it_finishes() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        gate.open();
        assert_eq!(timed(|| supply_alike(&pool, || {}).wait()), (Ok(()), Duration::ZERO));
        finish_adaptive(&pool);
    });
}

#[test]
fn a_job_behind_one_that_blocks_is_let_in() {
    check(3, || {
        let (pool, gate) = (adaptive_pool(1), Gate::closed());
        let jobs = [supply_alike(&pool, gate.blocker()), supply_alike(&pool, gate.opener())];
        assert_eq!(timed(|| jobs.map(Job::wait)), ([Ok(()), Ok(())], STARVATION));
        finish_adaptive(&pool);
    });
}

#[test]
fn a_job_that_is_let_in_as_the_one_ahead_finishes_takes_one_place() {
    check(3, || {
        let pool = adaptive_pool(1);
        set_up(|| supply_alike(&pool, || model::sleep(STARVATION)));
        let (result, waited) = timed(|| hold_back(&pool, || {}).wait());
        assert!(result.is_ok() && waited <= STARVATION, "{result:?} after {waited:?}");
        finish_adaptive(&pool);
    });
}

#[test]
fn the_intake_has_no_credit_unless_someone_will_look() {
    check(3, || {
        let (pool, gate) = (adaptive_pool(0), Gate::closed());
        let jobs = [supply_alike(&pool, gate.blocker()), supply_with(pool.job(), gate.opener())];
        assert_eq!(timed(|| jobs.map(Job::wait)), ([Ok(()), Ok(())], Duration::ZERO));
        finish_adaptive(&pool);
    });
}

#[test]
fn a_job_that_is_cancelled_as_its_turn_comes_gives_its_place_back() {
    check(3, || {
        let pool = adaptive_pool(0);
        let (gate, mut first) = take_the_place(&pool);
        // The worker has a waiter to wake, so it releases the next job some time before it takes it.
        assert!(poll_once(&mut first.task).is_pending());
        let [cancelled, next] = [hold_back(&pool, || {}), hold_back(&pool, || {})];
        gate.open();
        cancelled.task.cancel();
        assert_eq!(timed(|| next.wait()), (Ok(()), Duration::ZERO));
        finish_adaptive(&pool);
    });
}

#[test]
fn an_idle_worker_stays_after_shutdown_for_a_job_that_is_held_back() {
    check(2, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        // It wakes the idle worker, which then looks at the pool before or after the shutdown.
        let other_kind = supply(&pool);
        let job = supply_alike(&pool, gate.opener());
        model::refuse_workers(1);
        pool.shutdown();
        assert_eq!([other_kind.wait(), job.wait()], [Ok(()), Ok(())]);
        assert_eq!(finish(&pool).threads_refused, 0);
    });
}

#[test]
fn a_pool_terminates_once_the_job_that_it_held_back_has_run() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        let job = hold_back(&pool, || {});
        gate.open();
        pool.shutdown();
        assert_eq!(timed(|| pool.await_termination_blocking(Duration::MAX)), (true, Duration::ZERO));
        assert_eq!(job.wait(), Ok(()));
        finish_adaptive(&pool);
    });
}

#[test]
fn shutdown_now_drops_a_job_unless_its_turn_has_come() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        let blocked = Gate::closed();
        let jobs = [hold_back(&pool, blocked.blocker()), hold_back(&pool, || {})];
        gate.open();
        let unstarted = pool.shutdown_now().len();
        blocked.open();
        let next = if unstarted == 1 { Ok(()) } else { Err(Error::ShutDown) };
        assert_eq!(jobs.map(Job::wait), [next, Err(Error::ShutDown)]);
        assert_eq!(finish(&pool).abandoned, unstarted as u64);
    });
}

#[test]
fn a_pool_that_turns_fixed_starts_a_racing_job_at_once() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        race(&pool, |pool| reconfigure(&pool, Settings::fixed));
        assert_eq!(timed(|| supply_alike(&pool, || {}).wait()), (Ok(()), Duration::ZERO));
        set_up(|| gate.open());
        finish(&pool);
    });
}

#[test]
fn a_pool_that_turns_fixed_and_back_as_a_job_finishes_keeps_its_counts() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        let job = hold_back(&pool, || {});
        gate.open();
        reconfigure(&pool, Settings::fixed);
        reconfigure(&pool, Settings::adaptive);
        assert_eq!(timed(|| job.wait()), (Ok(()), Duration::ZERO));
        finish_adaptive(&pool);
    });
}

#[test]
fn a_lower_max_leaves_one_worker_for_a_job_that_is_held_back() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        let job = hold_back(&pool, || {});
        gate.open();
        reconfigure(&pool, |s| s.core(1).max(1));
        assert_eq!(timed(|| job.wait()), (Ok(()), Duration::ZERO));
        settle();
        assert_eq!(pool.stats().pool_size, 1);
        finish_adaptive(&pool);
    });
}

#[test]
fn a_lower_max_holds_a_job_back_with_no_stall_checks() {
    check(3, || {
        let pool = adaptive_pool(1);
        let (gate, _first) = take_the_place(&pool);
        let job = supply_alike(&pool, || {});
        reconfigure(&pool, |s| s.core(1).max(1));
        model::sleep(2 * STARVATION);
        set_up(|| {
            assert_eq!((pool.stats().kinds[0].queued, model::pending_timers()), (1, 0));
            gate.open();
        });
        assert_eq!(job.wait(), Ok(()));
        finish_adaptive(&pool);
    });
}

#[test]
fn a_pool_with_no_timer_thread_holds_no_job_back() {
    check(3, || {
        model::refuse_timer_thread();
        let (pool, gate) = (adaptive_pool(1), Gate::closed());
        let jobs = [supply_alike(&pool, gate.blocker()), supply_alike(&pool, gate.opener())];
        assert_eq!(timed(|| jobs.map(Job::wait)), ([Ok(()), Ok(())], Duration::ZERO));
        finish(&pool);
    });
}

#[test]
fn a_child_that_runs_inside_its_parent_takes_no_place_under_the_ceiling() {
    check(3, || {
        // The second worker is slow to start, so the parent finds its first child released but not taken.
        let pool = builder(2, Queue::unbounded()).adaptive().on_thread_start(settle).build().unwrap();
        let (handle, gate) = (pool.clone(), Gate::closed());
        let parent = supply_with(pool.job(), move || {
            let children = [supply_with(handle.job(), gate.blocker()), supply_with(handle.job(), gate.opener())];
            assert_eq!(children.map(Job::join), [Ok(()), Ok(())]);
        });
        assert_eq!(parent.wait(), Ok(()));
        finish_adaptive(&pool);
    });
}
