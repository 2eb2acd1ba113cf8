//! The typed half of a job: its closure, then its result.

use std::any::{Any, TypeId};
use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

use super::job::{Body, Header};
use super::state::{Kind, State};
use super::{Error, Job, JobRef, Options, Origin, Outcome, Work};
use crate::clock::{self, NEVER, Nanos};
use crate::sync::{AtomicU64, Mutex};
use crate::{id, unwind};

/// The line of user code that submitted a job.
pub(crate) type Site = &'static Location<'static>;

/// Why the jobs behind a stage are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// To cancel them or give them a deadline. That stops at a shared result, which others need.
    Control,
    /// To run them for a blocked `join`.
    Help,
}

/// What only some jobs carry. A plain job has `()`, and pays nothing.
pub(crate) trait Extras: Send + Sync + 'static {
    fn options(&self) -> &Options {
        &Options::NONE
    }

    /// Appends the jobs that this one is waiting for.
    fn upstream(&self, _reach: Reach, _into: &mut Vec<JobRef>) {}

    /// The job was cancelled or timed out.
    fn aborted(&self) {}
}

impl Extras for () {}

impl Extras for Options {
    fn options(&self) -> &Options {
        self
    }
}

pub(crate) struct Cell<W: Work, X> {
    slot: Mutex<Slot<W>>,
    pub(crate) extras: X,
}

struct Slot<W: Work> {
    content: Content<W>,
    waker: Option<Waker>,
}

enum Content<W: Work> {
    Work(W),
    /// Running, or waiting for a promise.
    Empty,
    Value(W::Value),
    /// Boxed, so that the rare case does not size every cell.
    Error(Box<Error>),
    /// The `Task` is gone, and the closure has not run yet.
    UnwantedWork(W),
    /// The `Task` is gone or has taken its result.
    Closed,
}

impl<W: Work, X: Extras> Job<Cell<W, X>> {
    #[inline]
    pub(crate) fn new(work: W, extras: X, kind: Kind, origin: Arc<Origin>, site: Site) -> Arc<Self> {
        let content = match kind {
            Kind::Awaited => Content::Work(work),
            Kind::Detached => Content::UnwantedWork(work),
            Kind::Ticket | Kind::Promised => Content::Empty,
        };
        let header = Header {
            state: State::new(id::next(), kind),
            deadline: AtomicU64::new(NEVER),
            submitted: clock::stamp(),
            origin,
            site,
            tag: 0.into(),
        };
        Arc::new(Self { header, body: Cell { slot: Mutex::new(Slot { content, waker: None }), extras } })
    }
}

impl<W: Work, X> Cell<W, X> {
    fn take_work(&self) -> Option<W> {
        let content = &mut self.slot.lock().content;
        match mem::replace(content, Content::Closed) {
            Content::Work(work) => {
                *content = Content::Empty;
                Some(work)
            }
            Content::UnwantedWork(work) => Some(work),
            other => {
                *content = other;
                None
            }
        }
    }

    /// The `Task` goes. Returns the result, if it has come.
    #[inline]
    fn leave(&self) -> Content<W> {
        let mut slot = self.slot.lock();
        let _waker = slot.waker.take();
        let content = match mem::replace(&mut slot.content, Content::Closed) {
            Content::Work(work) | Content::UnwantedWork(work) => {
                slot.content = Content::UnwantedWork(work);
                Content::Closed
            }
            other => other,
        };
        drop(slot);
        content
    }

    fn store(&self, header: &Header, result: Result<W::Value, Error>) {
        let content = result.map_or_else(|error| Content::Error(Box::new(error)), Content::Value);
        let mut slot = self.slot.lock();
        if matches!(slot.content, Content::Empty) && header.state.load().aborted().is_none() {
            slot.content = content;
        } else {
            drop(slot);
            content.drop_unseen(header);
        }
    }
}

impl<W: Work> Content<W> {
    fn drop_unseen(self, header: &Header) {
        if let Self::Error(error) = &self
            && matches!(**error, Error::Panicked(_) | Error::Failed(_))
        {
            header.log_unseen(error);
        }
        unwind::dispose(self);
    }
}

impl<W: Work, X: Extras> Body for Cell<W, X> {
    fn extras(&self) -> &dyn Extras {
        &self.extras
    }

    fn run(&self, header: &Header) -> (Outcome, Nanos) {
        let work = self.take_work().expect("only the claimer takes a job's closure");
        let (outcome, result) = match unwind::catch(|| work.run()) {
            Ok(Ok(value)) => (Outcome::Returned, Ok(value)),
            Ok(Err(error)) => (Outcome::Failed, Err(error)),
            Err(panic) => (Outcome::Panicked, Err(Error::Panicked(panic))),
        };
        let ended = clock::stamp();
        self.store(header, result);
        (outcome, ended)
    }

    fn work_type(&self) -> TypeId {
        TypeId::of::<W::Closure>()
    }

    fn drop_work(&self) {
        unwind::dispose(self.take_work());
    }

    fn take_closure(&self, into: &mut dyn Any) {
        *into.downcast_mut().expect("the closure's own type") = self.take_work().map(W::into_closure);
    }

    fn store_error(&self, header: &Header, error: Error) {
        self.store(header, Err(error));
    }

    fn swap_work_for_error(&self, header: &Header, error: Error) -> Option<Box<dyn Send>> {
        let work = self.take_work().map(|work| Box::new(work) as _);
        self.store(header, Err(error));
        work
    }

    fn store_value(&self, header: &Header, value: &mut dyn Any) {
        let value = value.downcast_mut().and_then(Option::take).expect("the cell's own type");
        self.store(header, Ok(value));
    }

    fn set_waker(&self, waker: &Waker) {
        let mut slot = self.slot.lock();
        if !slot.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            let _old = slot.waker.replace(waker.clone());
            drop(slot);
        }
    }

    fn take_waker(&self) -> Option<Waker> {
        self.slot.lock().waker.take()
    }

    fn take_result(&self, into: &mut dyn Any) {
        let Some(into) = into.downcast_mut() else { return };
        *into = match self.leave() {
            Content::Value(value) => Some(Ok(value)),
            Content::Error(error) => Some(Err(*error)),
            _ => None,
        };
    }

    fn close(&self, header: &Header) {
        self.leave().drop_unseen(header);
    }
}
