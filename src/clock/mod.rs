//! Real, monotonic time as plain numbers, which fit in atomics and saturate instead of panicking.

#[cfg(all(target_arch = "x86_64", not(corepool_loom)))]
mod stamp;

use std::time::Duration;

#[cfg(not(all(target_arch = "x86_64", not(corepool_loom))))]
pub(crate) use now as stamp;
#[cfg(all(target_arch = "x86_64", not(corepool_loom)))]
pub(crate) use stamp::stamp;

/// A span of time, or an instant counted from an arbitrary start.
pub(crate) type Nanos = u64;

/// An instant that never comes.
pub(crate) const NEVER: Nanos = Nanos::MAX;

pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

/// For totals, which can outgrow `Nanos`.
pub(crate) fn total(nanos: u128) -> Duration {
    Duration::new((nanos / 1_000_000_000) as u64, (nanos % 1_000_000_000) as u32)
}

/// The instant that lies `delay` ahead.
#[inline]
pub(crate) fn after(delay: Duration) -> Nanos {
    now().saturating_add(nanos(delay))
}

/// The clock behind `Instant`, without the arithmetic that would add a third to each reading.
#[cfg(all(target_os = "linux", not(corepool_loom)))]
#[inline]
pub(crate) fn now() -> Nanos {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux always has this clock");
    time.tv_sec() as Nanos * 1_000 * MILLISECOND + time.tv_nsec() as Nanos
}

#[cfg(all(not(target_os = "linux"), not(corepool_loom)))]
#[inline]
pub(crate) fn now() -> Nanos {
    use std::{sync::LazyLock, time::Instant};
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    nanos(EPOCH.elapsed())
}

// Loom runs all of a model's threads on one OS thread, so they share this clock.
#[cfg(corepool_loom)]
std::thread_local!(pub(crate) static MODEL_TIME: std::cell::Cell<Nanos> = const { std::cell::Cell::new(0) });

#[cfg(corepool_loom)]
pub(crate) fn now() -> Nanos {
    MODEL_TIME.get()
}
