//! What the pool tells a runtime's drop, or the process's exit, that is waiting for its jobs.

use super::{Shared, worker};
use crate::pool::lifecycle::RunState;
use crate::rt::{JobCounts, JobSource, RuntimeId, Unfinished};
use crate::task::JobRef;

impl JobSource for Shared {
    fn name(&self) -> &str {
        self.name()
    }

    fn jobs_of(&self, runtime: RuntimeId) -> Unfinished {
        if self.run_state() >= RunState::Stop {
            return Unfinished::None;
        }
        let is_its = |job: &JobRef| job.origin().runtime.as_ref().is_some_and(|own| own.id() == runtime);
        // The jobs that have started come first, and have no place in the queue.
        let is_queued =
            self.update(|pool| pool.jobs().find(|job| is_its(job)).map(|job| job.state().place().is_some()));
        is_queued.map_or(Unfinished::None, |is_queued| if is_queued { Unfinished::Queued } else { Unfinished::Running })
    }

    fn job_counts(&self) -> JobCounts {
        let stats = self.update(|pool| pool.stats());
        let own = u64::from(worker::id_in(self).is_some());
        JobCounts { unfinished: stats.in_flight().saturating_sub(own), ended: stats.ended() }
    }
}
