//! Results as a stream, in the order in which they come.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_core::Stream;

use super::wake_list::WakeList;
use crate::task::{Poller, Stage, cancel_all};

/// Gives each input's index and result, in the order in which they end.
///
/// Inputs that had already ended at this call come first, in input order. The stream owns its
/// inputs: when it is dropped, the unfinished ones are cancelled.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use futures::StreamExt;
///
/// # let pool = corepool::Pool::builder("docs").build()?;
/// let mut results = corepool::as_completed((0..4).map(|n| pool.supply_async(move || n * n)));
/// while let Some((index, square)) = results.next().await {
///     assert_eq!(square?, index * index);
/// }
/// # Ok(()) }
/// ```
pub fn as_completed<S: Stage>(inputs: impl IntoIterator<Item = S>) -> AsCompleted<S> {
    let inputs: Vec<_> = inputs.into_iter().map(Some).collect();
    let (left, wakers) = (inputs.len(), WakeList::new(inputs.len()));
    let mut stream = AsCompleted { inputs, wakers, ended: VecDeque::new(), left };
    // From here on the order of endings is recorded, whether or not the stream is polled.
    stream.collect_ended(Waker::noop());
    stream
}

/// The stream that [`as_completed`] returns.
#[must_use = "dropping it cancels its inputs"]
pub struct AsCompleted<S: Stage> {
    inputs: Vec<Option<S>>,
    wakers: WakeList,
    ended: VecDeque<(usize, S::Output)>,
    left: usize,
}

impl<S: Stage> AsCompleted<S> {
    fn collect_ended(&mut self, parent: &Waker) {
        for index in self.wakers.take_woken(parent) {
            if let Some(input) = &mut self.inputs[index]
                && let Poll::Ready(result) = input.poll_stage(&mut Poller::new(self.wakers.waker(index)))
            {
                self.inputs[index] = None;
                self.ended.push_back((index, result));
            }
        }
    }
}

impl<S: Stage> Unpin for AsCompleted<S> {}

impl<S: Stage> Stream for AsCompleted<S> {
    type Item = (usize, S::Output);

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.left == 0 {
            return Poll::Ready(None);
        }
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        if self.ended.is_empty() {
            self.collect_ended(cx.waker());
        }
        let Some(next) = self.ended.pop_front() else { return Poll::Pending };
        self.left -= 1;
        budget.made_progress();
        Poll::Ready(Some(next))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<S: Stage> Drop for AsCompleted<S> {
    fn drop(&mut self) {
        self.inputs.iter().flatten().for_each(|input| input.for_each_job(&mut cancel_all));
    }
}

impl<S: Stage> fmt::Debug for AsCompleted<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsCompleted").field("left", &self.left).finish_non_exhaustive()
    }
}
