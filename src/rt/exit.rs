//! Lets accepted jobs finish when `main` returns, and says which ones an exit loses.
//!
//! This is an exit handler and not a waiting drop, because a pool in a static is never dropped, and
//! dropping a pool must not block.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::Unfinished;
use super::guard::{Guard, POLL};
use super::progress::{Progress, STALL_LIMIT};
use super::runtime::{self, ended_inside_runtime};
use super::thread::may_be_main_thread;
use crate::{sys, unwind};

pub(super) fn register() {
    // A forked child inherits the handler along with this flag.
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Ordering::Relaxed) {
        sys::at_exit(on_exit);
    }
}

/// The thread's locals have been destroyed by now, so this must not use `tracing`.
extern "C" fn on_exit() {
    let _ = unwind::catch(|| {
        // Anything else is a call of `process::exit`, whose caller wants to leave now.
        if may_be_main_thread() && !ended_inside_runtime() {
            wait_for_jobs();
        }
        report_unfinished_jobs();
    });
}

fn wait_for_jobs() {
    // A runtime's drop or `shutdown_timeout` has already decided how long the others' jobs get.
    let awaited = || Vec::from_iter(runtime::guards().into_iter().filter(|guard| !guard.is_draining()));
    let submissions = |guards: &[Arc<Guard>]| guards.iter().map(|guard| guard.submissions()).sum::<u64>();
    let mut progress = Progress::of(|| awaited().iter().flat_map(Guard::counters).collect());
    while progress.stalled_for() < STALL_LIMIT {
        let guards = awaited();
        let before = submissions(&guards);
        if guards.iter().all(|guard| guard.unfinished() == Unfinished::None) && submissions(&awaited()) == before {
            return;
        }
        thread::sleep(POLL);
    }
}

fn report_unfinished_jobs() {
    let guards = runtime::guards();
    let mut pools: Vec<_> = guards.iter().flat_map(|guard| guard.busy_pools()).collect();
    pools.sort_by_key(|pool| Arc::as_ptr(pool).addr());
    pools.dedup_by_key(|pool| Arc::as_ptr(pool).addr());
    for pool in pools {
        report(pool.job_counts().unfinished, "job", &format!(" in pool `{}`", pool.name()));
    }
    report(guards.iter().map(|guard| guard.held().unfinished).sum(), "callback", "");
}

fn report(count: u64, noun: &str, place: &str) {
    if count > 0 {
        let plural = if count == 1 { "" } else { "s" };
        let _ = write_to_stderr(&format!("corepool: exiting with {count} unfinished {noun}{plural}{place}\n"));
    }
}

/// Goes around std's lock on standard error, which a stuck job may hold.
#[cfg(unix)]
fn write_to_stderr(text: &str) -> std::io::Result<()> {
    use std::os::fd::AsFd;
    std::fs::File::from(std::io::stderr().as_fd().try_clone_to_owned()?).write_all(text.as_bytes())
}

#[cfg(not(unix))]
fn write_to_stderr(text: &str) -> std::io::Result<()> {
    std::io::stderr().write_all(text.as_bytes())
}
