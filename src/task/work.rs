//! The kinds of closure that a cell can hold.

use std::marker::PhantomData;

use tracing::{Span, dispatcher};

use super::Error;

pub(crate) trait Work: Send + 'static {
    /// What the user passed in, and gets back from a refusal.
    type Closure: 'static;
    type Value: Send + 'static;

    fn run(self) -> Result<Self::Value, Error>;
    fn into_closure(self) -> Self::Closure;
}

pub(crate) struct Plain<F>(pub(crate) F);

impl<F: FnOnce() -> T + Send + 'static, T: Send + 'static> Work for Plain<F> {
    type Closure = F;
    type Value = T;

    fn run(self) -> Result<T, Error> {
        Ok((self.0)())
    }

    fn into_closure(self) -> F {
        self.0
    }
}

/// A closure whose own error fails its task.
pub(crate) struct Fallible<F>(pub(crate) F);

impl<F, T, E> Work for Fallible<F>
where
    F: FnOnce() -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Closure = F;
    type Value = T;

    fn run(self) -> Result<T, Error> {
        (self.0)().map_err(Error::failed)
    }

    fn into_closure(self) -> F {
        self.0
    }
}

/// Keeps the span with the closure, so that it closes when the job ends and not with its `Task`.
pub(crate) struct Spanned<W>(pub(crate) W, pub(crate) Span);

impl<W: Work> Work for Spanned<W> {
    type Closure = W::Closure;
    type Value = W::Value;

    fn run(self) -> Result<W::Value, Error> {
        in_span(&self.1, || self.0.run())
    }

    fn into_closure(self) -> W::Closure {
        self.0.into_closure()
    }
}

/// Runs `code` inside `span`, under the subscriber that made the span.
pub(crate) fn in_span<T>(span: &Span, code: impl FnOnce() -> T) -> T {
    let _entered = span.enter();
    // Setting a subscriber slows tracing on every thread, so leave a global one alone.
    let _subscriber = span.with_subscriber(|(id, theirs)| {
        let is_ours = dispatcher::get_default(|ours| ours.current_span().id() == Some(id));
        (!is_ours).then(|| dispatcher::set_default(theirs))
    });
    code()
}

/// Stands in for the closure of a cell whose value comes from elsewhere. It is never run.
pub(crate) struct NoWork<T>(pub(crate) PhantomData<fn() -> T>);

impl<T: Send + 'static> Work for NoWork<T> {
    type Closure = ();
    type Value = T;

    fn run(self) -> Result<T, Error> {
        Err(Error::Cancelled)
    }

    fn into_closure(self) {}
}
