//! A forked child has none of its parent's threads, and needs none.

use std::thread;

use corepool::{Error, Pool, Queue, StageExt};
use tokio::runtime::{Handle, Runtime};

use crate::os::in_fork;
use crate::support::child::in_child;
use crate::support::*;

/// Needs workers, the timer, the threads that run stages, and a runtime that works.
fn use_in_full(pool: &Pool) {
    assert_eq!(pool.supply_async(|| 1).then_apply(|n| n + 1).join(), Ok(2));
    assert_eq!(pool.schedule(ms(1), || 3).join(), Ok(3));
    let gate = Gate::new();
    assert_eq!(pool.supply_async(gate.job(4)).or_timeout(ms(1)).join(), Err(Error::TimedOut));
    gate.open();
    let use_tokio = || Handle::current().block_on(tokio::spawn(tokio::time::sleep(ms(1)))).is_ok();
    assert_eq!(pool.supply_async(use_tokio).join(), Ok(true));
}

fn new_pool() -> Pool {
    fixed_pool(2, Queue::unbounded())
}

#[test]
fn a_new_pool_works_in_a_child_and_a_grandchild() {
    in_child(|| {
        let parent = new_pool();
        use_in_full(&parent);
        in_fork(|| {
            use_in_full(&new_pool());
            in_fork(|| use_in_full(&new_pool()));
        });
        in_fork(|| in_fork(|| use_in_full(&new_pool())));
        use_in_full(&parent);
    });
}

#[test]
fn a_job_in_a_child_does_not_get_the_parents_runtime() {
    in_child(|| {
        let runtime = Runtime::new().unwrap();
        let _inside = runtime.enter();
        use_in_full(&new_pool());
        in_fork(|| use_in_full(&new_pool()));
        let from_a_job = || in_fork(|| use_in_full(&new_pool()));
        assert_eq!(thread::spawn(move || new_pool().supply_async(from_a_job).join()).join().unwrap(), Ok(()));
    });
}
