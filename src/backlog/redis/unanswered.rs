//! Claims whose replies never arrived. The server may have made them all the same, so the next one takes them back.

use std::hash::{BuildHasher, RandomState};

use parking_lot::{Mutex, MutexGuard};

/// Only this many tokens are kept, the oldest, since in an outage only the first claims can have reached the server.
const MAX_TOKENS: usize = 16;

#[derive(Default)]
pub(super) struct Unanswered(Mutex<Vec<u64>>);

impl Unanswered {
    pub(super) fn begin_claim(&self) -> Claiming<'_> {
        let mut tokens = std::mem::take(&mut *self.tokens());
        // The client chooses the token, so that it is known even if the reply is lost.
        let token = RandomState::new().hash_one(());
        tokens.push(token);
        Claiming { unanswered: self, token, tokens }
    }

    fn tokens(&self) -> MutexGuard<'_, Vec<u64>> {
        self.0.lock()
    }
}

/// A claim in flight. Unless it is answered, dropping it records its token again with those that it was to take back.
pub(super) struct Claiming<'a> {
    unanswered: &'a Unanswered,
    pub(super) token: u64,
    /// The tokens of the earlier unanswered claims, followed by this claim's own.
    tokens: Vec<u64>,
}

impl Claiming<'_> {
    pub(super) fn to_take_back(&self) -> &[u64] {
        &self.tokens[..self.tokens.len() - 1]
    }

    pub(super) fn answered(mut self) {
        self.tokens.clear();
    }
}

impl Drop for Claiming<'_> {
    fn drop(&mut self) {
        self.unanswered.tokens().extend(self.tokens.iter().take(MAX_TOKENS));
    }
}
