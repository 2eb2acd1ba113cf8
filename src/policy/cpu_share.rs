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
        self.is_measured() || !matches!(self.share, 0 | CORE)
    }

    pub(super) fn is_measured(&self) -> bool {
        self.computing + self.blocked > 0.0
    }

    #[inline]
    pub(super) fn mostly_computes(&self) -> bool {
        self.share >= CORE / 2
    }

    /// Finished jobs spent these times. About the last `span` such measurements count.
    pub(super) fn record(&mut self, computing: Nanos, blocked: Nanos, span: u64) {
        self.computing += computing as f64 - self.computing / span as f64;
        self.blocked += blocked as f64 - self.blocked / span as f64;
        if self.is_measured() {
            self.share = ((self.computing / (self.computing + self.blocked) * CORE as f64) as u64).max(1);
        }
    }

    /// No job has finished for a while, and all those that were looked at are computing, or all are asleep.
    /// That counts until the next measurement. Returns whether the share moved.
    pub(super) fn correct(&mut self, are_computing: bool) -> bool {
        let before = self.share;
        self.share = if are_computing { CORE.min(before * Self::JUMP) } else { before.div_ceil(Self::JUMP) };
        self.share != before
    }
}
