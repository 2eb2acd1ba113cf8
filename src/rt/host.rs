//! The runtime that a job was submitted from, and that it runs inside.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};

use super::Tenant;
use super::guard::Guard;
use crate::sync::{Mutex, global};
use crate::unwind;

pub(crate) use tokio::runtime::Id as RuntimeId;

global! {
    static HOSTS: Mutex<HashMap<RuntimeId, Weak<Host>>> = Mutex::new(HashMap::new());
}

/// Serves the jobs that were submitted outside any runtime. It lives as long as the process.
static FALLBACK: OnceLock<Runtime> = OnceLock::new();

#[inline]
pub(crate) fn current_runtime() -> Option<RuntimeId> {
    Handle::try_current().ok().map(|handle| handle.id())
}

/// One per runtime, shared by all pools.
pub(crate) struct Host {
    pub(super) handle: Handle,
    pub(super) guard: Guard,
}

impl Host {
    /// The calling thread's runtime, or the fallback if it has none that works.
    pub(crate) fn current() -> Result<Arc<Self>, String> {
        let current = Handle::try_current().ok().filter(|handle| !super::thread::is_private(handle));
        current.map_or_else(Self::fallback, |handle| Ok(Self::of(handle)))
    }

    /// Fails if the OS refuses the fallback runtime its thread.
    pub(crate) fn fallback() -> Result<Arc<Self>, String> {
        if FALLBACK.get().is_none() {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(1).thread_name("corepool-async").enable_all();
            let runtime = unwind::catch(|| builder.build())?.map_err(|error| error.to_string())?;
            if let Err(second) = FALLBACK.set(runtime) {
                second.shutdown_background();
            }
        }
        Ok(Self::of(FALLBACK.wait().handle().clone()))
    }

    fn of(handle: Handle) -> Arc<Self> {
        let id = handle.id();
        let mut hosts = HOSTS.lock();
        if let Some(host) = hosts.get(&id).and_then(Weak::upgrade) {
            return host;
        }
        let can_be_dropped = FALLBACK.get().is_none_or(|fallback| fallback.handle().id() != id);
        let host = Arc::new(Self { handle, guard: Guard::new(can_be_dropped) });
        hosts.retain(|_, host| host.strong_count() > 0);
        hosts.insert(id, Arc::downgrade(&host));
        host
    }

    /// Does nothing on an exiting thread whose tokio context has gone, where entering would panic.
    pub(crate) fn enter(&self) -> Option<EnterGuard<'_>> {
        let is_exiting = Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed());
        (!is_exiting).then(|| self.handle.enter())
    }

    /// Call before this runtime's first job enters `pool`.
    pub(crate) fn add_tenant(&self, pool: Weak<dyn Tenant>) {
        self.guard.add_tenant(pool);
    }
}
