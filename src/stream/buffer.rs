//! The items on their way from one producer to one consumer.
//!
//! The consumer takes all that there are at once. So an item never waits for others to join it, and a
//! fast producer pays for a wake-up once in a batch at most.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use crate::clock::{MICROSECOND, Nanos};
use crate::sync::{AtomicBool, Mutex, Ordering, Padded, Parker, spin_until};

/// How long either side waits awake for the other. A sleep and a wake-up take about as long.
const SPIN: Nanos = 20 * MICROSECOND;

pub(super) struct Buffer<T> {
    state: Mutex<State<T>>,
    /// The most items in one batch.
    limit: usize,
    /// A hint for a side that spins, which looks again under the lock.
    is_full: Padded<AtomicBool>,
}

struct State<T> {
    items: VecDeque<T>,
    /// It is set only while there are no items.
    consumer: Option<Waker>,
    /// It is set only while there is no room.
    producer: Option<Parker>,
}

impl<T> Buffer<T> {
    /// The items here and those left in the consumer's batch are together never more than `capacity`.
    pub(super) fn new(capacity: usize) -> Self {
        let state = Mutex::new(State { items: VecDeque::new(), consumer: None, producer: None });
        Self { state, limit: capacity.div_ceil(2), is_full: Padded(AtomicBool::new(false)) }
    }

    /// Gives the item back if there is no room.
    #[inline]
    pub(super) fn push(&self, item: T) -> Result<(), T> {
        let mut state = self.state.lock();
        if state.items.len() == self.limit {
            return Err(item);
        }
        state.items.push_back(item);
        if state.items.len() == self.limit {
            self.is_full.store(true, Ordering::Relaxed);
        }
        let consumer = state.consumer.take();
        drop(state);
        consumer.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Returns whether room seems to have come within a moment.
    pub(super) fn spin_for_room(&self) -> bool {
        spin_until(SPIN, || !self.is_full.load(Ordering::Relaxed))
    }

    /// Returns whether there is no room. In that case `producer` is unparked when there is.
    pub(super) fn must_wait(&self, producer: &Parker) -> bool {
        let mut state = self.state.lock();
        let is_full = state.items.len() == self.limit;
        state.producer = is_full.then(|| producer.clone());
        is_full
    }

    /// Moves every item into `batch`, which is empty. If there is none, the next one wakes `consumer`.
    pub(super) fn take(&self, batch: &mut Batch<T>, consumer: &Waker) {
        if batch.was_full && self.limit > 1 {
            // The producer is fast. Taking its next items one by one would have both sides fight for the lock.
            spin_until(SPIN, || self.is_full.load(Ordering::Relaxed));
        }
        // Cloning and dropping a waker are the user's code, so both happen outside the lock.
        let mut waker = Some(consumer.clone());
        let mut state = self.state.lock();
        if state.items.is_empty() {
            mem::swap(&mut state.consumer, &mut waker);
        }
        mem::swap(&mut state.items, &mut batch.items);
        batch.was_full = batch.items.len() == self.limit;
        let producer = state.producer.take();
        if batch.was_full {
            self.is_full.store(false, Ordering::Relaxed);
        }
        drop(state);
        producer.iter().for_each(Parker::unpark);
    }
}

/// The items that the consumer has taken and not yet used.
pub(super) struct Batch<T> {
    pub(super) items: VecDeque<T>,
    was_full: bool,
}

impl<T> Batch<T> {
    pub(super) fn new() -> Self {
        Self { items: VecDeque::new(), was_full: false }
    }
}
