//! When the OS refuses threads, nothing panics, and work goes on with those that exist.

use std::{panic, process};

use corepool::{Error, Pool, RejectReason, StageExt, all_of};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::os::{allow_threads, refuse_threads};
use crate::support::child::in_child;
use crate::support::*;

/// Any panic ends the child, caught or not, as with `panic = "abort"`.
fn in_child_that_aborts(body: impl FnOnce()) {
    in_child(|| {
        panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            process::abort();
        }));
        body();
    });
}

fn runtime() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

fn growing_pool() -> Pool {
    Pool::builder("limited").core(1).max(64).build().unwrap()
}

#[test]
fn jobs_finish_on_the_workers_that_exist_from_any_runtime() {
    in_child_that_aborts(|| {
        let (pool, guarded) = (growing_pool(), runtime());
        let gate = guarded.block_on(async { occupy(&pool, 2) });
        refuse_threads();
        let submit = || (0..50).map(|n| pool.supply_async(move || n).then_apply(|n| n)).collect::<Vec<_>>();
        let unguarded = runtime();
        let tasks = [submit(), guarded.block_on(async { submit() }), unguarded.block_on(async { submit() })];
        stats_when(&pool, |stats| stats.threads_refused > 1);
        gate.open();
        for tasks in tasks {
            assert_eq!(all_of(tasks).join(), Ok((0..50).collect()));
        }
    });
}

#[test]
fn timeouts_and_the_fallback_runtime_need_no_new_thread() {
    in_child_that_aborts(|| {
        let (pool, runtime) = (growing_pool(), runtime());
        let gate = runtime.block_on(async { occupy(&pool, 1) });
        refuse_threads();
        assert_eq!(pool.supply_async(|| ()).or_timeout(ms(1)).join(), Err(Error::TimedOut));
        gate.open();
        let sleep = || Handle::current().block_on(tokio::spawn(tokio::time::sleep(ms(1)))).is_ok();
        assert_eq!(pool.supply_async(sleep).join(), Ok(true));
        assert_eq!(pool.schedule(ms(1), || 7).join(), Ok(7));
    });
}

#[test]
fn with_no_thread_at_all_jobs_are_rejected_until_there_is_one() {
    in_child_that_aborts(|| {
        refuse_threads();
        let (pool, runtime) = (growing_pool(), runtime());
        for result in [pool.supply_async(|| 7).join(), runtime.block_on(async { pool.supply_async(|| 7).await })] {
            assert!(matches!(reject_reason(result), RejectReason::NoThread(_)));
        }
        allow_threads();
        assert_eq!(pool.supply_async(|| 7).join(), Ok(7));
    });
}

#[test]
fn a_runtime_that_was_refused_a_thread_waits_for_its_jobs_once_it_has_one() {
    in_child_that_aborts(|| {
        let (pool, runtime, ran) = (growing_pool(), runtime(), Counter::new());
        let gate = occupy(&pool, 1);
        refuse_threads();
        runtime.block_on(async { pool.execute(|| ()).unwrap() });
        allow_threads();
        let threads = || crate::os::Inherited::of_threads("tokio-").len();
        eventually("a blocking thread", || runtime.block_on(async { pool.execute(|| ()).is_ok() }) && threads() > 0);
        let count = ran.adder();
        runtime.block_on(async { pool.execute(move || (std::thread::sleep(ms(50)), count()).1).unwrap() });
        gate.open();
        drop(runtime);
        assert_eq!(ran.get(), 1);
    });
}
