//! What users choose about a pool, and the check that their choices agree. Their hooks and rejection handlers
//! are here too, with the wrappers through which the driver calls them. It may touch no part of a pool.

mod error;
mod hooks;
mod queue;
mod rejection;
mod tenants;

use std::fmt;
use std::time::Duration;

pub use error::SettingsError;
pub(super) use hooks::Hooks;
pub use queue::Queue;
pub use rejection::{Refused, RejectedJob, Rejection, RejectionHandler};

use crate::clock::{self, NEVER, Nanos};
use crate::policy::{Order, Quotas};
use crate::rt;
use queue::DEFAULT_CAPACITY;

const MOST_THREADS: usize = 1 << 16;
const MOST_JOBS: usize = i32::MAX as usize;
/// A hundred years. Three such spans still fit in the clock's 64 bits of nanoseconds.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
const SMALLEST_STACK: usize = 64 << 10;
const LARGEST_STACK: usize = usize::MAX / 4;
/// The same as `spawn_blocking`'s.
const DEFAULT_CEILING: usize = 512;
const DEFAULT_MAX: usize = 64;

/// Everything that [`Pool::reconfigure`](crate::Pool::reconfigure) can change.
///
/// Setters never panic. The values are checked together, when they are applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    core: Option<usize>,
    max: Option<usize>,
    is_adaptive: Option<bool>,
    keep_alive: Duration,
    core_timeout: bool,
    queue: Queue,
    rejection: Rejection,
    max_waiting: usize,
    max_wait: Option<Duration>,
    stack_size: Option<usize>,
    weight_budget: Option<usize>,
    quotas: Quotas,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            core: None,
            max: None,
            is_adaptive: None,
            keep_alive: Duration::from_secs(60),
            core_timeout: false,
            queue: Queue::default(),
            rejection: Rejection::Abort,
            max_waiting: DEFAULT_CAPACITY,
            max_wait: None,
            stack_size: None,
            weight_budget: None,
            quotas: Quotas::default(),
        }
    }
}

/// Gives the list of setters to the macro `define`, so that `Settings` and `Builder` have the same ones.
macro_rules! setters {
    ($define:ident) => {
        $define! {
            /// How many workers stay when idle. They start on demand.
            ///
            /// The default is the number of cores, or `max` if that is less.
            core(workers: usize);
            /// The most workers, from 1 to 65,536. Giving it makes the size fixed, unless you also ask for
            /// [`adaptive`](Self::adaptive).
            ///
            /// The default is 512 on an adaptive pool and 64 on any other, or four per core or `core` if either is more.
            max(workers: usize);
            /// How long a worker beyond `core` stays idle before it exits. The default is 60 seconds.
            keep_alive(idle: Duration);
            /// Whether `keep_alive` applies to core workers too, so that an idle pool has none. Off by default.
            core_timeout(is_on: bool);
            /// The queue. The default is eager, with room for 16,384 jobs.
            queue(queue: Queue);
            /// What happens to a job for which there is no room. The default is [`Rejection::Abort`].
            rejection(policy: Rejection);
            /// The most jobs that [`Rejection::CallerRuns`] keeps waiting for room. The default is 16,384.
            max_waiting(jobs: usize);
            /// The longest that any job may wait to start. After that it ends as timed out, without running.
            ///
            /// It bounds a queue by time instead of by a guessed length. The default is no limit.
            max_wait(budget: impl Into<Option<Duration>>);
            /// The stack size of workers that start from now on, at least 64 KiB. The default is Rust's, 2 MiB.
            stack_size(bytes: impl Into<Option<usize>>);
            /// The most that the [weights](crate::JobBuilder::weight) of running jobs may add up to, in a unit of
            /// your choice. The default is no limit.
            ///
            /// Lowering it refuses the queued jobs that are then above it, and lets running ones finish.
            weight_budget(total: impl Into<Option<usize>>);
        }
    };
}
pub(super) use setters;

macro_rules! on_settings {
    ($($(#[$doc:meta])* $name:ident($value:ident: $ty:ty);)*) => {
        impl Settings {
            $($(#[$doc])* #[must_use] pub fn $name(mut self, $value: $ty) -> Self {
                self.$name = $value.into();
                self
            })*
        }
    };
}

setters!(on_settings);

/// The settings that every job's path reads, as plain numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) core: usize,
    pub(super) max: usize,
    pub(super) capacity: usize,
    pub(super) keep_alive: Nanos,
    pub(super) max_wait: Nanos,
    pub(super) is_eager: bool,
    pub(super) is_adaptive: bool,
    pub(super) core_times_out: bool,
}

impl Settings {
    /// Lets the pool find how many jobs to run at once, up to [`max`](Self::max). It holds a job back only while
    /// running more would finish no more, and under overload serves the newest first.
    ///
    /// A pool with no `max` and an eager queue, as by default, is adaptive without this call.
    #[must_use]
    pub fn adaptive(self) -> Self {
        Self { is_adaptive: Some(true), ..self }
    }

    /// Undoes [`adaptive`](Self::adaptive): the pool runs up to `max` jobs at once, whatever they do.
    #[must_use]
    pub fn fixed(self) -> Self {
        Self { is_adaptive: Some(false), ..self }
    }

    /// See [`adaptive`](Settings::adaptive).
    pub fn is_adaptive(&self) -> bool {
        self.is_adaptive.unwrap_or(self.max.is_none() && self.queue.is_eager())
    }

    /// See [`core`](Settings::core).
    pub fn get_core(&self) -> usize {
        self.core.unwrap_or_else(|| rt::cores().min(self.get_max()))
    }

    /// See [`max`](Settings::max).
    pub fn get_max(&self) -> usize {
        let usual = if self.is_adaptive() { DEFAULT_CEILING } else { DEFAULT_MAX };
        self.max.unwrap_or_else(|| (4 * rt::cores()).max(usual).max(self.core.unwrap_or(0)))
    }

    /// See [`keep_alive`](Settings::keep_alive).
    pub fn get_keep_alive(&self) -> Duration {
        self.keep_alive
    }

    /// See [`core_timeout`](Settings::core_timeout).
    pub fn get_core_timeout(&self) -> bool {
        self.core_timeout
    }

    /// See [`queue`](Settings::queue).
    pub fn get_queue(&self) -> Queue {
        self.queue
    }

    /// See [`rejection`](Settings::rejection).
    pub fn get_rejection(&self) -> &Rejection {
        &self.rejection
    }

    /// See [`max_waiting`](Settings::max_waiting).
    pub fn get_max_waiting(&self) -> usize {
        self.max_waiting
    }

    /// See [`max_wait`](Settings::max_wait).
    pub fn get_max_wait(&self) -> Option<Duration> {
        self.max_wait
    }

    /// See [`stack_size`](Settings::stack_size).
    pub fn get_stack_size(&self) -> Option<usize> {
        self.stack_size
    }

    /// See [`weight_budget`](Settings::weight_budget).
    pub fn get_weight_budget(&self) -> Option<usize> {
        self.weight_budget
    }

    /// Checks the settings as `build` and `reconfigure` do.
    ///
    /// # Errors
    ///
    /// Names the first setting that is out of range or contradicts another.
    pub fn validate(&self) -> Result<(), SettingsError> {
        let (core, max) = (self.get_core(), self.get_max());
        let instant = Duration::from_nanos(1);
        check_range("core", Some(core), 0, MOST_THREADS)?;
        check_range("max", Some(max), 1, MOST_THREADS)?;
        if core > max {
            return Err(SettingsError::new("core", format!("{core} is above `max`, which is {max}")));
        }
        check_range("keep_alive", Some(self.keep_alive), Duration::ZERO, LONGEST)?;
        check_range("queue capacity", self.queue.capacity(), 0, MOST_JOBS)?;
        check_range("queue ageing", self.queue.ageing(), instant, LONGEST)?;
        check_range("max_waiting", Some(self.max_waiting), 0, MOST_JOBS)?;
        check_range("max_wait", self.max_wait, instant, LONGEST)?;
        check_range("stack_size", self.stack_size, SMALLEST_STACK, LARGEST_STACK)?;
        check_range("weight_budget", self.weight_budget, 1, usize::MAX)?;
        self.validate_tenants()?;
        if self.rejection == Rejection::DiscardOldest && self.queue.is_by_priority() {
            let problem = "`DiscardOldest` on a priority queue would drop the most urgent job";
            return Err(SettingsError::new("rejection", problem));
        }
        Ok(())
    }

    /// The further check for a pool that has a resource.
    pub(super) fn validate_ceiling(&self) -> Result<(), SettingsError> {
        if self.is_adaptive() && self.max.is_none() {
            let problem = format!(
                "an adaptive pool with a resource needs a stated ceiling, or it may open {} of them: \
                 use `.max(n).adaptive()`, or `maximum-pool-size` with `adaptive: true`",
                self.get_max()
            );
            return Err(SettingsError::new("max", problem));
        }
        Ok(())
    }

    pub(super) fn limits(&self) -> Limits {
        Limits {
            core: self.get_core(),
            max: self.get_max(),
            capacity: self.queue.capacity().unwrap_or(usize::MAX / 2),
            keep_alive: clock::nanos(self.keep_alive),
            max_wait: self.max_wait.map_or(NEVER, clock::nanos),
            is_eager: self.queue.is_eager() || self.is_adaptive(),
            is_adaptive: self.is_adaptive(),
            core_times_out: self.core_timeout,
        }
    }

    pub(super) fn order(&self) -> Order {
        let ageing = self.queue.ageing().map(clock::nanos);
        if self.queue.is_by_priority() { Order::Priority { ageing } } else { Order::Arrival }
    }

    pub(super) fn warn_if_max_is_unused(&self, pool: &str) {
        let core = self.get_core();
        if let Some(max) = self.max.filter(|max| *max > core.max(1))
            && self.queue.capacity().is_none()
            && !self.limits().is_eager
        {
            tracing::warn!(
                pool,
                core,
                max,
                "`max` is unused: an unbounded queue never fills, so the pool never grows past `core`; \
                 use `Queue::unbounded().eager()` to grow first"
            );
        }
    }
}

fn check_range<T: PartialOrd + fmt::Debug>(
    setting: &'static str,
    value: Option<T>,
    least: T,
    most: T,
) -> Result<(), SettingsError> {
    match value {
        Some(value) if value < least => Err(format!("{value:?} is below the least allowed, {least:?}")),
        Some(value) if value > most => Err(format!("{value:?} is above the most allowed, {most:?}")),
        _ => Ok(()),
    }
    .map_err(|problem| SettingsError::new(setting, problem))
}
