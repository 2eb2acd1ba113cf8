//! The pool, its tasks and their combinators, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod adaptive;
mod admission;
mod api;
mod groups;
mod hooks;
mod joining;
mod lifecycle;
mod liveness;
mod ordering;
mod policies;
mod process;
mod refused_threads;
mod runtimes;
mod settings;
mod tenants;
mod timeouts;
mod unruly_code;
mod waiting;
mod weights;
