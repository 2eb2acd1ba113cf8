//! Numbers that are unique in the process, without a shared write for each.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// Each thread takes this many numbers at a time.
const BLOCK: u64 = 1 << 10;

/// Never zero.
#[inline]
pub(crate) fn next() -> u64 {
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
    std::thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });

    let mut id = NEXT.get();
    if id.is_multiple_of(BLOCK) {
        id = NEXT_BLOCK.fetch_add(BLOCK, Ordering::Relaxed) + 1;
    }
    NEXT.set(id + 1);
    id
}
