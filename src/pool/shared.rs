//! The pool itself, shared by its handles and workers, and how the layers below reach it.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use tokio::sync::SetOnce;

use super::ctl::Ctl;
use super::hooks::Hooks;
use super::intake::Intake;
use super::state::State;
use super::triage::Triage;
use super::{RunState, Settings, chores};
use crate::clock::{NEVER, Nanos};
use crate::id;
use crate::rt::{self, Host, RuntimeId, Tenant};
use crate::sync::{AtomicBool, AtomicU64, Mutex, Padded, per_thread};
use crate::task::{Abort, Help, JobRef, Origin, Owner};

pub(crate) struct Shared {
    pub(super) state: Padded<Mutex<State>>,
    pub(super) intake: Padded<Mutex<Intake>>,
    /// What spinning workers poll.
    pub(super) bell: Padded<AtomicBool>,
    /// The intake holds jobs, and the queue is ranked. Written under the intake's lock.
    pub(super) has_contenders: Padded<AtomicBool>,
    pub(super) triage: Padded<Triage>,
    pub(super) ctl: Ctl,
    pub(super) hooks: Hooks,
    pub(super) name: Arc<str>,
    pub(super) thread_name: String,
    pub(super) terminated: SetOnce<()>,
    /// Makes `reconfigure` calls take turns, without running their closures under `state`.
    pub(super) reconfiguring: Mutex<()>,
    pub(super) watch: Waker,
    pub(super) watch_id: u64,
    pub(super) alarm: Waker,
    pub(super) alarm_id: u64,
    pub(super) alarm_at: Arc<Padded<AtomicU64>>,
    pub(super) alarm_setter: Mutex<()>,
    me: Weak<Self>,
}

/// Calls a pool from the timer thread, unless the pool has gone.
struct Callback(Weak<Shared>, fn(&Shared));

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        if let Some(pool) = self.0.upgrade() {
            self.1(&pool);
        }
    }
}

/// How many pools a thread can submit to in turn without taking a global lock.
const CACHED_ORIGINS: usize = 32;

per_thread! {
    /// The pools that this thread has submitted to from its current runtime.
    static ORIGINS: RefCell<(Option<RuntimeId>, Vec<Arc<Origin>>)> = RefCell::new((None, Vec::new()));
}

impl Shared {
    pub(super) fn new(name: Arc<str>, thread_name: String, settings: Settings, hooks: Hooks) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            state: Padded(Mutex::new(State::new(settings))),
            intake: Padded(Mutex::new(Intake::default())),
            bell: Padded(AtomicBool::new(false)),
            has_contenders: Padded(AtomicBool::new(false)),
            triage: Padded(Triage::new()),
            ctl: Ctl::new(),
            hooks,
            name,
            thread_name,
            terminated: SetOnce::new(),
            reconfiguring: Mutex::new(()),
            watch: Arc::new(Callback(me.clone(), Self::tick)).into(),
            watch_id: id::next(),
            alarm: Arc::new(Callback(me.clone(), Self::ring)).into(),
            alarm_id: id::next(),
            alarm_at: Arc::new(Padded(AtomicU64::new(NEVER))),
            alarm_setter: Mutex::new(()),
            me: me.clone(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn arc(&self) -> Arc<Self> {
        self.me.upgrade().expect("a pool is only ever reached through its `Arc`")
    }

    /// The origin for jobs that this thread submits now.
    #[inline]
    pub(crate) fn origin(&self) -> Arc<Origin> {
        let runtime = rt::current_runtime();
        let cached = ORIGINS.try_with(|cache| {
            let (cached_runtime, origins) = &*cache.borrow();
            let ours = origins.iter().rfind(|origin| std::ptr::addr_eq(origin.pool.as_ptr(), self));
            ours.filter(|_| *cached_runtime == runtime).cloned()
        });
        cached.ok().flatten().unwrap_or_else(|| self.cache_origin(runtime))
    }

    #[cold]
    fn cache_origin(&self, runtime: Option<RuntimeId>) -> Arc<Origin> {
        let origin = self.origin_on(Host::current().ok());
        // Dropping an origin can drop a runtime's hooks, so not while the cache is borrowed.
        let _evicted = ORIGINS.try_with(|cache| {
            let (cached_runtime, origins) = &mut *cache.borrow_mut();
            let is_stale = *cached_runtime != runtime || origins.len() == CACHED_ORIGINS;
            let evicted = is_stale.then(|| std::mem::take(origins));
            *cached_runtime = runtime;
            origins.extend(origin.host.is_some().then(|| origin.clone()));
            evicted
        });
        origin
    }

    pub(crate) fn origin_on(&self, host: Option<Arc<Host>>) -> Arc<Origin> {
        if let Some(host) = &host {
            host.add_tenant(self.me.clone());
        }
        Arc::new(Origin { pool: self.me.clone(), pool_name: self.name.clone(), alarm: self.alarm_at.clone(), host })
    }
}

impl Owner for Shared {
    fn withdraw(&self, job: &JobRef, why: Abort) -> bool {
        self.update(|pool| pool.withdraw(job, why))
    }

    fn expire(&self, job: JobRef) {
        chores::run_for(&job.clone(), move || job.abort(Abort::TimedOut));
    }

    fn set_alarm(&self, at: Nanos) {
        self.set_alarm(at);
    }

    fn help(&self, job: &JobRef) -> Help {
        self.help(job)
    }

    fn deliver_held(&self) {
        self.deliver_held();
    }

    fn is_stopping(&self) -> bool {
        self.ctl.load().state() >= RunState::Stop
    }
}

impl Tenant for Shared {
    fn has_jobs_of(&self, host: &Host) -> bool {
        !self.is_stopping()
            && self.update(|pool| {
                let started = pool.roster.jobs().chain(&pool.inline).chain(&pool.held.jobs);
                started.chain(pool.queue.jobs()).any(|job| job.origin().runs_on(host))
            })
    }
}
