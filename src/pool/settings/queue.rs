//! The choice of queue.

use std::time::Duration;

pub(super) const DEFAULT_CAPACITY: usize = 1 << 14;

/// Where jobs wait for a worker, and when the pool grows.
///
/// A plain queue admits in the JDK's order: a new core thread, the queue, an extra thread up to
/// `max`, rejection. So a plain unbounded queue never grows the pool past `core`; see
/// [`eager`](Queue::eager).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Queue {
    capacity: Option<usize>,
    is_eager: bool,
    is_by_priority: bool,
    ageing: Option<Duration>,
}

impl Queue {
    /// No queue: a job goes to a worker, or is rejected.
    pub const fn handoff() -> Self {
        Self::bounded(0)
    }

    /// Holds at most `capacity` jobs. It allocates only for the jobs that it holds.
    pub const fn bounded(capacity: usize) -> Self {
        Self { capacity: Some(capacity), ..Self::unbounded() }
    }

    /// Holds as many jobs as memory allows, and never rejects.
    pub const fn unbounded() -> Self {
        Self { capacity: None, is_eager: false, is_by_priority: false, ageing: None }
    }

    /// Admits in Tomcat's order: an idle worker, a new thread up to `max`, the queue, rejection.
    pub const fn eager(self) -> Self {
        Self { is_eager: true, ..self }
    }

    /// Starts jobs of higher [priority](crate::JobBuilder::priority) first, and ties in arrival order.
    pub const fn by_priority(self) -> Self {
        Self { is_by_priority: true, ..self }
    }

    /// Orders by priority, and counts each `step` that a job has waited as one more level, so that
    /// urgent work cannot hold up the rest for ever.
    pub const fn with_ageing(self, step: Duration) -> Self {
        Self { is_by_priority: true, ageing: Some(step), ..self }
    }

    /// The bound, if there is one.
    pub const fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    /// Whether the pool grows before it queues.
    pub const fn is_eager(&self) -> bool {
        self.is_eager
    }

    /// Whether jobs start in priority order.
    pub const fn is_by_priority(&self) -> bool {
        self.is_by_priority
    }

    /// The wait that is worth one level of priority, if jobs age.
    pub const fn ageing(&self) -> Option<Duration> {
        self.ageing
    }
}

/// Eager, with room for 16,384 jobs.
impl Default for Queue {
    fn default() -> Self {
        Self::bounded(DEFAULT_CAPACITY).eager()
    }
}
