//! How pools live in a process: its threads, its stacks, its forks and its exit.

#[path = "../support/mod.rs"]
mod support;

mod parking;
