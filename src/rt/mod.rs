//! What pools need from their surroundings: threads, timers and the submitters' runtimes.

#[cfg(not(corepool_loom))]
mod guard;
#[cfg(not(corepool_loom))]
mod host;
#[cfg(corepool_loom)]
pub mod model;
#[cfg(not(corepool_loom))]
mod thread;
pub(crate) mod timer;

#[cfg(corepool_loom)]
pub(crate) use model::{Host, RuntimeId, cores, current_runtime, spawn_thread, spawn_worker};
#[cfg(not(corepool_loom))]
pub(crate) use {
    host::{Host, RuntimeId, current_runtime},
    thread::{cores, spawn_thread, spawn_worker},
};

/// What the calling thread has used so far.
#[derive(Clone, Copy)]
pub(crate) struct ThreadUsage {
    pub(crate) cpu: crate::clock::Nanos,
    /// Times that it gave up its core by itself. Being preempted is not one.
    pub(crate) sleeps: u64,
}

/// `None` where the OS does not say.
pub(crate) fn thread_usage() -> Option<ThreadUsage> {
    #[cfg(all(target_os = "linux", not(corepool_loom)))]
    {
        use nix::sys::resource::{UsageWho, getrusage};
        use nix::sys::time::TimeValLike;
        let usage = getrusage(UsageWho::RUSAGE_THREAD).ok()?;
        let cpu = (usage.user_time() + usage.system_time()).num_nanoseconds();
        Some(ThreadUsage { cpu: cpu as u64, sleeps: usage.voluntary_context_switches() as u64 })
    }
    #[cfg(not(all(target_os = "linux", not(corepool_loom))))]
    None
}

/// A pool, as a runtime that submits to it sees it.
pub(crate) trait Tenant: Send + Sync {
    /// Whether dropping `host`'s runtime has a job here to wait for.
    #[cfg_attr(corepool_loom, expect(dead_code))]
    fn has_jobs_of(&self, host: &Host) -> bool;
}
