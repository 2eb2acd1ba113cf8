//! The instances that this thread has open.
//!
//! An instance is moved out of the store while it is in use. So a use that is nested inside another finds
//! none there and opens a spare, and no user's code runs while the store is borrowed.

use std::any::Any;
use std::cell::RefCell;
use std::mem;
use std::sync::Arc;

use super::Source;
use crate::clock::{MILLISECOND, NEVER, Nanos};
use crate::sync::per_thread;
use crate::unwind;

/// How often an idle worker asks whether its instances are still wanted. A shorter dip in the limit closes nothing.
const REVIEW: Nanos = 1_000 * MILLISECOND;

per_thread! {
    static SLOTS: RefCell<Vec<Slot>> = RefCell::new(Vec::new());
}

/// One open value. Dropping it closes the value.
pub(in crate::pool) struct Instance {
    /// `None` only during the drop.
    value: Option<Box<dyn Any>>,
    expires_at: Nanos,
    is_faulty: bool,
    source: Arc<Source>,
}

impl Instance {
    pub(in crate::pool) fn new(value: impl Any, expires_at: Nanos, source: &Arc<Source>) -> Self {
        source.opened();
        Self { value: Some(Box::new(value)), expires_at, is_faulty: false, source: source.clone() }
    }

    /// Lends the value to `code`. The instance counts as faulty if that panics or returns false.
    pub(in crate::pool) fn passes<T: Any>(&mut self, code: impl FnOnce(&mut T) -> bool) -> bool {
        self.is_faulty = true;
        let value = self.value.as_mut().and_then(|value| value.downcast_mut());
        self.is_faulty = !code(value.expect("all of a resource's instances have one type"));
        !self.is_faulty
    }

    pub(in crate::pool) fn has_expired(&self, now: Nanos) -> bool {
        self.expires_at <= now
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        unwind::dispose(self.value.take());
        let mut counts = self.source.counters.lock();
        counts.open -= 1;
        counts.discarded += u64::from(self.is_faulty);
    }
}

/// This thread's instances of one resource. It exists while there is a lease or an idle instance.
struct Slot {
    source: Arc<Source>,
    /// Whether this thread is a worker of the resource's pool. No other keeps an instance between uses.
    is_holder: bool,
    idle: Vec<Instance>,
    leases: usize,
    /// Whether the user has discarded the innermost lease's instance.
    is_discarded: bool,
    last_used: Nanos,
    /// `NEVER` once nothing but news from the pool could make the instance unwanted.
    review_at: Nanos,
}

impl Slot {
    fn expires_at(&self) -> Nanos {
        if self.source.is_dropped() { 0 } else { self.idle.first().map_or(NEVER, |instance| instance.expires_at) }
    }

    /// Uncounts a slot that has been taken out of the store.
    fn into_instances(self) -> Vec<Instance> {
        if self.is_holder {
            self.source.remove_holder();
        }
        self.idle
    }
}

fn with_slots<R>(code: impl FnOnce(&mut Vec<Slot>) -> R) -> R {
    SLOTS.with(|slots| code(&mut slots.borrow_mut()))
}

fn position(slots: &[Slot], source: &Arc<Source>) -> Option<usize> {
    slots.iter().position(|slot| Arc::ptr_eq(&slot.source, source))
}

/// One use of a resource. Dropping it puts its instance back, if it has one.
pub(in crate::pool) struct Lease<'a> {
    pub(in crate::pool) instance: Option<Instance>,
    source: &'a Arc<Source>,
    /// The slot's flag, for the lease that this one is nested in.
    is_outer_discarded: bool,
}

impl<'a> Lease<'a> {
    /// Takes an idle instance, if this thread has one.
    pub(in crate::pool) fn new(source: &'a Arc<Source>, now: Nanos, is_worker: impl FnOnce() -> bool) -> Self {
        with_slots(|slots| {
            let index = position(slots, source).unwrap_or_else(|| {
                let (source, is_holder, idle) = (source.clone(), is_worker(), Vec::new());
                if is_holder {
                    source.add_holder();
                }
                slots.push(Slot {
                    source,
                    is_holder,
                    idle,
                    leases: 0,
                    is_discarded: false,
                    last_used: 0,
                    review_at: 0,
                });
                slots.len() - 1
            });
            let slot = &mut slots[index];
            slot.leases += 1;
            (slot.last_used, slot.review_at) = (now, now + REVIEW);
            Self { instance: slot.idle.pop(), source, is_outer_discarded: mem::take(&mut slot.is_discarded) }
        })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let _closed_outside_the_borrow = with_slots(|slots| {
            let index = position(slots, self.source).expect("a slot outlives its leases");
            let slot = &mut slots[index];
            slot.leases -= 1;
            // The spares were for uses nested in this one.
            let has_spares = slot.leases == 0 && !slot.idle.is_empty();
            let spares = if has_spares { slot.idle.split_off(0) } else { Vec::new() };
            let is_discarded = mem::replace(&mut slot.is_discarded, self.is_outer_discarded);
            if let Some(instance) = &mut self.instance {
                instance.is_faulty |= is_discarded;
            }
            slot.idle.extend(self.instance.take_if(|instance| !instance.is_faulty));
            let has_ended = slot.leases == 0 && (slot.idle.is_empty() || !slot.is_holder);
            (spares, has_ended.then(|| slots.swap_remove(index).into_instances()))
        });
    }
}

/// Has the innermost lease close its instance when it ends. With no lease, closes the idle one now.
pub(in crate::pool) fn discard(source: &Arc<Source>) {
    let idle = with_slots(|slots| {
        let Some(index) = position(slots, source) else { return Vec::new() };
        let slot = &mut slots[index];
        slot.is_discarded = true;
        if slot.leases == 0 { slots.swap_remove(index).into_instances() } else { Vec::new() }
    });
    idle.into_iter().for_each(|mut instance| instance.is_faulty = true);
}

/// How many of an adaptive pool's workers should have an instance of each resource.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Wanted {
    pub(in crate::pool) limit: usize,
    /// After this long without a use, only the last instance stays. So reviews end on an idle pool.
    pub(in crate::pool) keep_alive: Nanos,
}

/// When a worker that is going to sleep must wake and call `take_unwanted`.
pub(in crate::pool) fn review_due() -> Nanos {
    with_slots(|slots| slots.iter().map(|slot| slot.review_at.min(slot.expires_at())).min().unwrap_or(NEVER))
}

/// The instances that a worker which has just woken must close. `wanted` gives `None` on a pool of fixed size.
pub(in crate::pool) fn take_unwanted(now: impl Fn() -> Nanos, wanted: impl Fn() -> Option<Wanted>) -> Vec<Instance> {
    let is_unwanted = |slot: &mut Slot| {
        let now = now();
        if slot.expires_at() <= now {
            slot.source.remove_holder();
            return true;
        }
        if slot.review_at > now {
            // Whatever woke the worker may have been new settings.
            slot.review_at = slot.review_at.min(now + REVIEW);
            return false;
        }
        let most = wanted().map(|wanted| if now - slot.last_used < wanted.keep_alive { wanted.limit } else { 1 });
        let Err(holders) = slot.source.remove_surplus_holder(most.unwrap_or(usize::MAX)) else { return true };
        slot.review_at = if most.is_some() && holders > 1 { now + REVIEW } else { NEVER };
        false
    };
    with_slots(|slots| slots.extract_if(.., is_unwanted).flat_map(|slot| slot.idle).collect())
}

/// For a worker that is exiting.
pub(in crate::pool) fn take_all() -> Vec<Instance> {
    with_slots(|slots| slots.drain(..).flat_map(Slot::into_instances).collect())
}
