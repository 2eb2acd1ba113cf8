//! The instances of users' resources, such as connections. They need not be `Send`, so each stays on the
//! thread that opened it. This module runs no user's code but their destructors, and those under no lock.

mod counters;
mod source;
mod store;

pub(super) use counters::ResourceCounters;
pub(super) use source::Source;
pub(super) use store::{Instance, Lease, Wanted, discard, review_due, take_all, take_unwanted};
