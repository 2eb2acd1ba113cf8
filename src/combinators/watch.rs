//! Polls many inputs, in time that is linear in their number and with few wake-ups.

use std::ops::Range;
use std::task::Poll;

use super::inputs::Slots;
use super::wake_list::WakeList;
use crate::task::{Abort, Interest, JobRef, Poller, Retry, abort_all};

/// A wake-up repolls at most this many inputs.
const CHUNK: usize = if cfg!(corepool_loom) { 2 } else { 32 };

/// What ends a group before all its inputs have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    AtError,
    AtValue,
    AtEither,
    Never,
}

/// Owns a group's inputs, and cancels those that are left when it ends or is dropped.
pub(super) struct Watch<S: Slots> {
    pub(super) slots: S,
    stop: Stop,
    pending: usize,
    /// An input was cut short by an enclosing timeout.
    is_late: bool,
    /// Such an input that has failed.
    late_failure: Option<usize>,
    /// Only for more than one chunk.
    chunks: Option<Box<WakeList>>,
}

impl<S: Slots> Watch<S> {
    #[inline]
    pub(super) fn new(slots: S, stop: Stop) -> Self {
        let pending = slots.len();
        Self {
            slots,
            stop,
            pending,
            is_late: false,
            late_failure: None,
            chunks: (pending > CHUNK).then(|| Box::new(WakeList::new(pending.div_ceil(CHUNK)))),
        }
    }

    /// Gives the index of the input that stopped the group, or `None` if they all ended.
    ///
    /// An input that stopped it in time outranks any that an enclosing timeout has cut short since.
    #[inline]
    pub(super) fn poll(&mut self, poller: &mut Poller<'_>) -> Poll<Option<usize>> {
        let mut stopper = match self.chunks.take() {
            None => self.poll_range(0..self.slots.len(), poller),
            Some(chunks) => {
                let stopper = self.poll_chunks(&chunks, poller);
                self.chunks = Some(chunks);
                stopper
            }
        };
        // A race goes on while any input can still win: overload may have ended the others early.
        if self.is_late && stopper.is_none() && (self.needs_all() || self.pending == 0) {
            poller.limit_reached = true;
            stopper = self.late_failure.filter(|_| self.stop == Stop::AtError);
        }
        if stopper.is_some() {
            self.abort(if poller.limit_reached { Abort::TimedOut } else { Abort::Cancelled });
        } else if self.pending > 0 {
            return Poll::Pending;
        }
        Poll::Ready(stopper)
    }

    fn poll_chunks(&mut self, chunks: &WakeList, outer: &mut Poller<'_>) -> Option<usize> {
        chunks.take_woken(outer.waker).into_iter().find_map(|chunk| {
            // A chunk is repolled only when woken, so it cannot leave its values to a later poll.
            let mut poller =
                Poller { waker: chunks.waker(chunk), interest: Interest::Any, retry: Retry::Denied, ..*outer };
            self.poll_range(chunk * CHUNK..self.slots.len().min((chunk + 1) * CHUNK), &mut poller)
        })
    }

    #[inline]
    fn needs_all(&self) -> bool {
        matches!(self.stop, Stop::AtError | Stop::Never)
    }

    /// If the group needs every value, only the last pending input reports one. The others were
    /// submitted earlier and will probably have finished by then, so one wake-up collects them all.
    #[inline]
    fn poll_range(&mut self, range: Range<usize>, poller: &mut Poller<'_>) -> Option<usize> {
        let interest = poller.interest;
        let needs_all = self.needs_all();
        if !needs_all {
            poller.interest = Interest::Any;
        }
        let mut stopper = None;
        for index in range.rev() {
            let progress = self.slots.get_mut(index).advance(poller);
            let is_late = std::mem::take(&mut poller.limit_reached);
            self.is_late |= is_late;
            match progress {
                Some(Poll::Pending) if needs_all => poller.interest = Interest::Error,
                Some(Poll::Ready(is_ok)) => {
                    self.pending -= 1;
                    let stops_at = [Stop::AtEither, if is_ok { Stop::AtValue } else { Stop::AtError }];
                    if is_late {
                        self.late_failure = self.late_failure.or((!is_ok).then_some(index));
                    } else if stops_at.contains(&self.stop) {
                        // Of several that have ended, the first in input order wins.
                        stopper = Some(index);
                    }
                }
                _ => {}
            }
        }
        poller.interest = interest;
        stopper
    }

    #[inline]
    pub(super) fn for_each_job(&self, visit: &mut dyn FnMut(&JobRef)) {
        if self.pending > 0 {
            (0..self.slots.len()).for_each(|index| self.slots.get(index).for_each_job(visit));
        }
    }

    fn abort(&mut self, why: Abort) {
        self.for_each_job(&mut |job| abort_all(job, why));
        self.pending = 0;
    }
}

impl<S: Slots> Drop for Watch<S> {
    #[inline]
    fn drop(&mut self) {
        self.abort(Abort::Cancelled);
    }
}
