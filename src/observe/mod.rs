//! What a pool is doing, and what to change.
//!
//! An [`Advisor`] suggests a size from what the jobs really do.

mod advice;

pub use advice::{Advice, Advisor};
