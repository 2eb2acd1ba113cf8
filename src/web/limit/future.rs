//! The future that waits for a request to be admitted, and then calls the inner service.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::{Request, Response};
use pin_project::pin_project;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, sleep_until};
use tower_service::Service;

use super::Permit;
use super::limiter::Slot;
use crate::web::response::unavailable;

/// The response of a [`Limited`](super::Limited) service. Dropping it gives up the request's place.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<S: Service<Request<B>>, B> {
    #[pin]
    step: Step<S::Future>,
    /// The inner service and the request, until the one is called with the other.
    call: Option<(S, Request<B>)>,
}

#[pin_project(project = StepProjection)]
enum Step<F> {
    Waiting {
        slot: Option<Slot>,
        turn: oneshot::Receiver<()>,
        deadline: Option<Instant>,
        /// The timer is made at the first poll, since `Service::call` may be called outside the runtime.
        #[pin]
        timer: Option<Sleep>,
    },
    Admitted {
        slot: Arc<Slot>,
    },
    Called {
        #[pin]
        response: F,
        _slot: Arc<Slot>,
    },
    Refused {
        retry_after: Duration,
    },
    Done,
}

impl<S: Service<Request<B>>, B> ResponseFuture<S, B> {
    pub(super) fn admitted(slot: Arc<Slot>, inner: S, request: Request<B>) -> Self {
        Self { step: Step::Admitted { slot }, call: Some((inner, request)) }
    }

    pub(super) fn waiting(
        slot: Slot,
        turn: oneshot::Receiver<()>,
        deadline: Option<Instant>,
        inner: S,
        request: Request<B>,
    ) -> Self {
        Self { step: Step::Waiting { slot: Some(slot), turn, deadline, timer: None }, call: Some((inner, request)) }
    }

    pub(super) fn rejected(retry_after: Duration) -> Self {
        Self { step: Step::Refused { retry_after }, call: None }
    }
}

impl<S, In, Out> Future for ResponseFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>>,
    Out: Default,
{
    type Output = Result<Response<Out>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let output = loop {
            let next = match this.step.as_mut().project() {
                StepProjection::Waiting { slot, turn, deadline, timer } => {
                    let is_admitted = Pin::new(turn).poll(cx).is_ready();
                    if !is_admitted {
                        ready!(poll_deadline(*deadline, timer, cx));
                    }
                    let mut slot = slot.take().expect("held while waiting");
                    if !is_admitted && slot.time_out() {
                        Step::Refused { retry_after: slot.retry_after() }
                    } else {
                        Step::Admitted { slot: Arc::new(slot) }
                    }
                }
                StepProjection::Admitted { slot } => {
                    let (inner, _) = this.call.as_mut().expect("not called yet");
                    if let Err(error) = ready!(inner.poll_ready(cx)) {
                        break Err(error);
                    }
                    let (mut inner, mut request) = this.call.take().expect("not called yet");
                    request.extensions_mut().get_or_insert_default::<Permit>().add(slot.clone());
                    Step::Called { response: inner.call(request), _slot: slot.clone() }
                }
                StepProjection::Called { response, .. } => break ready!(response.poll(cx)),
                StepProjection::Refused { retry_after } => break Ok(unavailable(*retry_after)),
                StepProjection::Done => panic!("a `ResponseFuture` was polled after it gave its response"),
            };
            this.step.set(next);
        };
        // The slot is freed before the response can be seen, however long this future is kept.
        this.step.set(Step::Done);
        *this.call = None;
        Poll::Ready(output)
    }
}

fn poll_deadline(deadline: Option<Instant>, mut timer: Pin<&mut Option<Sleep>>, cx: &mut Context<'_>) -> Poll<()> {
    if timer.is_none() {
        timer.set(deadline.map(sleep_until));
    }
    timer.as_pin_mut().map_or(Poll::Pending, |timer| timer.poll(cx))
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
