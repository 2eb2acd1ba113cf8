//! The durable backlog and its stores, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod child;
mod conformance;
mod differential;
mod engine;
mod faults;
mod kills;
mod million;
mod operators;
mod place;
mod redis_link;
mod redis_server;
mod redis_store;
mod runtime_end;
mod spill;
mod sqlite_store;
mod switch;
