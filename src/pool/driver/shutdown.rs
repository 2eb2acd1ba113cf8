//! Ending a pool.

use std::collections::HashSet;
use std::sync::Arc;

use super::Shared;
use crate::pool::state::Booking;
use crate::task::JobInfo;

impl Shared {
    pub(in crate::pool) fn shutdown(&self) {
        let bookings = self.update(|pool| pool.shut_down().inspect(|_| *self.draining.lock() = Some(self.arc())));
        bookings.into_iter().flatten().for_each(Booking::pool_shut_down);
    }

    /// Returns the jobs that will never start, and those that are running.
    pub(in crate::pool) fn stop(&self) -> (Vec<JobInfo>, Vec<JobInfo>) {
        let (mut unstarted, running, bookings) = self.update(|pool| pool.stop());
        let mut scheduled: Vec<_> = bookings.into_iter().filter_map(Booking::pool_stopped).collect();
        let listed: HashSet<_> = unstarted.iter().chain(&running).map(JobInfo::id).collect();
        scheduled.retain(|(_, job)| !listed.contains(&job.id()));
        scheduled.sort_by_key(|(due, _)| *due);
        unstarted.extend(scheduled.into_iter().map(|(_, job)| job));
        (unstarted, running)
    }

    pub(super) fn terminate(&self) {
        self.hooks.terminated();
        self.timers.clear_deadline();
        self.update(|pool| pool.terminated());
        let _dropped_outside_the_lock = self.draining.lock().take();
        let _only_once = self.terminated.set(());
    }

    pub(in crate::pool) async fn terminated(&self) {
        self.terminated.wait().await;
    }

    /// Keeps the pool from terminating until `unbook`. Returns false after shutdown.
    pub(crate) fn book(&self, id: u64, booking: Arc<dyn Booking>) -> bool {
        self.update(|pool| pool.book(id, &booking))
    }

    pub(crate) fn unbook(&self, id: u64) {
        let _dropped_outside_the_lock = self.update(|pool| pool.unbook(id));
    }
}
