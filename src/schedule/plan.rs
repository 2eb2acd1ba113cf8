//! When scheduled work runs.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::MissedTickBehavior;

use crate::clock::{self, Nanos};
use crate::task::Error;

/// When a one-off job runs. A `Duration` converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Delay {
    pub(super) delay: Duration,
    pub(super) outlives_shutdown: bool,
}

impl Delay {
    /// After `delay`, even if the pool is shut down meanwhile.
    pub fn new(delay: Duration) -> Self {
        Self { delay, outlives_shutdown: true }
    }

    /// Makes `shutdown` end the job with [`Error::ShutDown`], unless it is already due.
    pub fn cancel_at_shutdown(self) -> Self {
        Self { outlives_shutdown: false, ..self }
    }
}

impl From<Duration> for Delay {
    fn from(delay: Duration) -> Self {
        Self::new(delay)
    }
}

type ErrorHook = Box<dyn FnMut(&Error) -> ControlFlow<()> + Send>;

/// When a repeating job runs, and what happens when a run fails.
#[must_use]
pub struct Repeat {
    pub(super) first: Delay,
    pub(super) period: Duration,
    /// `None` for a fixed delay.
    missed: Option<MissedTickBehavior>,
    on_error: Option<ErrorHook>,
}

impl Repeat {
    /// Starts a run every `period`, counted from the first planned start.
    pub fn at_fixed_rate(period: Duration) -> Self {
        Self { missed: Some(MissedTickBehavior::Burst), ..Self::with_fixed_delay(period) }
    }

    /// Starts each run `delay` after the one before has ended.
    pub fn with_fixed_delay(delay: Duration) -> Self {
        Self { first: Delay::new(Duration::ZERO).cancel_at_shutdown(), period: delay, missed: None, on_error: None }
    }

    /// Puts off the first run, which is otherwise due at once.
    pub fn starting_after(mut self, delay: Duration) -> Self {
        self.first.delay = delay;
        self
    }

    /// What a fixed rate does about the starts that it missed while a run was late or long.
    ///
    /// `Burst`, the default, makes them all up. `Skip` waits for the next planned start. `Delay`
    /// runs once at once, and counts from then. A fixed delay misses none.
    pub fn when_late(mut self, missed: MissedTickBehavior) -> Self {
        self.missed = self.missed.and(Some(missed));
        self
    }

    /// Is told of each run that fails or panics, and says whether to carry on.
    ///
    /// It runs on a thread that all schedules share, and should be quick. Without it, the first failure is
    /// logged and ends the schedule.
    pub fn on_error(mut self, hook: impl FnMut(&Error) -> ControlFlow<()> + Send + 'static) -> Self {
        self.on_error = Some(Box::new(hook));
        self
    }

    /// Keeps running after `shutdown`, which otherwise ends the schedule. The pool then terminates
    /// only once the schedule is cancelled, fails or is stopped by `shutdown_now`.
    pub fn continue_after_shutdown(mut self) -> Self {
        self.first.outlives_shutdown = true;
        self
    }

    pub(super) fn carries_on_after(&mut self, error: &Error) -> bool {
        self.on_error.as_mut().is_some_and(|hook| hook(error).is_continue())
    }

    /// When the next run is due, given when the last one was due and that it ended `now`.
    pub(super) fn next_due(&self, last_due: Nanos, now: Nanos) -> Nanos {
        let period = clock::nanos(self.period);
        let planned = last_due.saturating_add(period);
        match self.missed {
            None => now.saturating_add(period),
            Some(MissedTickBehavior::Delay) => planned.max(now),
            Some(MissedTickBehavior::Skip) if planned < now => now.saturating_add(period - (now - last_due) % period),
            Some(_) => planned,
        }
    }
}

impl fmt::Debug for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repeat")
            .field("first", &self.first)
            .field("period", &self.period)
            .field("missed", &self.missed)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plan_gives_its_own_next_start() {
        let period = Duration::from_nanos(10);
        let rate = |missed| Repeat::at_fixed_rate(period).when_late(missed);
        // The run that was due at 100 ends at 103, or after a stall at 135.
        for (plan, on_time, stalled) in [
            (Repeat::with_fixed_delay(period), 113, 145),
            (Repeat::at_fixed_rate(period), 110, 110),
            (rate(MissedTickBehavior::Skip), 110, 140),
            (rate(MissedTickBehavior::Delay), 110, 135),
        ] {
            assert_eq!((plan.next_due(100, 103), plan.next_due(100, 135)), (on_time, stalled), "{plan:?}");
        }
        assert_eq!(Repeat::at_fixed_rate(Duration::MAX).next_due(100, 103), clock::NEVER);
    }
}
