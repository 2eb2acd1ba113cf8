//! The surroundings under loom, and the models' controls over them.
//!
//! Threads are loom's, time moves only when a timed sleep ends or a model says so, and there is
//! no tokio runtime. Everything else is the shipped code.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Tenant, timer};
use crate::clock;

#[derive(Default)]
struct World {
    threads: Vec<(String, loom::thread::JoinHandle<()>)>,
    refusals: usize,
}

// Loom runs all of a model's threads on one OS thread, so they share this.
std::thread_local!(static WORLD: RefCell<World> = RefCell::default());

/// Runs one execution of a model, then waits for every thread that the crate started in it. A
/// worker that never exits shows up as a deadlock.
pub fn run(model: impl FnOnce()) {
    clock::MODEL_TIME.set(0);
    WORLD.set(World::default());
    model();
    let is_timer = |name: &str| name == "corepool-timer";
    let take = |timer: bool| {
        WORLD.with_borrow_mut(|world| {
            let index = world.threads.iter().position(|(name, _)| is_timer(name) == timer)?;
            Some(world.threads.remove(index).1)
        })
    };
    while let Some(worker) = take(false) {
        worker.join().unwrap();
    }
    timer::stop();
    while let Some(thread) = take(true).or_else(|| take(false)) {
        thread.join().unwrap();
    }
}

/// Makes the next `count` thread starts fail.
pub fn refuse_threads(count: usize) {
    WORLD.with_borrow_mut(|world| world.refusals = count);
}

/// Moves the clock forward.
pub fn advance(time: Duration) {
    clock::advance_to(clock::after(time));
}

/// Makes `pool` believe that its jobs are tiny and frequent, so that it spins, puts off wake-ups
/// and batches results.
pub fn assume_tiny_jobs(pool: &crate::Pool) {
    pool.assume_tiny_jobs();
}

pub(crate) fn spawn_thread(
    name: String,
    _stack_size: Option<usize>,
    body: impl FnOnce() + Send + 'static,
) -> Result<(), String> {
    let refuse = |world: &mut World| world.refusals.checked_sub(1).map(|left| world.refusals = left);
    if WORLD.with_borrow_mut(refuse).is_some() {
        return Err("refused by the model".into());
    }
    let thread = loom::thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap();
    WORLD.with_borrow_mut(|world| world.threads.push((name, thread)));
    Ok(())
}

pub(crate) fn cores() -> usize {
    2
}

pub(crate) type RuntimeId = ();

std::thread_local!(static HOST: Arc<Host> = Arc::new(Host));

crate::sync::per_thread! {
    static IS_ASYNC: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

/// Makes the calling thread count as async code.
pub fn enter_runtime() {
    IS_ASYNC.with(|flag| flag.set(true));
}

pub(crate) fn current_runtime() -> Option<RuntimeId> {
    IS_ASYNC.with(std::cell::Cell::get).then_some(())
}

pub(crate) struct Host;

impl Host {
    pub(crate) fn current() -> Result<Arc<Self>, String> {
        Self::fallback()
    }

    pub(crate) fn fallback() -> Result<Arc<Self>, String> {
        Ok(HOST.with(Arc::clone))
    }

    pub(crate) fn enter(&self) -> &Self {
        self
    }

    pub(crate) fn add_tenant(&self, _pool: Weak<dyn Tenant>) {}

    pub(crate) fn job_submitted(&self) {}

    pub(crate) fn is_alive(&self) -> bool {
        true
    }

    pub(crate) fn hold_clock(&self) -> Option<Box<()>> {
        None
    }
}
