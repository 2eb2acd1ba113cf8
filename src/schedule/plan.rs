//! When scheduled work runs.

use std::fmt;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use tokio::time::MissedTickBehavior;

use super::due::Due;
use super::times::Times;
use crate::clock::{self, Nanos};
use crate::pool::SettingsError;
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
    rhythm: Rhythm,
    first: Option<Duration>,
    missed: MissedTickBehavior,
    on_error: Option<ErrorHook>,
    pub(super) outlives_shutdown: bool,
}

enum Rhythm {
    Rate(Duration),
    Delay(Duration),
    Times(Times),
}

impl Repeat {
    fn new(rhythm: Rhythm, missed: MissedTickBehavior) -> Self {
        Self { rhythm, first: None, missed, on_error: None, outlives_shutdown: false }
    }

    /// Starts a run every `period`, counted from the first planned start.
    pub fn at_fixed_rate(period: Duration) -> Self {
        Self::new(Rhythm::Rate(period), MissedTickBehavior::Burst)
    }

    /// Starts each run `delay` after the one before has ended.
    pub fn with_fixed_delay(delay: Duration) -> Self {
        Self::new(Rhythm::Delay(delay), MissedTickBehavior::Burst)
    }

    /// Starts a run at each of these wall-clock times, as cron does. A calendar library makes the list.
    ///
    /// A time is left out if it has passed when the job is scheduled, or is no later than one before it.
    /// If the clock is set or the machine sleeps, the schedule follows within a minute. A run that fails
    /// is logged, and the next still comes. The list is read as it is needed, on a thread that all
    /// schedules share.
    ///
    /// ```
    /// use jiff::{ToSpan, ZonedDateTime, tz::TimeZone};
    ///
    /// let nights = ZonedDateTime::now().date().at(3, 0, 0, 0).series(1.day());
    /// let plan = corepool::Repeat::at_times(nights.flat_map(|night| night.to_zoned_datetime(TimeZone::system())));
    /// ```
    pub fn at_times<I>(times: I) -> Self
    where
        I: IntoIterator<Item: TryInto<SystemTime> + 'static, IntoIter: Send + 'static>,
    {
        Self::new(
            Rhythm::Times(Times::new(times.into_iter().map(|time| time.try_into().ok()))),
            MissedTickBehavior::Delay,
        )
    }

    /// Has the first run after `delay`. Otherwise it is due at once, or at the first of the [times](Self::at_times).
    pub fn starting_after(mut self, delay: Duration) -> Self {
        self.first = Some(delay);
        self
    }

    /// What to do about the starts that were missed while a run was late or long.
    ///
    /// `Burst` makes them all up, and is a fixed rate's default. `Delay` runs once at once, and is the
    /// default for a list of times; a fixed rate then counts from that run. `Skip` waits for the next
    /// planned start. A fixed delay misses none.
    pub fn when_late(mut self, missed: MissedTickBehavior) -> Self {
        self.missed = missed;
        self
    }

    /// Is told of each run that fails, panics or is dropped unrun, and says whether to carry on.
    ///
    /// It runs on a thread that all schedules share, and should be quick. Without it, each of these is
    /// logged, and a run that fails or panics ends a fixed rate or delay, as in Java.
    pub fn on_error(mut self, hook: impl FnMut(&Error) -> ControlFlow<()> + Send + 'static) -> Self {
        self.on_error = Some(Box::new(hook));
        self
    }

    /// Keeps running after `shutdown`, which otherwise ends the schedule. The pool then terminates
    /// only once the schedule is cancelled, fails or is stopped by `shutdown_now`.
    pub fn continue_after_shutdown(mut self) -> Self {
        self.outlives_shutdown = true;
        self
    }

    /// The hook's answer, if there is a hook.
    pub(super) fn ask_hook(&mut self, error: &Error) -> Option<ControlFlow<()>> {
        self.on_error.as_mut().map(|hook| hook(error))
    }

    pub(super) fn outlives_failures(&self) -> bool {
        matches!(self.rhythm, Rhythm::Times(_))
    }

    pub(super) fn first_due(&mut self) -> Result<Due, Error> {
        match &mut self.rhythm {
            Rhythm::Rate(Duration::ZERO) | Rhythm::Delay(Duration::ZERO) => {
                return Err(Error::failed(SettingsError::new("period", "it must be above zero")));
            }
            Rhythm::Times(times) if self.first.is_none() => return next_time(times, MissedTickBehavior::Skip),
            Rhythm::Times(times) => _ = times.skip_to(SystemTime::now()),
            Rhythm::Rate(_) | Rhythm::Delay(_) => {}
        }
        Ok(Due::Steady(clock::after(self.first.unwrap_or_default())))
    }

    /// When the next run is due, given when the last one was due and that it ended `now`.
    pub(super) fn next_due(&mut self, last: Due, now: Nanos) -> Result<Due, Error> {
        match &mut self.rhythm {
            Rhythm::Rate(period) => Ok(Due::Steady(next_beat(clock::nanos(*period), self.missed, last.instant(), now))),
            Rhythm::Delay(delay) => Ok(Due::Steady(now.saturating_add(clock::nanos(*delay)))),
            Rhythm::Times(times) => next_time(times, self.missed),
        }
    }
}

fn next_beat(period: Nanos, missed: MissedTickBehavior, last: Nanos, now: Nanos) -> Nanos {
    let planned = last.saturating_add(period);
    match missed {
        MissedTickBehavior::Delay => planned.max(now),
        MissedTickBehavior::Skip if planned < now => now.saturating_add(period - (now - last) % period),
        _ => planned,
    }
}

fn next_time(times: &mut Times, missed: MissedTickBehavior) -> Result<Due, Error> {
    let time = times.next(missed, SystemTime::now());
    time.map(Due::Wall).ok_or_else(|| Error::failed(SettingsError::new("times", "no later one is left")))
}

impl fmt::Debug for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("Repeat");
        match &self.rhythm {
            Rhythm::Rate(period) => plan.field("period", period).field("missed", &self.missed),
            Rhythm::Delay(delay) => plan.field("delay", delay),
            Rhythm::Times(_) => plan.field("missed", &self.missed),
        };
        plan.field("first", &self.first).finish_non_exhaustive()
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
        for (mut plan, starts) in [
            (Repeat::with_fixed_delay(period), [113, 145]),
            (Repeat::at_fixed_rate(period), [110, 110]),
            (rate(MissedTickBehavior::Skip), [110, 140]),
            (rate(MissedTickBehavior::Delay), [110, 135]),
            (Repeat::at_fixed_rate(Duration::MAX), [clock::NEVER; 2]),
        ] {
            let next = [103, 135].map(|now| plan.next_due(Due::Steady(100), now).unwrap());
            assert_eq!(next, starts.map(Due::Steady), "{plan:?}");
        }
    }
}
