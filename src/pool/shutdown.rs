//! Ending a pool.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::state::{Duty, Locked};
use super::{Pool, RunState, Shared};
use crate::clock;
use crate::rt::timer;
use crate::task::{self, Error, JobInfo};

/// Scheduled work that is not in the queue yet, or will be again.
pub(crate) trait Booking: Send + Sync {
    /// Called once, without the lock. It may end itself, or stay and delay termination.
    fn pool_shut_down(self: Arc<Self>);
    /// It must end. Returns itself and when it is due, unless it has made its last run.
    fn pool_stopped(self: Arc<Self>) -> Option<(clock::Nanos, JobInfo)>;
}

/// What [`Pool::shutdown_gracefully`] left undone.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// Whether the pool terminated before the deadline.
    pub terminated: bool,
    /// The jobs that will never start, in queue order.
    pub unstarted: Vec<JobInfo>,
    /// The jobs that were still running. They have been asked to stop.
    pub running: Vec<JobInfo>,
}

impl Pool {
    /// Refuses new jobs, and lets the queued ones run. It does not wait.
    ///
    /// Dropping the last clone of a pool does the same.
    pub fn shutdown(&self) {
        self.shared().shutdown();
    }

    /// Refuses new jobs, drops the queued ones and asks the running ones to stop. It does not wait.
    ///
    /// Returns the jobs that will never start, in queue order, then the scheduled ones by their time.
    /// Their tasks end with [`Error::ShutDown`]. Running jobs see
    /// [`is_cancelled`](crate::is_cancelled) turn true, and their tasks get whatever they return.
    /// A job that a free worker was about to take counts as running.
    pub fn shutdown_now(&self) -> Vec<JobInfo> {
        self.shared().stop().unstarted
    }

    /// Whether the pool has stopped taking jobs.
    pub fn is_shutdown(&self) -> bool {
        self.shared().ctl.load().state() > RunState::Running
    }

    /// Whether the pool is shut down and all its jobs, workers and hooks have ended.
    pub fn is_terminated(&self) -> bool {
        self.shared().ctl.load().state() == RunState::Terminated
    }

    /// Waits until the pool has terminated, for at most `timeout`. Returns whether it has.
    pub async fn await_termination(&self, timeout: Duration) -> bool {
        timer::within(clock::after(timeout), self.shared().terminated.wait()).await;
        self.is_terminated()
    }

    /// Like [`await_termination`](Pool::await_termination), but blocks the thread.
    pub fn await_termination_blocking(&self, timeout: Duration) -> bool {
        task::block_on(clock::after(timeout), self.shared().terminated.wait());
        self.is_terminated()
    }

    /// Shuts down, waits for at most `timeout`, then stops whatever is left and reports it.
    ///
    /// After this, dropping the runtime does not wait for the pool's jobs.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// let report = pool.shutdown_gracefully(std::time::Duration::from_secs(30)).await;
    /// for job in &report.unstarted {
    ///     eprintln!("never ran: {:?} from {}", job.name(), job.location());
    /// }
    /// # assert!(report.terminated); Ok(()) }
    /// ```
    pub async fn shutdown_gracefully(&self, timeout: Duration) -> ShutdownReport {
        self.shutdown();
        self.await_termination(timeout).await;
        self.stop_what_is_left()
    }

    /// Like [`shutdown_gracefully`](Pool::shutdown_gracefully), but blocks the thread.
    pub fn shutdown_gracefully_blocking(&self, timeout: Duration) -> ShutdownReport {
        self.shutdown();
        self.await_termination_blocking(timeout);
        self.stop_what_is_left()
    }

    /// Logs too, because a report is easily ignored and a job from `execute` has nobody else to tell.
    fn stop_what_is_left(&self) -> ShutdownReport {
        let report = self.shared().stop();
        let (unstarted, running) = (report.unstarted.len(), report.running.len());
        if unstarted + running > 0 {
            tracing::warn!(pool = self.name(), unstarted, running, "jobs were left when the shutdown's time ran out");
        }
        report
    }
}

impl Shared {
    pub(super) fn shutdown(&self) {
        let bookings = self.update(|pool| {
            if !self.ctl.transition_to_shutdown() {
                return Vec::new();
            }
            pool.draining = Some(self.arc());
            pool.close_line();
            pool.bookings.values().cloned().collect()
        });
        bookings.into_iter().for_each(Booking::pool_shut_down);
    }

    fn stop(&self) -> ShutdownReport {
        let mut report = ShutdownReport::default();
        let bookings = self.update(|pool| {
            report.terminated = pool.run_state() == RunState::Terminated;
            self.ctl.transition_to_stop();
            pool.close_line();
            let free = pool.free();
            for job in pool.queue.drain_unassigned(free) {
                pool.tally.abandoned += 1;
                report.unstarted.push(JobInfo(job.clone()));
                pool.duties.push(Duty::Fail(job, Box::new(Error::ShutDown)));
            }
            let started = pool.roster.jobs().chain(&pool.inline).chain(pool.queue.assigned());
            report.running.extend(started.cloned().map(JobInfo));
            pool.bookings.values().cloned().collect::<Vec<_>>()
        });
        let mut scheduled: Vec<_> = bookings.into_iter().filter_map(Booking::pool_stopped).collect();
        let listed: HashSet<_> = report.unstarted.iter().chain(&report.running).map(JobInfo::id).collect();
        scheduled.retain(|(_, job)| !listed.contains(&job.id()));
        scheduled.sort_by_key(|(due, _)| *due);
        report.unstarted.extend(scheduled.into_iter().map(|(_, job)| job));
        report
    }

    pub(super) fn terminate(&self) {
        // Neither a courier nor the watch can reach a pool that has gone.
        self.deliver_held();
        self.hooks.terminated();
        self.clear_alarm();
        let _dropped_outside_the_lock = self.update(|pool| {
            self.ctl.transition_to_terminated();
            pool.draining.take()
        });
        let _only_once = self.terminated.set(());
    }

    /// Keeps the pool from terminating until `unbook`. False after shutdown.
    pub(crate) fn book(&self, id: u64, booking: Arc<dyn Booking>) -> bool {
        self.update(|pool| {
            let is_open = pool.run_state() == RunState::Running;
            if is_open {
                pool.bookings.insert(id, booking.clone());
            }
            is_open
        })
    }

    pub(crate) fn unbook(&self, id: u64) {
        let _dropped_outside_the_lock = self.update(|pool| pool.bookings.remove(&id));
    }
}

impl Locked<'_> {
    /// Turns away the `submit` calls that are waiting. Jobs in the line were accepted, and stay.
    fn close_line(&mut self) {
        self.reserved = 0;
        for ticket in self.queue.tickets() {
            self.queue.claim(&ticket);
            self.duties.push(Duty::Fail(ticket, Box::new(Error::ShutDown)));
        }
    }

    /// Anything that could let a shut-down pool end comes through here.
    pub(super) fn wind_down(&mut self) {
        if self.queue.runnable() == 0 {
            self.wake_all();
        }
        let is_empty = self.queue.len() == 0 && self.roster.is_empty() && self.bookings.is_empty();
        if is_empty && self.shared.ctl.transition_to_tidying() {
            self.duties.push(Duty::Terminate);
        }
    }
}
