//! Advice, call sites, metrics and alarms, through the public API.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod advice;
