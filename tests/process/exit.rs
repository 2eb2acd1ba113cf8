//! What becomes of accepted jobs when the process ends.

use std::sync::LazyLock;
use std::time::Duration;
use std::{mem, process, thread};

use corepool::{Pool, Queue, StageExt};
use tokio::runtime::Runtime;

use crate::program::{Ended, as_program};
use crate::support::*;

/// How long an exit waits for jobs that make no progress.
const STALL_LIMIT: Duration = Duration::from_secs(10);

fn named_pool(workers: usize) -> Pool {
    Pool::builder("exit").core(workers).max(workers).build().unwrap()
}

fn job() {
    thread::sleep(ms(5));
    println!("job ended");
}

fn submit_ten(pool: &Pool) {
    (0..10).for_each(|_| pool.execute(job).unwrap());
}

/// Leaves one job stuck, and two queued behind it.
fn get_stuck() -> Pool {
    let pool = named_pool(1);
    mem::forget(occupy(&pool, 1));
    (0..2).for_each(|_| pool.execute(job).unwrap());
    pool
}

const THREE_LOST: &str = "corepool: exiting with 3 unfinished jobs in pool `exit`\n";

#[track_caller]
fn assert_ended(ended: Option<Ended>, jobs: usize, stderr: &str, stalls: u32) {
    if let Some(ended) = ended {
        assert_eq!((ended.stdout.matches("job ended").count(), &*ended.stderr), (jobs, stderr));
        assert_eq!(ended.took.as_secs() / STALL_LIMIT.as_secs(), u64::from(stalls), "it took {:?}", ended.took);
    }
}

#[test]
fn jobs_finish_whoever_submitted_them_and_whoever_holds_the_pool() {
    static POOL: LazyLock<Pool> = LazyLock::new(|| named_pool(1));
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    let main = || {
        submit_ten(&named_pool(2));
        submit_ten(&POOL);
        RUNTIME.block_on(async { submit_ten(&POOL) });
        Runtime::new().unwrap().block_on(async { thread::spawn(|| submit_ten(&named_pool(1))).join().unwrap() });
        let dead = Runtime::new().unwrap().handle().clone();
        let _inside = dead.enter();
        submit_ten(&named_pool(1));
    };
    assert_ended(as_program(main), 50, "", 0);
}

#[test]
fn what_those_jobs_lead_to_finishes_too() {
    let main = || {
        let (first, second) = (named_pool(1), named_pool(1));
        drop(first.supply_async(job).then_apply(move |()| {
            job();
            second.execute(|| (job(), submit_ten(&named_pool(1))).1).unwrap();
        }));
    };
    assert_ended(as_program(main), 13, "", 0);
}

#[test]
fn jobs_that_make_progress_get_all_the_time_they_need() {
    let main = || {
        let pool = named_pool(1);
        (0..11).for_each(|_| pool.execute(|| (thread::sleep(STALL_LIMIT / 10), job()).1).unwrap());
    };
    assert_ended(as_program(main), 11, "", 1);
}

#[test]
fn a_stuck_job_is_given_up_and_reported_although_it_holds_standard_error() {
    let main = || {
        let (pool, gate) = (named_pool(1), Gate::new());
        let wait = gate.waiter();
        pool.execute(move || drop((std::io::stderr().lock(), wait()))).unwrap();
        mem::forget(gate);
        (0..2).for_each(|_| pool.execute(job).unwrap());
    };
    assert_ended(as_program(main), 0, THREE_LOST, 1);
}

#[test]
fn a_stuck_stage_is_given_up_and_reported() {
    let main = || drop(named_pool(1).supply_async(job).then_apply(|()| thread::sleep(HOUR)));
    assert_ended(as_program(main), 1, "corepool: exiting with 1 unfinished callback\n", 1);
}

#[test]
fn a_stuck_job_under_tokio_main_is_waited_for_only_once() {
    #[tokio::main]
    async fn main() {
        get_stuck();
    }
    assert_ended(as_program(main), 0, THREE_LOST, 1);
}

#[test]
fn a_job_that_always_submits_another_does_not_hold_the_process() {
    fn again(pool: Pool) {
        thread::sleep(ms(5));
        pool.clone().execute(|| again(pool)).unwrap();
    }
    if let Some(ended) = as_program(|| again(named_pool(1))) {
        assert!(ended.stderr.starts_with("corepool: exiting with"), "{}", ended.stderr);
    }
}

#[test]
fn stopped_pools_idle_workers_and_schedules_are_not_waited_for() {
    let main = || {
        get_stuck().shutdown_now();
        get_stuck().shutdown_gracefully_blocking(ms(1));
        let pool = Box::leak(Box::new(fixed_pool(2, Queue::unbounded())));
        pool.prestart_all_core_threads();
        drop(pool.schedule(HOUR, job));
        drop(pool.schedule_at_fixed_rate(ms(0), ms(1), || thread::sleep(ms(5))));
    };
    if let Some(ended) = as_program(main) {
        assert!(ended.took < STALL_LIMIT && !ended.stderr.contains("`exit`"), "{ended:?}");
    }
}

#[test]
fn a_runtimes_shutdown_timeout_is_not_extended() {
    let main = || {
        let runtime = Runtime::new().unwrap();
        runtime.block_on(async { get_stuck() });
        runtime.shutdown_timeout(ms(1));
    };
    assert_ended(as_program(main), 0, THREE_LOST, 0);
}

#[test]
fn an_exit_from_a_job_waits_for_nothing() {
    let main = || {
        let (pool, gate) = (named_pool(1), Gate::new());
        let wait = gate.waiter();
        let exit = pool.supply_async(move || {
            wait();
            process::exit(0)
        });
        (0..3).for_each(|_| pool.execute(job).unwrap());
        gate.open();
        exit.join().unwrap();
    };
    assert_ended(as_program(main), 0, THREE_LOST, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn an_exit_from_inside_tokio_main_waits_for_nothing() {
    #[tokio::main]
    async fn main() {
        get_stuck();
        process::exit(0);
    }
    // Only in a fork is a test's thread the main one.
    assert_ended(as_program(|| crate::os::in_fork(main)), 0, THREE_LOST, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_child_waits_for_its_own_jobs_only() {
    let main = || {
        let stuck = get_stuck();
        crate::os::in_fork(|| {
            submit_ten(&named_pool(1));
            process::exit(0);
        });
        stuck.shutdown_now();
    };
    assert_ended(as_program(main), 10, "", 0);
}
