//! When one run is due, on the steady clock or the wall clock.

use std::time::{Duration, SystemTime};

use crate::clock::{self, Nanos};

/// Timers follow the steady clock, from which the wall clock parts when it is set or the machine sleeps.
const BETWEEN_LOOKS: Duration = if cfg!(test) { Duration::from_millis(1) } else { Duration::from_secs(60) };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Due {
    Steady(Nanos),
    Wall(SystemTime),
}

impl Due {
    /// On the steady clock, as the two clocks stand now.
    pub(super) fn instant(self) -> Nanos {
        match self {
            Self::Steady(instant) => instant,
            Self::Wall(time) => match time.elapsed() {
                Ok(overdue) => clock::now().saturating_sub(clock::nanos(overdue)),
                Err(ahead) => clock::after(ahead.duration()),
            },
        }
    }

    /// When its timer should fire.
    pub(super) fn next_look(self) -> Nanos {
        match self {
            Self::Steady(instant) => instant,
            Self::Wall(_) => self.instant().min(clock::after(BETWEEN_LOOKS)),
        }
    }

    /// Whether a timer that has fired must be set again.
    pub(super) fn needs_another_look(self) -> bool {
        matches!(self, Self::Wall(time) if time > SystemTime::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Pool, Repeat};

    #[test]
    fn a_far_time_is_looked_at_again_soon() {
        let due = Due::Wall(SystemTime::now() + Duration::from_secs(3600));
        assert!(due.next_look() <= clock::after(BETWEEN_LOOKS) && due.needs_another_look());
        assert!(due.instant() > clock::after(Duration::from_secs(3000)));
    }

    #[test]
    fn a_look_starts_no_run_early() {
        let pool = Pool::builder("test").build().unwrap();
        let (started, starts) = std::sync::mpsc::channel();
        let time = SystemTime::now() + 30 * BETWEEN_LOOKS;
        let times = (0..).map(move |round| time + 30 * round * BETWEEN_LOOKS);
        pool.schedule_repeating(Repeat::at_times(times), move || started.send(SystemTime::now()));
        assert!(starts.recv().unwrap() >= time);
    }
}
