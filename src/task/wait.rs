//! Blocking the calling thread until a future is ready.

use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crate::clock::{self, Nanos};
use crate::sync::{AtomicBool, Ordering, Parker, per_thread};

/// A waker for a blocked thread. The flag keeps a wake-up that comes while the thread runs other code.
pub(super) struct Sleeper {
    woken: AtomicBool,
    parker: Parker,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.parker.unpark();
    }
}

impl Sleeper {
    /// Lends this thread's sleeper out. A nested wait makes its own.
    pub(super) fn lend<T>(wait: impl FnOnce(&Self, &Waker) -> T) -> T {
        per_thread! {
            static SPARE: std::cell::Cell<Option<Arc<Sleeper>>> = std::cell::Cell::new(None);
        }
        let sleeper = SPARE
            .try_with(std::cell::Cell::take)
            .ok()
            .flatten()
            .unwrap_or_else(|| Arc::new(Self { woken: AtomicBool::new(false), parker: Parker::for_this_thread() }));
        let output = wait(&sleeper, &Waker::from(sleeper.clone()));
        let _ = SPARE.try_with(|spare| spare.set(Some(sleeper)));
        output
    }

    pub(super) fn sleep_until(&self, deadline: Nanos) {
        if !self.woken.swap(false, Ordering::Acquire) {
            self.parker.park_until(deadline);
        }
    }
}

/// Gives `None` if `future` is still pending at `deadline`. Works on any thread.
pub(crate) fn block_on<F: Future>(deadline: Nanos, future: F) -> Option<F::Output> {
    // A spent budget would ask a scheduler for a wake-up, and this thread may be that scheduler's.
    let mut future = std::pin::pin!(tokio::task::coop::unconstrained(future));
    Sleeper::lend(|sleeper, waker| {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(output) => return Some(output),
                Poll::Pending if clock::now() >= deadline => return None,
                Poll::Pending => sleeper.sleep_until(deadline),
            }
        }
    })
}
