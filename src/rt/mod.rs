//! What pools need from their surroundings: threads, timers and the submitters' runtimes.

#[cfg(not(corepool_loom))]
mod attributes;
#[allow(dead_code)]
mod callbacks;
#[cfg(not(corepool_loom))]
mod cores;
#[cfg(not(corepool_loom))]
mod guard;
#[cfg(corepool_loom)]
pub mod model;
#[cfg(not(corepool_loom))]
mod runtime;
#[cfg(not(corepool_loom))]
mod spawner;
#[cfg(not(corepool_loom))]
mod startup;
#[cfg(not(corepool_loom))]
mod thread;
pub(crate) mod timer;
mod usage;

pub(crate) use callbacks::Callbacks;
pub(crate) use usage::{OsThread, ThreadUsage, thread_usage, time_waited_for_cores};

#[cfg(corepool_loom)]
pub(crate) use model::{Host, RuntimeId, cores, current_runtime, spawn_thread, spawn_worker};
#[cfg(not(corepool_loom))]
pub(crate) use {
    cores::cores,
    runtime::{Host, RuntimeId, current_runtime},
    startup::spawn_worker,
    thread::spawn_thread,
};

/// A pool, as a runtime that submits to it sees it.
pub(crate) trait Tenant: Send + Sync {
    /// Whether dropping `host`'s runtime has a job here to wait for.
    #[cfg_attr(corepool_loom, expect(dead_code))]
    fn has_jobs_of(&self, host: &Host) -> bool;
}
