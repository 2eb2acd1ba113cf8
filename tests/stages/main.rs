//! `CompletableFuture`'s behaviours, streams, schedules, shedding and the registry.

mod chains;
mod executors;
mod logs;
mod long_chains;
mod overload;
mod promises;
mod registry;
mod schedules;
mod streams;
#[path = "../support/mod.rs"]
mod support;

/// What a spawned task may hold across an await.
const _: fn(corepool::Pool, corepool::Registry) = |pool, registry| {
    use corepool::{AsCompleted, Promise, Repeat, SharedTask, Task};
    fn shareable<T: Send + Sync + Unpin>() {}
    fn sendable(_: impl Send) {}

    shareable::<(AsCompleted<Task<u8>>, Promise<u8>, SharedTask<u8>, corepool::Registry)>();
    sendable((pool.map(0..1, |n| n), pool.map_blocking(0..1, |n| n), Repeat::at_times([std::time::UNIX_EPOCH])));
    sendable(registry.shutdown_gracefully(support::HOUR));
};
