//! A user's list of wall-clock times, which may have no end.

use std::iter::{self, Peekable};
use std::time::SystemTime;

use tokio::time::MissedTickBehavior;

/// A list that gives no later time in this many has ended.
const MOST_OUT_OF_ORDER: usize = 100_000;

pub(super) struct Times(Peekable<Box<dyn Iterator<Item = SystemTime> + Send>>);

impl Times {
    /// Keeps each time that is later than all before it: the start of summer time can repeat some.
    /// `None` stands for one that the system cannot represent.
    pub(super) fn new(mut times: impl Iterator<Item = Option<SystemTime>> + Send + 'static) -> Self {
        let mut latest = None;
        let rising: Box<dyn Iterator<Item = _> + Send> = Box::new(iter::from_fn(move || {
            latest = times.by_ref().take(MOST_OUT_OF_ORDER).find(|time| *time > latest)?;
            latest
        }));
        Self(rising.peekable())
    }

    /// Drops the times before `now`, and gives the last of them.
    pub(super) fn skip_to(&mut self, now: SystemTime) -> Option<SystemTime> {
        iter::from_fn(|| self.0.next_if(|time| *time < now)).last()
    }

    pub(super) fn next(&mut self, missed: MissedTickBehavior, now: SystemTime) -> Option<SystemTime> {
        match missed {
            MissedTickBehavior::Burst => self.0.next(),
            MissedTickBehavior::Delay => self.skip_to(now).or_else(|| self.0.next()),
            MissedTickBehavior::Skip => self.0.find(|time| *time >= now),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(second: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(second)
    }

    /// The times of the runs, when the first one is planned at second 35.
    fn runs(
        seconds: impl IntoIterator<Item = u64, IntoIter: Send + 'static>,
        missed: MissedTickBehavior,
    ) -> Vec<SystemTime> {
        let mut times = Times::new(seconds.into_iter().map(at).map(Some));
        iter::from_fn(|| times.next(missed, at(35))).collect()
    }

    #[test]
    fn missed_times_get_every_run_or_one_or_none() {
        assert_eq!(runs([10, 20, 30, 40], MissedTickBehavior::Burst), [10, 20, 30, 40].map(at));
        assert_eq!(runs([10, 20, 30, 40], MissedTickBehavior::Delay), [30, 40].map(at));
        assert_eq!(runs([10, 20, 30, 40], MissedTickBehavior::Skip), [40].map(at));
    }

    #[test]
    fn a_time_that_comes_again_runs_once() {
        assert_eq!(runs([40, 50, 40, 50, 60], MissedTickBehavior::Burst), [40, 50, 60].map(at));
        assert_eq!(runs(iter::repeat(40), MissedTickBehavior::Burst), [at(40)]);
    }

    #[test]
    fn an_endless_list_with_no_usable_time_ends() {
        assert_eq!(Times::new(iter::repeat(None)).next(MissedTickBehavior::Skip, at(0)), None);
    }
}
