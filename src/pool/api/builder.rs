//! Making a pool.

use std::fmt::{self, Display};
use std::time::Duration;

use super::Pool;
use crate::policy::TenantLimits;
use crate::pool::driver::Shared;
use crate::pool::settings::{Hooks, Queue, Rejection, Settings, SettingsError, setters};
use crate::rt;
use crate::task::{JobInfo, Outcome};

/// Describes a pool. Start with [`Pool::builder`].
///
/// A hook that panics is logged, and the pool goes on.
#[must_use = "a builder does nothing until `build`"]
pub struct Builder {
    name: String,
    thread_name: Option<String>,
    settings: Settings,
    hooks: Hooks,
}

macro_rules! on_builder {
    ($($(#[$doc:meta])* $name:ident($value:ident: $ty:ty);)*) => {
        impl Builder {
            $($(#[$doc])* pub fn $name(mut self, $value: $ty) -> Self {
                self.settings = self.settings.$name($value);
                self
            })*
        }
    };
}

setters!(on_builder);

impl Builder {
    pub(super) fn new(name: String) -> Self {
        Self { name, thread_name: None, settings: Settings::default(), hooks: Hooks::default() }
    }

    /// See [`Settings::adaptive`].
    pub fn adaptive(mut self) -> Self {
        self.settings = self.settings.adaptive();
        self
    }

    /// See [`Settings::tenant`].
    pub fn tenant(mut self, key: impl Display, limits: TenantLimits) -> Self {
        self.settings = self.settings.tenant(key, limits);
        self
    }

    /// See [`Settings::tenant_defaults`].
    pub fn tenant_defaults(mut self, limits: TenantLimits) -> Self {
        self.settings = self.settings.tenant_defaults(limits);
        self
    }

    /// Replaces all the settings.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Names the threads `prefix-1`, `prefix-2` and so on. The default prefix is the pool's name.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.thread_name = Some(prefix.into());
        self
    }

    /// Runs on each worker thread before its first job.
    ///
    /// It must not wait for a job on this pool: the thread can run none until the hook has returned.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_start = Some(Box::new(hook));
        self
    }

    /// Runs on each worker thread after its last job.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_stop = Some(Box::new(hook));
        self
    }

    /// Runs on the worker just before each job. A job that runs on its caller has no hooks.
    pub fn before_job(mut self, hook: impl Fn(&JobInfo) + Send + Sync + 'static) -> Self {
        self.hooks.before_job = Some(Box::new(hook));
        self
    }

    /// Runs on the worker just after each job, even one that panicked, before its value can be seen.
    pub fn after_job(mut self, hook: impl Fn(&JobInfo, Outcome) + Send + Sync + 'static) -> Self {
        self.hooks.after_job = Some(Box::new(hook));
        self
    }

    /// Runs once, after shutdown and the last worker's stop hook. With no workers, `shutdown` runs it.
    pub fn on_terminated(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_terminated = Some(Box::new(hook));
        self
    }

    /// Makes the pool. It needs no runtime, and starts no worker until it has a job.
    ///
    /// # Errors
    ///
    /// Names the first setting that is out of range or contradicts another.
    pub fn build(self) -> Result<Pool, SettingsError> {
        self.settings.validate()?;
        let (setting, thread_name) = match self.thread_name {
            Some(prefix) => ("thread_name", prefix),
            None => ("name", self.name.clone()),
        };
        if thread_name.contains('\0') {
            return Err(SettingsError::new(setting, "a thread's name cannot contain a NUL character"));
        }
        self.settings.warn_if_max_is_unused(&self.name);
        rt::prepare_process();
        Ok(Pool::new(Shared::new(self.name.into(), thread_name, self.settings, self.hooks.into())))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.name).field("settings", &self.settings).finish_non_exhaustive()
    }
}
