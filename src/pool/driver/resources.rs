//! What a pool does for its resources: it keeps a ceiling over them, and its workers close the unwanted ones.

use std::sync::Arc;

use super::{Shared, worker};
use crate::pool::resources::{self, Instance, Source, Wanted};
use crate::pool::settings::{Settings, SettingsError};
use crate::pool::workers::WorkerId;
use crate::rt::SubmitterRuntime;
use crate::{clock, task};

impl Shared {
    /// From now on, the pool refuses settings that have no ceiling.
    pub(in crate::pool) fn require_ceiling(&self) -> Result<(), SettingsError> {
        let mut needs_ceiling = self.reconfiguring.lock();
        self.settings().validate_ceiling()?;
        *needs_ceiling = true;
        Ok(())
    }

    /// The check that `reconfigure` makes.
    pub(in crate::pool) fn validate(&self, settings: &Settings) -> Result<(), SettingsError> {
        validate(settings, *self.reconfiguring.lock())
    }

    pub(in crate::pool) fn new_source(&self) -> Arc<Source> {
        Source::new(self.resources.clone())
    }

    pub(in crate::pool) fn is_this_thread_a_worker(&self) -> bool {
        worker::id_in(self).is_some()
    }

    pub(in crate::pool) fn is_running_a_job_here(&self) -> bool {
        task::in_job_of(&self.link)
    }

    /// For a worker that has just woken.
    pub(super) fn close_unwanted_resources(&self, id: WorkerId) {
        let unwanted = resources::take_unwanted(clock::now, || {
            let (limit, keep_alive) = self.state.adaptive_limit_and_keep_alive(clock::now())?;
            Some(Wanted { limit, keep_alive })
        });
        if !unwanted.is_empty() {
            self.update(|pool| pool.begin_closing(id));
            close(unwanted);
        }
    }
}

pub(super) fn validate(settings: &Settings, needs_ceiling: bool) -> Result<(), SettingsError> {
    settings.validate()?;
    if needs_ceiling { settings.validate_ceiling() } else { Ok(()) }
}

/// For a worker that is exiting.
pub(super) fn close_all() {
    close(resources::take_all());
}

/// A destructor may need a runtime that works, which a worker lacks between jobs.
fn close(instances: Vec<Instance>) {
    if !instances.is_empty() {
        let runtime = SubmitterRuntime::fallback().ok();
        let _runtime = runtime.as_ref().map(|runtime| runtime.enter());
        drop(instances);
    }
}
