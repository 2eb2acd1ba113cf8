//! The shutdown of a consumer whose runtime ends first.

use std::time::Duration;
use std::{io, thread};

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Consumer;

/// How long this shutdown waits for the running jobs.
const GRACE: Duration = Duration::from_secs(5);

impl Consumer {
    /// Shuts down on a runtime of its own. Failures are logged, since nobody is left to tell.
    fn shut_down_on_own_runtime(&mut self) -> io::Result<()> {
        self.waiting = JoinSet::new();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            if timeout(GRACE, self.serve()).await.is_ok() {
                return Ok(());
            }
            // The process may exit before the running jobs end, so those that are only in memory are stored to run
            // again.
            let running = self.queue.disown_running();
            self.collect();
            self.unsaved.extend(running.into_iter().map(|payload| (payload, None)));
            self.save().await.and(self.settle().await).map_err(io::Error::other)
        })
    }
}

/// A runtime that ends drops its tasks. That must not lose the jobs in memory, or rerun those that have ended.
impl Drop for Consumer {
    fn drop(&mut self) {
        self.queue.close();
        if self.leased.is_empty() && self.queue.in_memory() == 0 && !self.is_claim_in_doubt {
            return;
        }
        // A new thread is needed, since tokio cannot start a runtime on a thread that is inside another.
        let outcome = thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, || self.shut_down_on_own_runtime())?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the store panicked")))
        });
        if let Err(error) = outcome {
            let backlog = &*self.settings.name;
            tracing::error!(backlog, %error, unstored = self.unsaved.len(), "stopped without the store");
        }
    }
}
