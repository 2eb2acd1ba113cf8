//! State that a forked child does not inherit.
//!
//! A child has a copy of its parent's memory, but only the thread that forked. The parent's state
//! counts on threads that are gone, and its locks may be held for ever. So the child neither uses
//! nor drops that state, and builds its own.

use std::mem;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use once_cell::race::OnceBox;

use crate::sys;

/// It changes only in a new child, which has one thread, so no access needs an ordering.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells a process from those that it was forked from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Generation(u32);

impl Generation {
    pub(crate) fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }

        // A `Once` would hang a child that was forked in the middle of it. Counting a fork twice is harmless.
        static IS_COUNTING: AtomicBool = AtomicBool::new(false);
        if !IS_COUNTING.load(Ordering::Acquire) {
            sys::at_fork(None, None, Some(count_fork));
            IS_COUNTING.store(true, Ordering::Release);
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether the calling process is a fork of this one.
    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }
}

/// A cell that each process fills once for itself.
pub(crate) struct PerProcess<T> {
    generation: Generation,
    value: OnceLock<T>,
    /// The cell of the next descendant that needed one. It is set without a lock.
    child: OnceBox<Self>,
}

impl<T> PerProcess<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { generation: Generation::current(), value: value.into(), child: OnceBox::new() }
    }

    const fn of(generation: Generation) -> Self {
        Self { generation, value: OnceLock::new(), child: OnceBox::new() }
    }

    /// In a forked child, the first call makes the value from that of the nearest ancestor.
    #[inline]
    pub(crate) fn get_or_inherit(&self, inherit: impl FnOnce(&T) -> T) -> &T {
        self.get_or_init(|ancestor| inherit(ancestor.expect("`new` gave the first cell a value")))
    }

    #[inline]
    fn get_or_init(&self, init: impl FnOnce(Option<&T>) -> T) -> &T {
        match self.value.get() {
            Some(value) if !self.generation.is_inherited() => value,
            _ => self.find_or_init(init),
        }
    }

    #[cold]
    fn find_or_init(&self, init: impl FnOnce(Option<&T>) -> T) -> &T {
        // This comes first, since forks must be counted from before any cell is locked.
        let generation = Generation::current();
        let (mut cell, mut ancestor) = (self, None);
        while cell.generation.is_inherited() {
            ancestor = cell.value.get().or(ancestor);
            cell = cell.child.get_or_init(|| Box::new(Self::of(generation)));
        }
        cell.value.get_or_init(|| init(ancestor))
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.generation.is_inherited() {
            mem::forget(self.value.take());
        }
    }
}

/// A `LazyLock` that a forked child builds afresh.
pub(crate) struct Global<T> {
    cell: PerProcess<T>,
    init: fn() -> T,
}

impl<T> Global<T> {
    pub(crate) const fn new(init: fn() -> T) -> Self {
        Self { cell: PerProcess::of(Generation(0)), init }
    }
}

impl<T> Deref for Global<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.cell.get_or_init(|_| (self.init)())
    }
}
