//! A cheaper reading of the clock, for the two that every job pays for.
//!
//! The clock costs more than a tiny job, and waits for the thread's cache misses. The CPU's cycle counter
//! does neither, but has no known rate and may differ between cores. So it only bridges the microsecond
//! or two after this thread's last true reading, and no error can outgrow that.

use std::cell::Cell;

use safe_arch::read_timestamp_counter as cycles;

use super::{Nanos, now};

/// How far a true reading is carried. No sleep is this short.
const REACH: u64 = 1 << 12;
/// A rate is nanoseconds for this many cycles.
const SCALE: u64 = 1 << 16;

#[derive(Clone, Copy)]
struct Reading {
    cycles: u64,
    time: Nanos,
}

#[derive(Clone, Copy)]
struct Anchor {
    /// The counter before the clock was read. `REACH` counts from here, so a preemption during the reading uses it up.
    began: u64,
    reading: Reading,
    /// From the first reading to this one.
    rate: u64,
}

thread_local! {
    static FIRST: Cell<Option<Reading>> = const { Cell::new(None) };
    static LAST: Cell<Anchor> =
        const { Cell::new(Anchor { began: u64::MAX / 2, reading: Reading { cycles: 0, time: 0 }, rate: 0 }) };
}

/// The time. It never leads the clock, and trails it by at most `REACH` cycles, typically some tens of nanoseconds.
///
/// One thread's stamps are in order, but a stamp may be earlier than a `now` that came before it.
#[inline]
pub(crate) fn stamp() -> Nanos {
    let (Anchor { began, reading, rate }, cycles) = (LAST.get(), cycles());
    if cycles.wrapping_sub(began) < REACH {
        reading.time + cycles.saturating_sub(reading.cycles).min(REACH) * rate / SCALE
    } else {
        read(cycles)
    }
}

/// The counter is read before the clock the first time, and after it from then on. So a preemption
/// between the two can only make stamps trail the clock, and no deadline seems to pass early.
#[inline(never)]
fn read(began: u64) -> Nanos {
    let first = FIRST.get().unwrap_or_else(|| Reading { cycles: cycles(), time: now() });
    let last = Reading { time: now(), cycles: cycles() };
    let rate = (last.time - first.time) as f64 / last.cycles.wrapping_sub(first.cycles) as f64;
    FIRST.set(Some(first));
    LAST.set(Anchor { began, reading: last, rate: SCALE.min((rate * SCALE as f64) as u64) });
    last.time
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_never_ahead_of_the_clock_nor_far_behind() {
        for _ in 0..200_000 {
            let (before, stamp, after) = (now(), stamp(), now());
            // A counter that runs at 1 GHz or more, and a clock that may itself be coarse.
            assert!(before <= stamp + REACH && stamp <= after + 100, "{stamp} is not between {before} and {after}");
        }
    }
}
