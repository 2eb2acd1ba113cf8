//! How much of the calling thread's stack is left.

use std::cell::Cell;
use std::ops::Range;

use crate::sys;

/// The least that a nested job gets: room for the pool's own frames, and for reporting a panic.
const LEAST_FREE: usize = 32 << 10;
/// About how many copies of a closure are on the stack while it runs and submits another like it.
const COPIES: usize = if cfg!(debug_assertions) { 32 } else { 8 };
/// What is taken to be left of a stack that the OS knows nothing about, such as a coroutine's.
const ASSUMED_FREE: usize = 4 * LEAST_FREE;

thread_local! {
    static STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Whether this thread may run one more job, of `job_size` bytes, inside the code that it is running.
///
/// Jobs that join jobs recurse where their author sees no recursion, and an overflow would end the
/// process. So a job starts only while a third of the stack is free. That is enough for any chain of
/// jobs whose frames are alike, provided that two of them fit in the stack at all.
#[inline]
pub(crate) fn has_stack_for_job(job_size: usize) -> bool {
    let marker = 0u8;
    let here = (&raw const marker).addr();
    let stack = stack_around(here);
    here - stack.start >= (stack.len() / 3).max(LEAST_FREE + COPIES * job_size)
}

/// Stacks grow downwards on every system that has threads in Rust.
fn stack_around(here: usize) -> Range<usize> {
    let (low, high) = STACK.get();
    if (low..high).contains(&here) {
        return low..high;
    }
    let assumed = here.saturating_sub(ASSUMED_FREE)..here + 1;
    let stack = sys::stack_bounds().filter(|stack| stack.contains(&here)).unwrap_or(assumed);
    STACK.set((stack.start, stack.end));
    stack
}
