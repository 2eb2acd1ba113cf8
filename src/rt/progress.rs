//! Tells pools that are working off their jobs from pools that are stuck, so that a wait for them always ends.

use std::time::{Duration, Instant};

use super::JobCounts;

/// How long the end of a runtime or of the process waits for pools that make no progress.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(10);
/// Counting jobs takes a pool's locks, so it is done only this often.
const INTERVAL: Duration = Duration::from_millis(50);

/// Counts some jobs, such as those of one pool.
pub(super) type Counter = Box<dyn Fn() -> JobCounts>;

/// Jobs may lead to more jobs, in any pool. Progress is measured afresh for this many such generations.
const GENERATIONS: u32 = 8;

pub(super) struct Progress<F> {
    /// Gives a counter for each pool that has jobs now.
    find_counters: F,
    counters: Vec<(Remaining, Counter)>,
    generations: u32,
    counted_at: Instant,
    advanced_at: Instant,
}

impl<F: Fn() -> Vec<Counter>> Progress<F> {
    pub(super) fn of(find_counters: F) -> Self {
        let now = Instant::now();
        let mut progress =
            Self { find_counters, counters: Vec::new(), generations: 0, counted_at: now, advanced_at: now };
        progress.count();
        progress
    }

    /// For how long none of the counters has been seen to advance.
    pub(super) fn stalled_for(&mut self) -> Duration {
        if self.counted_at.elapsed() >= INTERVAL {
            self.counted_at = Instant::now();
            if self.count() {
                self.advanced_at = self.counted_at;
            }
        }
        self.counted_at - self.advanced_at
    }

    /// Returns whether any counter has advanced.
    fn count(&mut self) -> bool {
        let advanced = self.counters.iter_mut().map(|(remaining, count)| usize::from(remaining.update(count())));
        let has_advanced = advanced.sum::<usize>() > 0;
        if self.generations < GENERATIONS && self.counters.iter().all(|(remaining, _)| remaining.to_goal == 0) {
            self.generations += 1;
            self.counters = (self.find_counters)().into_iter().map(|count| (Remaining::new(count()), count)).collect();
        }
        has_advanced
    }
}

/// Two measures of a pool's work that can only fall. So a steady flow of new jobs is not progress for ever.
struct Remaining {
    /// What the pool's count of ended jobs will be when as many have ended as it had at first.
    goal: u64,
    to_goal: u64,
    fewest_unfinished: u64,
}

impl Remaining {
    fn new(counts: JobCounts) -> Self {
        Self {
            goal: counts.ended + counts.unfinished,
            to_goal: counts.unfinished,
            fewest_unfinished: counts.unfinished,
        }
    }

    /// Returns whether either measure fell.
    fn update(&mut self, counts: JobCounts) -> bool {
        let before = (self.to_goal, self.fewest_unfinished);
        self.to_goal = self.goal.saturating_sub(counts.ended);
        self.fewest_unfinished = self.fewest_unfinished.min(counts.unfinished);
        (self.to_goal, self.fewest_unfinished) != before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the counts of unfinished and of ended jobs over time.
    fn advances(counts: &[(u64, u64)]) -> Vec<bool> {
        let mut counts = counts.iter().map(|&(unfinished, ended)| JobCounts { unfinished, ended });
        let mut remaining = Remaining::new(counts.next().unwrap());
        counts.map(|counts| remaining.update(counts)).collect()
    }

    #[test]
    fn only_a_job_that_ends_is_progress() {
        assert_eq!(advances(&[(2, 7), (2, 7), (3, 7), (2, 8)]), [false, false, true]);
    }

    #[test]
    fn jobs_that_replace_themselves_are_progress_only_once() {
        assert_eq!(advances(&[(2, 0), (2, 1), (2, 2), (2, 3), (2, 4)]), [true, true, false, false]);
    }

    #[test]
    fn jobs_that_a_last_job_leads_to_are_progress_but_not_for_ever() {
        let counts = std::rc::Rc::new(std::cell::Cell::new(JobCounts { unfinished: 1, ended: 0 }));
        let seen = counts.clone();
        let mut progress = Progress::of(move || {
            let seen = seen.clone();
            vec![Box::new(move || seen.get()) as Counter]
        });
        let mut advances = |unfinished, ended| {
            counts.set(JobCounts { unfinished, ended });
            progress.count()
        };
        assert!((1..=100).all(|ended| advances(101 - ended, ended)));
        assert!((101..200).filter(|ended| advances(1, *ended)).count() < GENERATIONS as usize);
    }

    #[test]
    fn follow_up_jobs_are_progress_while_they_drain() {
        assert_eq!(advances(&[(2, 0), (2, 2), (1, 3), (0, 4)]), [true, true, true]);
    }
}
