//! A service behind a request limit.

use std::sync::Arc;
use std::task::{Context, Poll};

use axum::http::{Request, Response};
use tower_service::Service;

use super::gate::Arrival;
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
        let (gate, inner) = (&self.limit.gate, self.inner.clone());
        // A route that is wrapped twice must not wait behind itself.
        if let Some(place) = request.extensions().get().and_then(|permit: &Permit| permit.place_at(gate)) {
            return ResponseFuture::admitted(place, inner, request);
        }
        match gate.arrive() {
            Arrival::Admitted(place) => ResponseFuture::admitted(Arc::new(place), inner, request),
            Arrival::Waiting { place, turn, deadline } => {
                ResponseFuture::waiting(place, turn, deadline, inner, request)
            }
            Arrival::Rejected { retry_after } => ResponseFuture::rejected(retry_after),
        }
    }
}
