//! The weight of the jobs that have started, against the most that is allowed.

#[derive(Default)]
pub(super) struct WeightBudget {
    pub(super) limit: Option<usize>,
    /// It is wide because any weights at all may run together while there is no limit.
    used: u128,
    /// The part of `used` whose jobs have joined others, and so may not end by themselves.
    joining: u128,
}

impl WeightBudget {
    pub(super) fn used(&self) -> usize {
        self.used.try_into().unwrap_or(usize::MAX)
    }

    pub(super) fn fits(&self, weight: usize) -> bool {
        weight == 0 || self.limit.is_none_or(|limit| self.used + weight as u128 <= limit as u128)
    }

    /// Whether waiting may free nothing, given that jobs which weigh `stranded` have no worker.
    pub(super) fn is_stuck(&self, stranded: usize) -> bool {
        self.used <= self.joining + stranded as u128
    }

    pub(super) fn take(&mut self, weight: usize) {
        self.used += weight as u128;
    }

    pub(super) fn joined(&mut self, weight: usize) {
        self.joining += weight as u128;
    }

    pub(super) fn give_back(&mut self, weight: usize, has_joined: bool) {
        self.used -= weight as u128;
        self.joining -= if has_joined { weight as u128 } else { 0 };
    }
}
