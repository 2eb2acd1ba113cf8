//! One request's way through a limit.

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
use super::gate::Place;
use crate::web::response::unavailable;

/// The response of a [`Limited`](super::Limited) service. Dropping it gives up the request's place.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<S: Service<Request<B>>, B> {
    #[pin]
    step: Step<S::Future>,
    /// Until the inner service is called.
    call: Option<(S, Request<B>)>,
}

#[pin_project(project = StepProjection)]
enum Step<F> {
    Waiting {
        place: Option<Place>,
        turn: oneshot::Receiver<()>,
        deadline: Option<Instant>,
        /// Made when first polled, since `call` may come from outside the runtime.
        #[pin]
        timer: Option<Sleep>,
    },
    Admitted {
        place: Arc<Place>,
    },
    Called {
        #[pin]
        response: F,
        _place: Arc<Place>,
    },
    Refused {
        retry_after: Duration,
    },
    Done,
}

impl<S: Service<Request<B>>, B> ResponseFuture<S, B> {
    pub(super) fn admitted(place: Arc<Place>, inner: S, request: Request<B>) -> Self {
        Self { step: Step::Admitted { place }, call: Some((inner, request)) }
    }

    pub(super) fn waiting(
        place: Place,
        turn: oneshot::Receiver<()>,
        deadline: Option<Instant>,
        inner: S,
        request: Request<B>,
    ) -> Self {
        Self { step: Step::Waiting { place: Some(place), turn, deadline, timer: None }, call: Some((inner, request)) }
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
                StepProjection::Waiting { place, turn, deadline, timer } => {
                    let is_called = Pin::new(turn).poll(cx).is_ready();
                    if !is_called {
                        ready!(poll_deadline(*deadline, timer, cx));
                    }
                    let mut place = place.take().expect("held while waiting");
                    if !is_called && place.time_out() {
                        Step::Refused { retry_after: place.retry_after() }
                    } else {
                        Step::Admitted { place: Arc::new(place) }
                    }
                }
                StepProjection::Admitted { place } => {
                    let (inner, _) = this.call.as_mut().expect("not called yet");
                    if let Err(error) = ready!(inner.poll_ready(cx)) {
                        break Err(error);
                    }
                    let (mut inner, mut request) = this.call.take().expect("not called yet");
                    request.extensions_mut().get_or_insert_default::<Permit>().add(place.clone());
                    Step::Called { response: inner.call(request), _place: place.clone() }
                }
                StepProjection::Called { response, .. } => break ready!(response.poll(cx)),
                StepProjection::Refused { retry_after } => break Ok(unavailable(*retry_after)),
                StepProjection::Done => panic!("a `ResponseFuture` was polled after it gave its response"),
            };
            this.step.set(next);
        };
        // The place is free before the response can be seen, however long this future is kept.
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
