//! Advice, call sites, metrics and alarms, through the public API.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod adaptive;
#[cfg(target_os = "linux")]
mod advice;
#[cfg(feature = "alarms")]
mod alarms;
mod call_sites;
#[cfg(feature = "prometheus")]
mod metrics;
#[cfg(feature = "full")]
mod monitor;
#[cfg(feature = "full")]
mod prometheus;
