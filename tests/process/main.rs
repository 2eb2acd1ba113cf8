//! How pools live in a process: its threads, its stacks, its forks and its exit.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod attributes;
mod exit;
#[cfg(target_os = "linux")]
mod fork;
#[cfg(target_os = "linux")]
mod os;
mod parking;
mod program;
mod stack;
#[cfg(target_os = "linux")]
mod thread_limit;
