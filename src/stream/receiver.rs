//! The consumer's end of a stream.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use tokio::task::coop;

use super::buffer::{Batch, Buffer};
use crate::task::{Error, Task};

/// The items of one job, from [`supply_stream`](crate::Pool::supply_stream).
///
/// It ends cleanly only if the job returned `Ok` without having been asked to stop. Otherwise the items that
/// were sent are followed by one error. Dropping it cancels the job.
#[must_use = "dropping the stream cancels its job"]
pub struct JobStream<T> {
    /// It comes first, so that the job is cancelled before the items are dropped.
    job: Producer,
    buffer: Arc<Buffer<T>>,
    batch: Batch<T>,
}

enum Producer {
    /// Its value is an error if it gave up because it was asked to.
    Running(Task<Result<(), Error>>),
    /// It has ended, with this error unless that has been given out.
    Ended(Option<Error>),
}

impl<T> JobStream<T> {
    pub(super) fn new(task: Task<Result<(), Error>>, buffer: Arc<Buffer<T>>) -> Self {
        Self { job: Producer::Running(task.cancel_on_drop()), buffer, batch: Batch::new() }
    }

    /// Waits until the job has sent its first item or has ended, and gives the stream back whole.
    ///
    /// Await it before answering an HTTP request, since a status cannot change once the body has begun.
    ///
    /// ```
    /// use axum::body::Body;
    ///
    /// async fn export(pool: &corepool::Pool) -> Result<Body, corepool::Error> {
    ///     let lines = pool.supply_stream(64, |lines| {
    ///         (1..=1000).try_for_each(|id| lines.send_blocking(format!("{id}\n")))?;
    ///         Ok(())
    ///     });
    ///     Ok(Body::from_stream(lines.started().await?))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The job's error, if that comes before any item. A rejection always does.
    pub async fn started(mut self) -> Result<Self, Error> {
        poll_fn(|cx| self.poll_batch(cx)).await;
        if self.batch.items.is_empty()
            && let Some(error) = self.take_error()
        {
            return Err(error);
        }
        Ok(self)
    }

    /// Is ready when the batch has an item, or none will come.
    #[inline]
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.batch.items.is_empty() {
            self.buffer.take(&mut self.batch, cx.waker());
            match &mut self.job {
                // The job may send its last items just before it ends, so the buffer gets another look.
                Producer::Running(task) if self.batch.items.is_empty() => {
                    self.job = Producer::Ended(ready!(Pin::new(task).poll(cx)).flatten().err());
                }
                _ => break,
            }
        }
        Poll::Ready(())
    }

    fn take_error(&mut self) -> Option<Error> {
        match &mut self.job {
            Producer::Running(_) => None,
            Producer::Ended(error) => error.take(),
        }
    }
}

impl<T> Stream for JobStream<T> {
    type Item = Result<T, Error>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let stream = self.get_mut();
        if stream.is_terminated() {
            return Poll::Ready(None);
        }
        let budget = ready!(coop::poll_proceed(cx));
        ready!(stream.poll_batch(cx));
        budget.made_progress();
        let item = stream.batch.items.pop_front();
        Poll::Ready(item.map(Ok).or_else(|| stream.take_error().map(Err)))
    }
}

impl<T> FusedStream for JobStream<T> {
    #[inline]
    fn is_terminated(&self) -> bool {
        matches!(self.job, Producer::Ended(None)) && self.batch.items.is_empty()
    }
}

// The items are never pinned.
impl<T> Unpin for JobStream<T> {}

impl<T> fmt::Debug for JobStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobStream").field("is_terminated", &self.is_terminated()).finish_non_exhaustive()
    }
}
