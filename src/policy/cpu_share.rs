//! How much of a core one job of a kind takes while it runs.

use crate::clock::Nanos;

/// Shares are counted in this fraction of a core.
pub(super) const CORE: u64 = 1 << 16;

/// Time spent waiting for a core counts as neither computing nor blocked. Otherwise busy cores would
/// make jobs look blocked, and the pool would answer with more of them.
#[derive(Clone, Copy)]
pub(super) struct CpuShare {
    computing: f64,
    blocked: f64,
    share: u64,
}

impl CpuShare {
    /// How much of its weight a measurement keeps when the next one comes.
    const DECAY: f64 = 15.0 / 16.0;
    /// How far one look at the running jobs moves the share.
    const JUMP: u64 = 4;

    /// Until more is known, a job is taken to compute: too few at once costs a moment, too many cost memory.
    pub(super) const UNKNOWN: Self = Self { computing: 0.0, blocked: 0.0, share: CORE };

    /// Where the OS does not say, the cores limit nothing.
    pub(super) const UNMEASURABLE: Self = Self { share: 0, ..Self::UNKNOWN };

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.share
    }

    pub(super) fn is_known(&self) -> bool {
        self.computing + self.blocked > 0.0
    }

    #[inline]
    pub(super) fn mostly_computes(&self) -> bool {
        self.share >= CORE / 2
    }

    /// Finished jobs spent these times.
    pub(super) fn record(&mut self, computing: Nanos, blocked: Nanos) {
        self.computing = self.computing * Self::DECAY + computing as f64;
        self.blocked = self.blocked * Self::DECAY + blocked as f64;
        if self.is_known() {
            self.share = ((self.computing / (self.computing + self.blocked) * CORE as f64) as u64).max(1);
        }
    }

    /// No job has finished for a while, and all those that were looked at are computing, or all are asleep.
    /// Returns whether the share moved.
    pub(super) fn correct(&mut self, are_computing: bool) -> bool {
        let before = self.share;
        self.share = if are_computing { CORE.min(before * Self::JUMP) } else { before.div_ceil(Self::JUMP) };
        let total = (self.computing + self.blocked).max(1.0);
        self.computing = total * self.share as f64 / CORE as f64;
        self.blocked = total - self.computing;
        self.share != before
    }
}
