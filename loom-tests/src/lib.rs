//! What the models share. A model has this shape:
//!
//! ```text
//! check(2, || {                            // the preemption bound
//!     let pool = pool(1, Queue::handoff());
//!     prestart(&pool);                     // one schedule only
//!     let job = supply(&pool);             // the race
//!     assert_eq!(job.wait(), Ok(()));
//!     finish(&pool);                       // the counters add up
//! });
//! ```

mod explore;
mod gate;
mod pools;
mod probe;

pub use explore::{INSTANT, TWO_TICKS, check, set_up, settle, timed};
pub use gate::{Gate, Racer, block_in_waker, poll_once, race};
pub use pools::{builder, finish, occupy, pool, prestart};
pub use probe::{Job, Probe, Value, supply, supply_with};
