//! `CompletableFuture`'s behaviours, streams, schedules, shedding and the registry.

mod chains;
mod executors;
mod overload;
mod promises;
mod registry;
mod schedules;
mod streams;
#[path = "../support/mod.rs"]
mod support;
