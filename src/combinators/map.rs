//! A bounded parallel map that keeps its input's order.

use std::collections::VecDeque;
use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project::pin_project;

use crate::pool::{JobBuilder, JobSpec, Pool, submitters};
use crate::task::{Error, JobRef, Plain, Role, Task};

/// The default window has this many items for each job that the pool would run at once.
const PER_WORKER: usize = 4;
/// The default window is never smaller than this, so that tiny items are handed over in batches.
const SMALLEST_DEFAULT: usize = 256;
/// Reading the pool's limit takes its lock, so the default window does it only once in this many items.
const ITEMS_PER_RESIZE: usize = 64;

submitters! {
    /// Applies `f` to each item on the pool, and gives the results as a stream, in input order.
    ///
    /// Only a [window](Map::window) of items is in flight, so memory stays flat however many there
    /// are. It waits for room instead of being rejected. It starts jobs only while it is polled, and
    /// dropping it cancels those in flight. Once it has found the pool full, it tries again when the
    /// oldest item ends, so give the pool a queue if items differ much in length.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use futures::TryStreamExt;
    ///
    /// # let pool = corepool::Pool::builder("docs").build()?;
    /// let squares: Vec<u64> = pool.map(1..=4, |n| n * n).try_collect().await?;
    /// assert_eq!(squares, [1, 4, 9, 16]);
    /// # Ok(()) }
    /// ```
    fn map<I, F, T>(job, items: I, f: F) -> Map<impl Stream<Item = I::Item> + Unpin + use<I, F, T>, F, T>
    where [I: IntoIterator<Item: Send + 'static>, F: Fn(I::Item) -> T + Send + Sync + 'static, T: Send + 'static] {
        job.map_stream(Ready(items.into_iter()), f)
    }

    /// Like [`map`](Pool::map), over a stream.
    fn map_stream<S, F, T>(job, items: S, f: F) -> Map<S, F, T>
    where [S: Stream<Item: Send + 'static>, F: Fn(S::Item) -> T + Send + Sync + 'static, T: Send + 'static] {
        Map { items, window: Window::new(job, f), entering: None }
    }

    /// Like [`map`](Pool::map), but gives an iterator that blocks the thread.
    fn map_blocking<I, F, T>(job, items: I, f: F) -> MapBlocking<I::IntoIter, F, T>
    where [I: IntoIterator<Item: Send + 'static>, F: Fn(I::Item) -> T + Send + Sync + 'static, T: Send + 'static] {
        MapBlocking { items: items.into_iter(), window: Window::new(job, f) }
    }
}

struct Ready<I>(I);

impl<I> Unpin for Ready<I> {}

impl<I: Iterator> Stream for Ready<I> {
    type Item = I::Item;

    fn poll_next(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<I::Item>> {
        Poll::Ready(self.0.next())
    }
}

/// The jobs in flight, oldest first.
struct Window<F, T> {
    pool: Pool,
    spec: JobSpec,
    f: Arc<F>,
    size: usize,
    /// How many more items start before `size` follows the pool's limit again, or `None` if the user chose the
    /// size.
    resize_in: Option<usize>,
    tasks: VecDeque<Task<T>>,
    /// The next item's job, for which the pool had no room. The map joins the pool's line only once
    /// it has nothing in flight: a slot reserved for it would sit unused while its reader is busy.
    unplaced: Option<JobRef>,
    is_exhausted: bool,
}

impl<F, T: Send + 'static> Window<F, T> {
    fn new(job: JobBuilder<'_>, f: F) -> Self {
        let (size, resize_in) = (SMALLEST_DEFAULT, Some(0));
        let (pool, spec) = (job.pool.clone(), job.spec);
        Self {
            pool,
            spec,
            f: Arc::new(f),
            size,
            resize_in,
            tasks: VecDeque::new(),
            unplaced: None,
            is_exhausted: false,
        }
    }

    /// Starts jobs until the window or the pool is full, or `next` has no item ready.
    fn fill<A: Send + 'static>(&mut self, mut next: impl FnMut() -> Poll<Option<A>>)
    where
        F: Fn(A) -> T + Send + Sync + 'static,
    {
        while self.tasks.len() < self.size && !self.is_exhausted {
            let job = match self.unplaced.take() {
                Some(mut job) => {
                    job.restamp();
                    job
                }
                None => {
                    let Poll::Ready(item) = next() else { return };
                    let Some(item) = item else { return self.is_exhausted = true };
                    let f = self.f.clone();
                    self.spec.clone().build(Plain(move || f(item)), Role::Awaited, self.pool.shared().origin())
                }
            };
            match self.pool.shared().enter_in_turn(&job) {
                Ok(false) => return self.unplaced = Some(job),
                entered => self.push(job, entered.map(drop)),
            }
        }
    }

    fn push(&mut self, job: JobRef, entered: Result<(), Error>) {
        if let Err(error) = entered {
            job.fail(error);
        }
        self.tasks.push_back(Task::new(job));
        match &mut self.resize_in {
            Some(0) => {
                self.size = SMALLEST_DEFAULT.max(PER_WORKER * self.pool.limit());
                self.resize_in = Some(ITEMS_PER_RESIZE - 1);
            }
            Some(items) => *items -= 1,
            None => {}
        }
    }

    /// Takes the job that found the pool full, if no job is in flight whose end the map could wait for instead.
    fn take_stuck(&mut self) -> Option<JobRef> {
        self.unplaced.take_if(|_| self.tasks.is_empty())
    }
}

impl<F, T> Drop for Window<F, T> {
    fn drop(&mut self) {
        // Newest first, so that no worker freed here takes a job that is about to be cancelled.
        self.tasks.iter().rev().for_each(|task| _ = task.cancel());
    }
}

type Entering = Pin<Box<dyn Future<Output = (JobRef, Result<(), Error>)> + Send>>;

/// The stream that [`Pool::map`] and [`Pool::map_stream`] return.
#[pin_project]
#[must_use = "a map starts no job until it is polled"]
pub struct Map<S, F, T> {
    #[pin]
    items: S,
    window: Window<F, T>,
    entering: Option<Entering>,
}

impl<S, F, T> Stream for Map<S, F, T>
where
    S: Stream<Item: Send + 'static>,
    F: Fn(S::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    type Item = Result<T, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        loop {
            if let Some(entering) = this.entering {
                let (job, entered) = ready!(entering.as_mut().poll(cx));
                *this.entering = None;
                this.window.push(job, entered);
            }
            this.window.fill(|| this.items.as_mut().poll_next(cx));
            let Some(mut job) = this.window.take_stuck() else { break };
            let pool = this.window.pool.clone();
            *this.entering = Some(Box::pin(async move {
                let deadline = job.deadline();
                let entered = pool.shared().wait_to_enter(&mut job, deadline).await;
                (job, entered)
            }));
        }
        let Some(oldest) = this.window.tasks.front_mut() else {
            return if this.window.is_exhausted { Poll::Ready(None) } else { Poll::Pending };
        };
        let result = ready!(Pin::new(oldest).poll(cx));
        this.window.tasks.pop_front();
        Poll::Ready(Some(result))
    }
}

/// The iterator that [`Pool::map_blocking`] returns.
#[must_use = "a map starts no job until it is iterated"]
pub struct MapBlocking<I, F, T> {
    items: I,
    window: Window<F, T>,
}

impl<I, F, T> Iterator for MapBlocking<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.window.fill(|| Poll::Ready(self.items.next()));
            let Some(mut job) = self.window.take_stuck() else { return self.window.tasks.pop_front().map(Task::join) };
            let deadline = job.deadline();
            let entered = self.window.pool.shared().block_to_enter(&mut job, deadline);
            self.window.push(job, entered);
        }
    }
}

macro_rules! windowed {
    ($($map:ident),*) => {$(
        impl<S, F, T> $map<S, F, T> {
            /// The most items that are started and not yet read, at least one.
            ///
            /// The default is four times the pool's [limit](Pool::limit), and at least 256. It follows that limit while
            /// the map runs.
            pub fn window(mut self, items: usize) -> Self {
                (self.window.size, self.window.resize_in) = (items.max(1), None);
                self
            }
        }

        impl<S, F, T> fmt::Debug for $map<S, F, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let Window { pool, tasks, .. } = &self.window;
                f.debug_struct(stringify!($map)).field("pool", pool).field("in_flight", &tasks.len()).finish()
            }
        }
    )*};
}

windowed!(Map, MapBlocking);

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_default_window_follows_the_pools_limit_while_the_map_runs() {
        let (pool, taken) = (Pool::builder("test").core(1).max(1).build().unwrap(), Cell::new(0));
        let mut map = pool.map_blocking((0..).inspect(|_| taken.set(taken.get() + 1)), |n: u64| n);
        let mut read = 0;
        for (max, window) in [(1, 256), (100, 400), (2, 256)] {
            pool.reconfigure(|settings| settings.max(max)).unwrap();
            read += map.by_ref().take(500).count();
            // The window was full before its oldest result was read.
            assert_eq!(taken.get() - read, window - 1);
        }
    }
}
