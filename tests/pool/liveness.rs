//! Nothing is stranded, whatever a pool has learnt about its jobs.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use corepool::{Pool, Queue, all_of};

use crate::support::*;

/// Teaches the pool that its jobs are too short to be worth a wake-up.
fn run_tiny_jobs(pool: &Pool, count: usize) {
    all_of(Vec::from_iter((0..count).map(|_| pool.supply_async(|| ())))).join().unwrap();
}

fn warm_pools() -> impl Iterator<Item = Pool> {
    let queues = [Queue::unbounded(), Queue::unbounded().eager(), Queue::unbounded().by_priority()];
    queues.into_iter().map(|queue| fixed_pool(8, queue)).inspect(|pool| {
        pool.prestart_all_core_threads();
        run_tiny_jobs(pool, 10_000);
    })
}

#[test]
fn jobs_that_turn_blocking_strand_no_queued_job() {
    for pool in warm_pools() {
        for _ in 0..30 {
            run_tiny_jobs(&pool, 500);
            let barrier = Arc::new(Barrier::new(8));
            let meeting = [(); 8].map(|()| {
                (0..10).for_each(|_| pool.execute(|| ()).unwrap());
                let barrier = barrier.clone();
                pool.supply_async(move || barrier.wait())
            });
            // Not a timeout or `stats`: looking at the pool could rescue it.
            without_hanging(|| all_of(meeting).join()).unwrap();
        }
    }
}

fn compute_for(micros: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(micros) {
        std::hint::spin_loop();
    }
}

/// At these sizes several workers move at once, the rest are crowded out, and results are batched.
#[test]
fn short_jobs_that_turn_blocking_strand_no_job_and_no_result() {
    const WORKERS: usize = 8;
    for (micros, between) in [(5, 0), (5, 40), (20, 3), (50, 0), (50, 12)] {
        let pool = fixed_pool(WORKERS, Queue::unbounded());
        pool.prestart_all_core_threads();
        // Nothing here looks at the pool or sets a timeout, which could rescue it.
        without_hanging(move || {
            let short = |count| Vec::from_iter((0..count).map(|_| pool.supply_async(move || compute_for(micros))));
            for _ in 0..5 {
                all_of(short(300)).join().unwrap();
                let (gate, mut results) = (Gate::new(), short(50));
                let blocked = [(); WORKERS].map(|()| {
                    results.extend(short(between));
                    pool.supply_async(gate.waiter())
                });
                let behind = short(20);
                results.into_iter().for_each(|task| task.join().unwrap());
                gate.wait_for(WORKERS);
                gate.open();
                all_of((all_of(blocked), all_of(behind))).join().unwrap();
            }
        });
    }
}

#[test]
fn jobs_that_turn_blocking_strand_no_finished_result() {
    for workers in [1, 2] {
        let pool = fixed_pool(workers, Queue::unbounded());
        run_tiny_jobs(&pool, 10_000);
        for _ in 0..30 {
            let (start, blocker) = (occupy(&pool, workers), Gate::new());
            (0..1000).for_each(|_| pool.execute(|| ()).unwrap());
            let result = pool.supply_async(|| 7);
            (0..20).for_each(|_| pool.execute(blocker.waiter()).unwrap());
            let waiter = background(|| result.join());
            start.open();
            assert_eq!(waiter.finish(), Ok(7));
        }
    }
}

#[test]
fn a_job_that_comes_just_after_a_worker_blocks_is_taken() {
    for pool in warm_pools() {
        without_hanging(move || {
            for pause in 0..100 {
                run_tiny_jobs(&pool, 300);
                let gate = Gate::new();
                pool.execute(gate.waiter()).unwrap();
                thread::sleep(Duration::from_micros(pause * 10));
                assert_eq!(pool.supply_async(|| 7).join(), Ok(7));
            }
        });
    }
}

#[test]
fn the_last_worker_never_retires_past_a_job() {
    let lanes = [Queue::unbounded(), Queue::bounded(1).eager(), Queue::handoff()].map(|queue| {
        background(move || {
            let pool = Pool::builder("last").core(0).max(1).keep_alive(ms(1)).queue(queue).build().unwrap();
            let mut random = fastrand::Rng::with_seed(1);
            for round in 0..1000 {
                assert_eq!(pool.supply_async(move || round).join(), Ok(round));
                thread::sleep(Duration::from_micros(random.u64(800..1200)));
            }
            pool.reconfigure(|s| s.keep_alive(Duration::ZERO)).unwrap();
            (0..500).for_each(|round| assert_eq!(pool.supply_async(move || round).join(), Ok(round)));
        })
    });
    lanes.into_iter().for_each(Background::finish);
}

#[tokio::test]
async fn a_loop_over_ready_results_lets_other_tasks_run() {
    let pool = fixed_pool(1, Queue::unbounded());
    let tasks: Vec<_> = (0..1000).map(|_| pool.supply_async(|| ())).collect();
    settled(&pool);
    let other = tokio::spawn(async {});
    for task in tasks {
        task.await.unwrap();
    }
    assert!(other.is_finished());
}
