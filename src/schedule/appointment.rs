//! One schedule's hold on the timer and on its pool.
//!
//! The timer thread puts each run in the pool's queue itself, so that runs due together start in
//! order. The schedule's stage then waits for that run, and sets the timer for the next.

use std::future::poll_fn;
use std::mem;
use std::ops::DerefMut;
use std::sync::Arc;
use std::task::{Poll, Wake};

use tracing::Span;

use super::due::Due;
use crate::clock::{self, NEVER, Nanos};
use crate::combinators::chain::Chain;
use crate::pool::{Booking, JobSpec, Shared};
use crate::rt::Host;
use crate::rt::timer::{self, Key};
use crate::sync::Mutex;
use crate::task::{Error, Fallible, JobInfo, Kind, Task, in_span};

pub(super) type Action<T> = Arc<dyn Fn() -> Result<T, Error> + Send + Sync>;

/// What a schedule runs, and on what terms.
pub(super) struct Terms<T> {
    pub(super) pool: Arc<Shared>,
    pub(super) spec: JobSpec,
    pub(super) action: Action<T>,
    pub(super) outlives_shutdown: bool,
    pub(super) repeats: bool,
}

/// Dropping it frees the timer and lets the pool terminate.
pub(super) struct Appointment<T>(Arc<Inner<T>>);

struct Inner<T> {
    pool: Arc<Shared>,
    spec: JobSpec,
    chain: Chain,
    host: Option<Arc<Host>>,
    span: Span,
    outlives_shutdown: bool,
    repeats: bool,
    state: Mutex<State<T>>,
}

struct State<T> {
    phase: Phase<T>,
    due: Due,
    timer_at: Nanos,
    /// Taken when the schedule ends, so that the timer thread never drops the user's closure.
    action: Option<Action<T>>,
    /// Whether the latest run has.
    has_started: bool,
    /// No run after the one that is already due.
    is_ending: bool,
    is_stopped: bool,
}

enum Phase<T> {
    Waiting,
    /// A run has been queued, or the schedule has ended. Its stage has not been told yet.
    Answered(Result<Task<T>, Error>),
    Between,
}

impl<T: Send + 'static> Appointment<T> {
    /// If the pool is shut down, the first `next_run` says so.
    pub(super) fn new(terms: Terms<T>, chain: &Chain, due: Due) -> Self {
        let Terms { pool, mut spec, action, outlives_shutdown, repeats } = terms;
        spec.options.known_as = Some(JobInfo(chain.cell().clone()).id());
        let (phase, action) = (Phase::Between, Some(action));
        let state = Mutex::new(State {
            phase,
            due,
            timer_at: NEVER,
            action,
            has_started: false,
            is_ending: false,
            is_stopped: false,
        });
        let (host, span, chain) = (pool.origin().host.clone(), Span::current(), chain.clone());
        let inner = Arc::new(Inner { pool, spec, chain, host, span, outlives_shutdown, repeats, state });
        if !inner.pool.book(inner.id(), inner.clone()) {
            inner.state.lock().is_ending = true;
        }
        let appointment = Self(inner);
        appointment.set(due);
        appointment
    }

    /// Asks for one run, at `due`.
    pub(super) fn set(&self, due: Due) {
        let mut state = self.0.state.lock();
        (state.due, state.has_started) = (due, false);
        self.0.set_timer(state);
    }

    /// Whether the run that `set` asked for has started.
    pub(super) fn has_started(&self) -> bool {
        self.0.state.lock().has_started
    }

    /// Waits for the run that `set` asked for. The outer error means that there will be none.
    pub(super) async fn next_run(&self) -> Result<Result<T, Error>, Error> {
        let run = poll_fn(|_| {
            let phase = &mut self.0.state.lock().phase;
            match mem::replace(phase, Phase::Between) {
                Phase::Answered(answer) => Poll::Ready(answer),
                other => {
                    *phase = other;
                    Poll::Pending
                }
            }
        });
        Ok(self.0.chain.follow(run.await?).await)
    }
}

impl<T> Inner<T> {
    fn id(&self) -> u64 {
        self.chain.cell().state().id()
    }

    /// The schedule's cell uses its plain id for its own deadline's timer.
    fn timer_id(&self) -> u64 {
        self.id() | 1 << 63
    }

    fn clear_timer(&self, state: &State<T>) {
        timer::clear(Key { at: state.timer_at, owner: self.timer_id() });
    }

    /// Allows no further run, but one that was due by `honoured_until`.
    fn end(&self, honoured_until: Nanos) {
        let mut state = self.state.lock();
        state.is_ending = true;
        if matches!(state.phase, Phase::Waiting) && state.due.instant() > honoured_until {
            self.clear_timer(&state);
            state.phase = Phase::Answered(Err(Error::ShutDown));
            drop(state);
            self.chain.waker().wake();
        }
    }
}

impl<T: Send + 'static> Inner<T> {
    /// Waits for `state.due`, or tells the stage why not.
    fn set_timer(self: &Arc<Self>, mut state: impl DerefMut<Target = State<T>>) {
        if state.is_ending {
            state.phase = Phase::Answered(Err(Error::ShutDown));
        } else if !timer::ensure_thread() {
            state.phase = Phase::Answered(Err(self.pool.no_thread("the OS refused the timer thread")));
        } else {
            (state.phase, state.timer_at) = (Phase::Waiting, state.due.next_look());
            if state.timer_at != NEVER {
                timer::set(Key { at: state.timer_at, owner: self.timer_id() }, self.clone().into());
            }
            return;
        }
        drop(state);
        self.chain.waker().wake();
    }
}

impl<T: Send + 'static> Wake for Inner<T> {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock();
        if !matches!(state.phase, Phase::Waiting) {
            return;
        }
        if state.due.needs_another_look() {
            return self.set_timer(state);
        }
        state.phase = Phase::Between;
        drop(state);
        let host = self.host.clone().filter(|host| host.is_alive()).or_else(|| Host::fallback().ok());
        let inner = self.clone();
        let run = Fallible(move || inner.run());
        let job = self.spec.clone().build(run, Kind::Awaited, self.pool.origin_on(host));
        self.pool.force(&job);
        let run = Task::new(job);
        self.chain.link(&run);
        let mut state = self.state.lock();
        if state.action.is_some() {
            state.phase = Phase::Answered(Ok(run));
            drop(state);
            self.chain.waker().wake();
        } else {
            drop(state);
            self.chain.unlink();
            run.cancel();
        }
    }
}

impl<T> Inner<T> {
    fn run(&self) -> Result<T, Error> {
        let mut state = self.state.lock();
        state.has_started = true;
        // A cancellation can come between queueing this run and linking it to the schedule.
        let action = state.action.clone().filter(|_| !self.chain.cell().state().is_resolved());
        drop(state);
        action.map_or(Err(Error::Cancelled), |action| in_span(&self.span, || action()))
    }
}

impl<T: Send + 'static> Booking for Inner<T> {
    fn pool_shut_down(self: Arc<Self>) {
        if !self.outlives_shutdown {
            self.end(clock::now());
        }
    }

    fn pool_stopped(self: Arc<Self>) -> Option<(Nanos, JobInfo)> {
        let mut state = self.state.lock();
        let was_live = !mem::replace(&mut state.is_stopped, true) && self.chain.cell().state().aborted().is_none();
        let has_run_left = if self.repeats { !state.is_ending } else { !state.has_started };
        let is_listed = was_live && (has_run_left && !matches!(state.phase, Phase::Answered(Err(_))));
        let listing = is_listed.then(|| (state.due.instant(), JobInfo(self.chain.cell().clone())));
        drop(state);
        self.end(0);
        listing
    }
}

impl<T> Drop for Appointment<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        self.0.clear_timer(&state);
        let leftovers = (state.action.take(), mem::replace(&mut state.phase, Phase::Between));
        drop(state);
        crate::unwind::dispose(leftovers);
        self.0.pool.unbook(self.0.id());
    }
}
