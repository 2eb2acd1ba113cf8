//! A service behind a request limit.

use std::sync::Arc;
use std::task::{Context, Poll};

use axum::http::{Request, Response};
use tower_service::Service;

use super::limiter::Arrival;
use super::{Permit, RequestLimit, ResponseFuture};

/// A service behind a [`RequestLimit`].
///
/// Like tower's `LoadShed` it is always ready, because it answers overload itself, and an idle
/// connection must not reserve a place. A request joins the line in `call`. When its turn comes, it
/// waits for its own clone of the inner service to be ready and calls that, so a waiting request
/// holds none of the inner service's capacity.
#[derive(Clone, Debug)]
pub struct Limited<S> {
    pub(super) inner: S,
    pub(super) limit: RequestLimit,
}

impl<S, In, Out> Service<Request<In>> for Limited<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
    Out: Default,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = ResponseFuture<S, In>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (limiter, inner) = (&self.limit.limiter, self.inner.clone());
        // A route that is wrapped twice must not wait behind itself.
        if let Some(slot) = request.extensions().get().and_then(|permit: &Permit| permit.slot_in(limiter)) {
            return ResponseFuture::admitted(slot, inner, request);
        }
        match limiter.arrive() {
            Arrival::Admitted(slot) => ResponseFuture::admitted(Arc::new(slot), inner, request),
            Arrival::Waiting { slot, turn, deadline } => ResponseFuture::waiting(slot, turn, deadline, inner, request),
            Arrival::Rejected { retry_after } => ResponseFuture::rejected(retry_after),
        }
    }
}
