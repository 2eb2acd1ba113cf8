//! What the process holds. Only the heap can be measured on systems other than Linux.

use std::alloc::System;
use std::{fmt, fs};

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use crate::support::eventually_ok;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// `corepool-timer`, `corepool-async` and `corepool-spawner`.
const LASTING_THREADS: usize = 3;
/// The resident pool's bounded tables and spare queue room fill and empty within this.
const HEAP_SLACK_KIB: usize = 1 << 10;
/// The allocator keeps freed pages, and the C library keeps ended threads' stacks.
const RESIDENT_SLACK_KIB: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    heap_kib: usize,
    os: Option<Holdings>,
}

#[derive(Clone, Copy, Debug)]
struct Holdings {
    resident_kib: usize,
    threads: usize,
    files: usize,
}

impl Footprint {
    pub const HEADING: &str = " heap KiB  resident KiB  threads  files";

    pub fn now() -> Self {
        let heap = ALLOCATOR.stats();
        let heap_kib = heap.bytes_allocated.saturating_sub(heap.bytes_deallocated) >> 10;
        Self { heap_kib, os: cfg!(target_os = "linux").then(Holdings::now) }
    }

    /// Waits for every thread to end that should.
    pub fn at_rest(untouched: &Self) -> Self {
        eventually_ok(|| match (Self::now(), untouched.os) {
            (Self { os: Some(now), .. }, Some(before)) if now.threads > before.threads + LASTING_THREADS => {
                Err(format!("the end of all idle threads; {} are left of {}", now.threads, before.threads))
            }
            _ => Ok(Self::now()),
        })
    }

    pub fn assert_no_larger_than(&self, first: &Self) {
        assert!(self.heap_kib <= first.heap_kib + HEAP_SLACK_KIB, "the heap grew from {first:?} to {self:?}");
        if let Some((now, first)) = self.os.zip(first.os) {
            let is_flat = now.resident_kib <= first.resident_kib + RESIDENT_SLACK_KIB && now.files <= first.files;
            assert!(is_flat, "the process grew from {first:?} to {now:?}");
        }
    }
}

impl Holdings {
    fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name| status.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap().parse().unwrap();
        let files = fs::read_dir("/proc/self/fd").unwrap().count();
        Self { resident_kib: field("VmRSS:"), threads: field("Threads:"), files }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9}", self.heap_kib)?;
        self.os.map_or(Ok(()), |os| write!(f, " {:>13} {:>8} {:>6}", os.resident_kib, os.threads, os.files))
    }
}
