//! The internal pools on which stages run.
//!
//! There is one for each [`Role`], so that closures which block hold up no schedule and no stage that
//! has a pool of its own.

use crate::pool::{Pool, chores};
use crate::sync::global;

/// Loom allows five threads in all.
const THREADS: usize = if cfg!(corepool_loom) { 1 } else { 64 };

global! {
    static CLOSURES: Pool = chores::internal_pool("corepool-stage", THREADS);
}

global! {
    static RELAYS: Pool = chores::internal_pool("corepool-relay", THREADS);
}

/// What a stage does on the thread that drives it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It calls a user's closure, which may block.
    Closure,
    /// It passes results on and submits jobs.
    Relay,
}

impl Role {
    pub(crate) fn pool(self) -> &'static Pool {
        match self {
            Self::Closure => &CLOSURES,
            Self::Relay => &RELAYS,
        }
    }
}
