//! What the OS says about the calling thread. Only Linux is asked.

use crate::clock::Nanos;

/// What the calling thread has used so far.
#[derive(Clone, Copy)]
pub(crate) struct ThreadUsage {
    pub(crate) cpu: Nanos,
    /// Times that it gave up its core by itself. Being preempted is not one.
    pub(crate) sleeps: u64,
}

#[cfg(all(target_os = "linux", not(corepool_loom)))]
pub(crate) use linux::{thread_usage, time_waited_for_cores};

#[cfg(all(target_os = "linux", not(corepool_loom)))]
mod linux {
    use std::sync::LazyLock;
    use std::time::Duration;

    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;

    use super::{Nanos, ThreadUsage};

    pub(crate) fn thread_usage() -> Option<ThreadUsage> {
        // Some sandboxes count no sleeps, and there every blocked job would pass for preempted.
        static COUNTS_SLEEPS: LazyLock<bool> = LazyLock::new(|| {
            (0..8).any(|_| {
                std::thread::sleep(Duration::from_micros(20));
                read().is_some_and(|usage| usage.sleeps > 0)
            })
        });
        COUNTS_SLEEPS.then(read).flatten()
    }

    fn read() -> Option<ThreadUsage> {
        let usage = getrusage(UsageWho::RUSAGE_THREAD).ok()?;
        let cpu = (usage.user_time() + usage.system_time()).num_nanoseconds();
        Some(ThreadUsage { cpu: cpu as Nanos, sleeps: usage.voluntary_context_switches() as u64 })
    }

    /// All the time that it has been ready to run with no core to run on. It takes microseconds to read.
    pub(crate) fn time_waited_for_cores() -> Option<Nanos> {
        std::fs::read_to_string("/proc/thread-self/schedstat").ok()?.split(' ').nth(1)?.parse().ok()
    }
}

#[cfg(not(all(target_os = "linux", not(corepool_loom))))]
pub(crate) fn thread_usage() -> Option<ThreadUsage> {
    None
}

#[cfg(not(all(target_os = "linux", not(corepool_loom))))]
pub(crate) fn time_waited_for_cores() -> Option<Nanos> {
    None
}
