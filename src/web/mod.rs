//! Pools in web services. Needs the feature `web`.
//!
//! - [`blocking`] runs a blocking axum handler on a pool.
//! - [`RequestLimit`] is a tower layer that bounds the requests in flight and waiting.
//! - [`Error`](crate::Error) is an axum response: 503, 504 or 500, with its text kept for the log.

mod handler;
mod limit;
mod response;

pub use handler::{Blocking, blocking};
pub use limit::{
    LimitPeakWatcher, LimitPeaks, LimitSettings, LimitStats, Limited, Permit, RequestLimit, ResponseFuture,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/web.md")]
struct Guide;
