//! What has become of one pool's resources.

use crate::pool::statistics::Stats;
use crate::sync::{Mutex, MutexGuard};

pub(in crate::pool) struct ResourceCounters(Mutex<Counts>);

#[derive(Default)]
pub(super) struct Counts {
    pub(super) open: usize,
    pub(super) opened: u64,
    pub(super) failed_to_open: u64,
    pub(super) discarded: u64,
}

impl ResourceCounters {
    pub(in crate::pool) fn new() -> Self {
        Self(Mutex::new(Counts::default()))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock()
    }

    pub(in crate::pool) fn add_to(&self, stats: Stats) -> Stats {
        let counts = self.lock();
        Stats {
            open_resources: counts.open,
            resources_opened: counts.opened,
            resources_failed: counts.failed_to_open,
            resources_discarded: counts.discarded,
            ..stats
        }
    }
}
