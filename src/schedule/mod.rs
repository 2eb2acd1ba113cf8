//! Jobs that run later, once or repeatedly.

mod appointment;
mod due;
mod plan;
mod times;

use std::convert::Infallible;
use std::future::Future;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use appointment::{Action, Appointment, Terms};
use due::Due;
pub use plan::{Delay, Repeat};

use crate::clock;
use crate::combinators::{Role, chain, completed};
use crate::pool::{JobBuilder, Pool, submitters};
use crate::rt::Host;
use crate::sync::Mutex;
use crate::task::{Error, Owner, Task};

impl JobBuilder<'_> {
    /// Books the first run, and starts the stage that sees the schedule through.
    fn book<T, U, F>(
        self,
        due: Due,
        outlives_shutdown: bool,
        repeats: bool,
        action: Action<T>,
        body: impl FnOnce(Appointment<T>) -> F,
    ) -> Task<U>
    where
        T: Send + 'static,
        U: Send + 'static,
        F: Future<Output = Result<U, Error>> + Send + 'static,
    {
        let (pool, spec) = (self.pool.shared().arc(), self.spec.clone());
        let terms = Terms { pool, spec, action, outlives_shutdown, repeats };
        // The stage outlives the caller's runtime, and must not hold up its drop.
        let origin = Role::Relay.pool().shared().origin_on(Host::fallback().ok());
        let task = chain::start(Role::Relay, origin, self.spec.options, self.spec.site, |chain| {
            body(Appointment::new(terms, &chain, due))
        });
        task.job().into_iter().for_each(|cell| cell.limit(self.spec.deadline));
        task
    }
}

submitters! {
    /// Runs `f` after `delay`, which is a `Duration` or a [`Delay`].
    ///
    /// Once due, the job joins the queue even if that is full. It runs inside the caller's runtime if
    /// that still exists, and otherwise inside a working one. Delays are in real time, whatever a
    /// test clock does. `shutdown` lets it run; after `shutdown`, the task is [`Error::ShutDown`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// assert_eq!(pool.schedule(Duration::from_millis(5), || "later").join()?, "later");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn schedule<D, F, T>(job, delay: D, f: F) -> Task<T>
    where [D: Into<Delay>, F: FnOnce() -> T + Send + 'static, T: Send + 'static] {
        let f = Mutex::new(Some(f));
        let action = Arc::new(move || {
            let f = f.lock().take().expect("a one-off job is queued once");
            Ok(f())
        });
        let Delay { delay, outlives_shutdown } = delay.into();
        job.book(Due::Steady(clock::after(delay)), outlives_shutdown, false, action, async |appointment| appointment.next_run().await?)
    }

    /// Runs `f` after `initial_delay`, and then every `period`. See
    /// [`schedule_repeating`](Pool::schedule_repeating).
    fn schedule_at_fixed_rate<F>(job, initial_delay: Duration, period: Duration, f: F) -> Task<Infallible>
    where [F: FnMut() + Send + 'static] {
        job.schedule_repeating(Repeat::at_fixed_rate(period).starting_after(initial_delay), infallible(f))
    }

    /// Runs `f` after `initial_delay`, and then `delay` after each run has ended. See
    /// [`schedule_repeating`](Pool::schedule_repeating).
    fn schedule_with_fixed_delay<F>(job, initial_delay: Duration, delay: Duration, f: F) -> Task<Infallible>
    where [F: FnMut() + Send + 'static] {
        job.schedule_repeating(Repeat::with_fixed_delay(delay).starting_after(initial_delay), infallible(f))
    }

    /// Runs `f` again and again. Runs never overlap, and each is like one of [`schedule`](Pool::schedule).
    ///
    /// The task only ever ends with an error: that of the run that ended the schedule, or
    /// [`Error::ShutDown`]. Cancel it to stop the schedule; dropping it does not. A period of zero,
    /// or the end of a list of times, gives a [`SettingsError`](crate::SettingsError).
    ///
    /// ```
    /// use std::{ops::ControlFlow, time::Duration};
    /// use corepool::Repeat;
    ///
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// let plan = Repeat::with_fixed_delay(Duration::from_secs(60)).on_error(|error| {
    ///     eprintln!("will try again: {error}");
    ///     ControlFlow::Continue(())
    /// });
    /// let heartbeat = pool.schedule_repeating(plan, || std::fs::metadata("Cargo.toml").map(drop));
    /// heartbeat.cancel();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn schedule_repeating<F, E>(job, plan: Repeat, f: F) -> Task<Infallible>
    where [F: FnMut() -> Result<(), E> + Send + 'static, E: Into<Box<dyn std::error::Error + Send + Sync>>] {
        let mut plan = plan;
        let mut due = match plan.first_due() {
            Ok(due) => due,
            Err(error) => return completed(Err(error)),
        };
        let (pool, site, f) = (job.pool.shared().arc(), job.spec.site, Mutex::new(f));
        let action = Arc::new(move || f.lock()().map_err(Error::failed));
        job.book(due, plan.outlives_shutdown, true, action, async move |appointment| loop {
            match appointment.next_run().await? {
                Ok(()) => {}
                Err(Error::ShutDown) if pool.is_stopping() => return Err(Error::ShutDown),
                Err(error) => match plan.ask_hook(&error) {
                    Some(ControlFlow::Continue(())) => {}
                    // A run that an overloaded pool dropped says nothing about the next.
                    None if plan.outlives_failures() || !appointment.has_started() => {
                        tracing::error!(pool = pool.name(), %site, %error, "a run of a repeating job failed");
                    }
                    _ => {
                        tracing::error!(pool = pool.name(), %site, %error, "a repeating job failed and will not run again");
                        return Err(error);
                    }
                },
            }
            due = plan.next_due(due, clock::now())?;
            appointment.set(due);
        })
    }
}

fn infallible(mut f: impl FnMut()) -> impl FnMut() -> Result<(), Infallible> {
    move || {
        f();
        Ok(())
    }
}
