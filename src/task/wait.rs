//! Blocking the calling thread until a result comes.

use std::collections::HashSet;
use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::{Abort, Error, Help, JobRef, Kind, Poller, Reach, Stage, abort_all, in_job, walk_upstream};
use crate::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::sync::{AtomicBool, Ordering, Parker, per_thread};

/// How soon, and at least how often, a blocked job looks again for something to run inline.
const FIRST_LOOK: Nanos = MILLISECOND / 4;
const SLOWEST_LOOK: Nanos = 64 * MILLISECOND;

/// The flag keeps a wake-up that user code, run inline between polls, could swallow by parking.
struct Sleeper {
    woken: AtomicBool,
    parker: Parker,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.parker.unpark();
    }
}

impl Sleeper {
    /// Lends this thread's sleeper out. A nested wait makes its own.
    fn lend<T>(wait: impl FnOnce(&Self, &Waker) -> T) -> T {
        per_thread! {
            static SPARE: std::cell::Cell<Option<Arc<Sleeper>>> = std::cell::Cell::new(None);
        }
        let sleeper = SPARE
            .try_with(std::cell::Cell::take)
            .ok()
            .flatten()
            .unwrap_or_else(|| Arc::new(Self { woken: AtomicBool::new(false), parker: Parker::for_this_thread() }));
        let output = wait(&sleeper, &Waker::from(sleeper.clone()));
        let _ = SPARE.try_with(|spare| spare.set(Some(sleeper)));
        output
    }

    fn sleep_until(&self, deadline: Nanos) {
        if !self.woken.swap(false, Ordering::Acquire) {
            self.parker.park_until(deadline);
        }
    }
}

/// Gives `None` if `future` is still pending at `deadline`. Works on any thread.
pub(crate) fn block_on<F: Future>(deadline: Nanos, future: F) -> Option<F::Output> {
    // A spent budget would ask a scheduler for a wake-up, and this thread may be that scheduler's.
    let mut future = std::pin::pin!(tokio::task::coop::unconstrained(future));
    Sleeper::lend(|sleeper, waker| {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(output) => return Some(output),
                Poll::Pending if clock::now() >= deadline => return None,
                Poll::Pending => sleeper.sleep_until(deadline),
            }
        }
    })
}

/// Blocks until `stage` ends, and meanwhile runs the jobs under it that their pools offer.
pub(crate) fn join<S: Stage>(mut stage: S) -> S::Output {
    Sleeper::lend(|sleeper, waker| {
        let mut helper = Helper { candidates: Vec::new(), search_at: 0, patience: FIRST_LOOK };
        loop {
            if let Poll::Ready(output) = stage.poll_stage(&mut Poller::new(waker)) {
                return output;
            }
            let has_helped = helper.help(&stage).inspect_err(|_| {
                stage.for_each_job(&mut |job| abort_all(job, Abort::Cancelled));
            })?;
            if !has_helped {
                sleeper.sleep_until(helper.search_at);
            }
        }
    })
}

struct Helper {
    /// Jobs that had not started at the last search, the first to run last.
    candidates: Vec<JobRef>,
    search_at: Nanos,
    patience: Nanos,
}

impl Helper {
    /// Returns whether a job ran.
    fn help(&mut self, stage: &impl Stage) -> Result<bool, Error> {
        if self.candidates.is_empty() && self.search_at != NEVER && clock::now() >= self.search_at {
            self.search(stage);
        }
        while let Some(job) = self.candidates.pop() {
            match job.origin().owner().map_or(Help::NotNeeded, |pool| pool.help(&job)) {
                Help::Given => {
                    // What ran may have been the job ahead of this one.
                    self.candidates.extend(job.state().place().is_some().then_some(job));
                    self.patience = FIRST_LOOK;
                    return Ok(true);
                }
                Help::AskAgain => self.search_again(),
                Help::NotNeeded => {}
                Help::GiveUp(error) => return Err(error),
            }
        }
        Ok(false)
    }

    fn search(&mut self, stage: &impl Stage) {
        self.search_at = NEVER;
        self.patience = SLOWEST_LOOK.min(self.patience * 2);
        let is_job = in_job();
        // Shared results can lead to one stage by many paths.
        let mut stages = HashSet::new();
        stage.for_each_job(&mut |job| {
            walk_upstream(job, Reach::Help, |job| {
                let state = job.state();
                // A thread that is not a worker only ever runs a job that is waiting for room.
                if state.place().is_some_and(|place| is_job || place == super::Place::Waiting) {
                    self.candidates.push(job.clone());
                }
                state.kind() == Kind::Promised && !state.is_resolved() && stages.insert(state.id())
            });
        });
        self.candidates.reverse();
        // A stage may submit more jobs later.
        if is_job && !stages.is_empty() {
            self.search_again();
        }
    }

    fn search_again(&mut self) {
        self.search_at = clock::now() + self.patience;
    }
}
