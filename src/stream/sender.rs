//! The job's end of a stream.

use std::fmt;
use std::sync::Arc;

use super::buffer::Buffer;
use crate::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::sync::Parker;
use crate::task::{self, CancelToken, Error, JobRef};

/// A producer that has waited this long for its consumer lets an adaptive pool start another job in its place.
const PATIENCE: Nanos = MILLISECOND;

/// Where the job of [`supply_stream`](crate::Pool::supply_stream) puts its items.
pub struct StreamSender<T> {
    buffer: Arc<Buffer<T>>,
    job: JobRef,
    token: CancelToken,
    parker: Parker,
}

impl<T> StreamSender<T> {
    /// Call it inside the job.
    pub(super) fn new(buffer: Arc<Buffer<T>>) -> Self {
        let job = task::current_job().expect("a job's closure runs inside that job");
        Self { buffer, job, token: task::cancel_token(), parker: Parker::for_this_thread() }
    }

    /// Gives the stream one item, which its consumer can take at once. Blocks while the stream is full.
    ///
    /// # Errors
    ///
    /// Drops the item if the job has been [asked to stop](crate::is_cancelled): with [`Error::TimedOut`] after
    /// its deadline, and with [`Error::Cancelled`] if the stream has been dropped or the pool stopped.
    #[inline]
    pub fn send_blocking(&mut self, mut item: T) -> Result<(), Error> {
        loop {
            self.check()?;
            match self.buffer.push(item) {
                Ok(()) => return Ok(()),
                Err(refused) => item = refused,
            }
            self.wait_for_room();
        }
    }

    #[inline]
    pub(super) fn check(&self) -> Result<(), Error> {
        self.job.stop_reason().map_or(Ok(()), |why| Err(why.into_error()))
    }

    pub(super) fn pool_name(&self) -> &str {
        self.job.origin().pool_name().unwrap_or_default()
    }

    #[cold]
    fn wait_for_room(&self) {
        if self.buffer.spin_for_room() {
            return;
        }
        let _listening = self.token.unpark_on_cancel(&self.parker);
        if self.park_until(clock::now() + PATIENCE) {
            return;
        }
        let pool = self.job.origin().owner();
        pool.iter().for_each(|pool| pool.set_suspended(&self.job, true));
        self.park_until(NEVER);
        pool.iter().for_each(|pool| pool.set_suspended(&self.job, false));
    }

    /// Returns whether there is room, or a reason to stop, before `deadline`.
    fn park_until(&self, deadline: Nanos) -> bool {
        while self.check().is_ok() && self.buffer.must_wait(&self.parker) {
            if clock::now() >= deadline {
                return false;
            }
            self.parker.park_until(deadline);
        }
        true
    }
}

impl<T> fmt::Debug for StreamSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamSender").finish_non_exhaustive()
    }
}
