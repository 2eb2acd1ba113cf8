//! Jobs that each join the next are refused before they overflow a stack.

use std::hint::black_box;
use std::thread;

use corepool::{Error, Pool, Queue, RejectReason, Rejection, StageExt, completed};

use crate::support::child::in_child;
use crate::support::*;

/// Each closure holds `N` bytes. Gives the depth at which a job was refused.
fn descend<const N: usize>(pool: Pool) -> usize {
    let (inner, payload) = (pool.clone(), [1u8; N]);
    let next = pool.supply_async(move || {
        black_box(&payload);
        descend::<N>(inner)
    });
    depth_below(next.join())
}

fn depth_below(result: Result<usize, Error>) -> usize {
    result.map(|depth| depth + 1).unwrap_or_else(|error| {
        assert_eq!(reject_reason::<()>(Err(error)), RejectReason::TooDeep);
        0
    })
}

fn on_worker<const N: usize>(stack: usize) -> usize {
    let pool = Pool::builder("nested").core(1).max(1).stack_size(stack).build().unwrap();
    pool.clone().supply_async(|| descend::<N>(pool)).join().unwrap()
}

fn on_own_thread<const N: usize>(stack: usize) -> usize {
    let pool = Pool::builder("nested").max(1).queue(Queue::handoff()).rejection(Rejection::CallerRuns).build().unwrap();
    let _gate = occupy(&pool, 1);
    thread::Builder::new().stack_size(stack).spawn(|| descend::<N>(pool)).unwrap().join().unwrap()
}

#[test]
fn the_depth_follows_the_size_of_the_stack() {
    in_child(|| {
        for depth_with in [on_worker::<1024>, on_own_thread::<1024>] {
            // The C library may reuse an old stack of up to four times the size that was asked for.
            let depths = [128 << 10, 2 << 20, 16 << 20].map(depth_with);
            assert!(0 < depths[0] && 4 * depths[0] < depths[1] && 4 * depths[1] < depths[2], "{depths:?}");
        }
    });
}

#[test]
fn the_depth_follows_the_size_of_the_closures() {
    in_child(|| {
        let on_workers = [on_worker::<0>, on_worker::<4096>, on_worker::<32768>];
        let on_own_threads = [on_own_thread::<0>, on_own_thread::<4096>, on_own_thread::<32768>];
        for sizes in [on_workers, on_own_threads] {
            let depths = sizes.map(|depth_with| depth_with(2 << 20));
            assert!(depths[0] > 200 && depths[0] > depths[1] && depths[1] > depths[2], "{depths:?}");
        }
    });
}

#[test]
fn stages_with_large_frames_are_refused_too() {
    fn descend((): ()) -> usize {
        let frame = black_box([1u8; 32 << 10]);
        let depth = depth_below(completed(Ok(())).then_apply(descend).join());
        black_box(&frame);
        depth
    }
    in_child(|| assert!(without_hanging(|| descend(())) > 1));
}

#[test]
fn large_closures_overflow_no_stack_that_has_room_for_one() {
    in_child(|| {
        let stacks = (40..100).map(|closures| closures * (16 << 10));
        let depths = Vec::from_iter(stacks.map(|stack| on_worker::<16384>(stack) + on_own_thread::<16384>(stack)));
        assert!(depths.first() < depths.last(), "{depths:?}");
    });
}
