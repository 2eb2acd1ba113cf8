//! What jobs allocate. One test, because the allocator's counts are the whole process's.

mod support;

use std::alloc::System;

use corepool::*;
use futures::StreamExt;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use support::*;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes(since: &Region<'_, System>) -> isize {
    let change = since.change();
    change.bytes_allocated as isize - change.bytes_deallocated as isize
}

#[tokio::test]
async fn memory_is_small_and_flat() {
    a_queued_job_is_one_small_allocation().await;
    a_map_of_a_million_items_stays_flat().await;
    races_against_a_silent_input_leave_nothing_on_it().await;
    cancelled_jobs_leave_nothing_in_a_stalled_queue();
    finished_jobs_leave_no_timers().await;
}

async fn a_queued_job_is_one_small_allocation() {
    const JOBS: u64 = 100_000;
    let pool = fixed_pool(1, Queue::unbounded());
    let gate = occupy(&pool, 1);
    let region = Region::new(ALLOCATOR);
    let tasks: Vec<_> = (0..JOBS).map(|n| pool.supply_async(move || n).or_timeout(HOUR)).collect();
    let allocations = region.change().allocations as u64;
    assert!((JOBS..JOBS + JOBS / 100).contains(&allocations), "{allocations} allocations");
    drop(tasks);

    let region = Region::new(ALLOCATOR);
    let tasks: Vec<_> = (0..JOBS).map(|n| pool.supply_async(move || n)).collect();
    let bytes = live_bytes(&region) as u64 / JOBS;
    assert!(bytes <= 160, "{bytes} bytes for a job and its handle");
    gate.open();
    assert_eq!(all_of(tasks).await.unwrap().len() as u64, JOBS);
}

async fn a_map_of_a_million_items_stays_flat() {
    let pool = fixed_pool(4, Queue::default());
    let region = Region::new(ALLOCATOR);
    let mut results = pool.map(0..1_000_000_u64, |n| n + 1);
    for n in 1..=1_000_000 {
        assert_eq!(results.next().await, Some(Ok(n)));
        assert!(live_bytes(&region) < 1 << 20, "{} bytes at item {n}", live_bytes(&region));
    }
}

async fn races_against_a_silent_input_leave_nothing_on_it() {
    let (_promise, silent) = promise::<u32>();
    let silent = silent.share();
    let region = Region::new(ALLOCATOR);
    for n in 0..50_000 {
        assert_eq!(any_of((completed(Ok(n)), silent.clone())).await, Ok(n));
    }
    assert!(live_bytes(&region) < 1 << 18, "{} bytes", live_bytes(&region));
}

fn cancelled_jobs_leave_nothing_in_a_stalled_queue() {
    for queue in [Queue::bounded(8), Queue::bounded(8).by_priority()] {
        let pool = fixed_pool(1, queue);
        let (_gate, _first) = (occupy(&pool, 1), pool.job().key(0).run_async(|| {}));
        let region = Region::new(ALLOCATOR);
        for _ in 0..30_000 {
            assert!(pool.run_async(|| {}).cancel() && pool.job().key(0).run_async(|| {}).cancel());
        }
        assert!(live_bytes(&region) < 1 << 18, "{} bytes", live_bytes(&region));
    }
}

async fn finished_jobs_leave_no_timers() {
    let pool = fixed_pool(2, Queue::default());
    let region = Region::new(ALLOCATOR);
    for n in 0..20_000 {
        assert_eq!(pool.supply_async(move || n).then_apply(|n| n).or_timeout(HOUR).await, Ok(n));
    }
    assert!(live_bytes(&region) < 1 << 19, "{} bytes", live_bytes(&region));
}
