//! What pools need from their surroundings: threads, timers and the submitters' runtimes.

#[cfg(not(corepool_loom))]
mod attributes;
mod callbacks;
#[cfg(not(corepool_loom))]
mod cores;
#[cfg(not(corepool_loom))]
mod exit;
#[cfg(not(corepool_loom))]
mod fork_gate;
#[cfg(not(corepool_loom))]
mod guard;
#[cfg(corepool_loom)]
pub(crate) mod model;
#[cfg(not(corepool_loom))]
mod progress;
#[cfg(not(corepool_loom))]
mod runtime;
mod source;
#[cfg(not(corepool_loom))]
mod spawner;
#[cfg(not(corepool_loom))]
mod stack;
#[cfg(not(corepool_loom))]
mod startup;
#[cfg(not(corepool_loom))]
mod thread;
pub(crate) mod timer;
mod usage;

pub(crate) use callbacks::{Callbacks, ExpectedDrops};
pub(crate) use source::{JobCounts, JobSource, Unfinished};
pub(crate) use usage::{OsThread, ThreadUsage, thread_usage, time_waited_for_cores};

#[cfg(corepool_loom)]
pub(crate) use model::{
    RuntimeId, SubmitterRuntime, cores, current_runtime, has_stack_for_job, prepare_process, spawn_thread, spawn_worker,
};
#[cfg(not(corepool_loom))]
pub(crate) use {
    cores::cores,
    runtime::{RuntimeId, SubmitterRuntime, current_runtime},
    stack::has_stack_for_job,
    startup::{prepare_process, spawn_worker},
    thread::spawn_thread,
};
