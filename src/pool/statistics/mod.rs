//! What a pool counts. Nothing here decides anything, or changes anything but its own numbers.
//! The [`Meter`] asks the OS about a worker's thread, and others decide by what it finds.
//!
//! [`Counters`] and [`PeakTracker`] are a few integers under the pool's lock, because they must agree with
//! its contents. Histograms and call sites are in the [`Recorder`], which has locks of its own.

mod counters;
mod histogram;
mod meter;
mod peaks;
mod recorder;
mod sites;
mod stats;

pub(super) use counters::{Counters, Ending, Unrun};
pub use histogram::Histogram;
pub(super) use meter::{Meter, Sample};
pub(super) use peaks::PeakTracker;
pub use peaks::{Peak, Peaks};
pub(super) use recorder::{Recorder, WorkerRecorder};
pub use sites::{CallSite, RunningJob};
pub use stats::{JobKind, Stats, TenantStats, Usage};
