//! Long chains. At these lengths, a cost that is quadratic would take far longer than a test waits.

use std::time::{Duration, Instant};

use corepool::*;

use crate::support::*;

const LENGTH: u32 = 30_000;

/// A chain in which the input of stage `n` has `timeout(n)`, and the promise that starts it.
fn timed_chain(length: u32, timeout: impl Fn(u32) -> Duration) -> (Promise<u32>, Task<u32>) {
    let (promise, head) = promise();
    (promise, (0..length).fold(head, |task, n| task.or_timeout(timeout(n)).then_apply(|n| n + 1)))
}

#[test]
fn every_stage_may_have_a_timeout_that_is_the_same_or_tighter_or_looser() {
    let deadline = Instant::now() + HOUR;
    let timeouts: [Box<dyn Fn(u32) -> Duration + Send>; 3] = [
        Box::new(move |_| deadline - Instant::now()),
        Box::new(|n| HOUR - ms(100) * n),
        Box::new(|n| HOUR + ms(100) * n),
    ];
    for timeout in timeouts {
        let (promise, chain) = without_hanging(|| timed_chain(LENGTH, timeout));
        promise.complete(0);
        assert_eq!(without_hanging(|| chain.join()), Ok(LENGTH));
    }
}

#[test]
fn a_fold_of_pending_inputs_may_tighten_its_timeout_at_each() {
    let (promises, tasks): (Vec<_>, Vec<_>) = (0..LENGTH).map(|_| promise::<u32>()).unzip();
    let add = |sum: Task<u32>, (task, n)| sum.or_timeout(HOUR - ms(100) * n).then_combine(task, |a, b: u32| a + b);
    let sum = without_hanging(move || tasks.into_iter().zip(0..).fold(completed(Ok(0)), add));
    assert!(promises.iter().all(|promise| promise.complete(1)));
    assert_eq!(without_hanging(|| sum.join()), Ok(LENGTH));
}

#[test]
fn a_slightly_tighter_timeout_still_ends_the_head_of_a_long_chain() {
    let start = Instant::now();
    let (promise, chain) = timed_chain(100, |_| ms(1_500));
    let _unpolled = chain.or_timeout(ms(1_000));
    eventually("the head's end", || promise.is_finished());
    assert!(start.elapsed() >= ms(1_000));
}

/// Builds a stage inside a job on a pool with one worker, and joins it there.
fn joined_by_the_only_worker(build: fn(&Pool) -> Task<u32>) -> Result<u32, Error> {
    let pool = fixed_pool(1, Queue::unbounded());
    let own = pool.clone();
    without_hanging(move || pool.supply_async(move || build(&own).join()).join())?
}

#[test]
fn the_only_worker_may_join_a_chain_of_its_own_jobs() {
    let chain =
        |pool: &Pool| (0..LENGTH).fold(pool.supply_async(|| 0), |task, _| task.then_apply_async(pool, |n| n + 1));
    assert_eq!(joined_by_the_only_worker(chain), Ok(LENGTH));
}

#[test]
fn the_only_worker_may_join_a_loop_of_compositions() {
    fn count_up(pool: Pool, n: u32) -> Task<u32> {
        let next = pool.supply_async(move || n + 1);
        next.then_compose(move |n| if n == LENGTH { completed(Ok(n)) } else { count_up(pool, n) })
    }
    assert_eq!(joined_by_the_only_worker(|pool| count_up(pool.clone(), 0)), Ok(LENGTH));
}

#[test]
fn the_only_worker_may_join_branches_that_each_wait_for_the_next() {
    let branches = |pool: &Pool| {
        let (mut branches, (mut done, last)) = (Vec::new(), promise());
        for _ in 0..LENGTH {
            let (start, started) = promise();
            let finish = std::mem::replace(&mut done, start);
            branches.push(started.then_apply_async(pool, move |n: u32| finish.complete(n + 1)));
        }
        done.complete(0);
        all_of(branches).then_combine(last, |_, n| n)
    };
    assert_eq!(joined_by_the_only_worker(branches), Ok(LENGTH));
}
