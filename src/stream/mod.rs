//! Jobs that give their items to an async stream as they go.
//!
//! The items pass through a `buffer`, from the job's `sender` to the `receiver`. How the stream ends is the
//! result of the job's task and nothing else, so a job that never ran cannot look like one that had no items.

mod buffer;
mod receiver;
mod sender;

use std::cell::Cell;
use std::sync::Arc;

use buffer::Buffer;
pub use receiver::JobStream;
pub use sender::StreamSender;

use crate::pool::{JobBuilder, Pool, submitters};
use crate::sync::per_thread;
use crate::task::{Error, Fallible, Load, RejectReason, Rejected};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

per_thread! {
    /// The address of the buffer whose job this thread is submitting.
    static SUBMITTING: Cell<usize> = Cell::new(0);
}

submitters! {
    /// Starts `f` now, and returns the stream of the items that it sends.
    ///
    /// At most `capacity` items wait for the consumer; then `f` blocks, and keeps its worker. An adaptive pool
    /// starts other jobs meanwhile, up to its `max`. A [`deadline`](JobBuilder::deadline) covers the whole job,
    /// and so frees the worker from a consumer that has stalled.
    ///
    /// A refusal, a panic, a timeout or `f`'s own error is the stream's last item. `f` never runs on the
    /// caller, which could not read the stream meanwhile: under [`CallerRuns`](crate::Rejection::CallerRuns)
    /// it waits for room.
    ///
    /// ```
    /// use std::io::BufRead;
    /// use futures::TryStreamExt;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// let mut lines = pool.supply_stream(64, |lines| {
    ///     for line in std::io::BufReader::new(std::fs::File::open("Cargo.toml")?).lines() {
    ///         lines.send_blocking(line?)?;
    ///     }
    ///     Ok(())
    /// });
    /// assert_eq!(lines.try_next().await?.as_deref(), Some("[package]"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// If `capacity` is zero.
    fn supply_stream<F, T>(job, capacity: usize, f: F) -> JobStream<T>
    where [
        F: FnOnce(&mut StreamSender<T>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Send + 'static,
        T: Send + 'static,
    ] {
        assert!(capacity > 0, "a stream needs a capacity of at least 1");
        let buffer = Arc::new(Buffer::new(capacity));
        let producers = buffer.clone();
        let outer = SUBMITTING.with(|it| it.replace(Arc::as_ptr(&buffer).addr()));
        let task = job.pool.shared().supply_as_async_code(job.spec, Fallible(move || produce(producers, f)));
        SUBMITTING.with(|it| it.set(outer));
        JobStream::new(task, buffer)
    }
}

/// The inner error is for a job that stopped because it was asked to, which does not count as a failure.
fn produce<T>(
    buffer: Arc<Buffer<T>>,
    f: impl FnOnce(&mut StreamSender<T>) -> Result<(), BoxError>,
) -> Result<Result<(), Error>, Error> {
    let is_on_caller = SUBMITTING.with(Cell::get) == Arc::as_ptr(&buffer).addr();
    let mut sender = StreamSender::new(buffer);
    if is_on_caller {
        // A custom rejection handler is running it, and nobody has the stream yet to make room.
        return Err(Error::Rejected(Rejected::new(
            sender.pool_name().into(),
            RejectReason::WouldBlock,
            Load::default(),
        )));
    }
    match (f(&mut sender).map_err(Error::failed), sender.check()) {
        (Err(own), stopped) if stopped.as_ref().err() != Some(&own) => Err(own),
        // A job that returns `Ok` after it was asked to stop may have left items out.
        (_, stopped) => Ok(stopped),
    }
}
