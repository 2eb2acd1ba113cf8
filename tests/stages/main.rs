//! `CompletableFuture`'s behaviours, streams, schedules and shedding.

mod chains;
mod executors;
mod overload;
mod promises;
mod schedules;
mod streams;
#[path = "../support/mod.rs"]
mod support;
