//! What a client is told when its request was not served.

use std::time::Duration;

use axum::body::Body;
use axum::http::{Response, StatusCode, header};
use axum::response::IntoResponse;

use crate::Error;

pub(super) const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);

/// Lets a handler return `Result<_, corepool::Error>`.
///
/// | Error | Status | Logged as |
/// |---|---|---|
/// | `Rejected`, `Discarded`, `ShutDown` | 503, with `Retry-After: 1` | warning |
/// | `TimedOut` | 504 | warning |
/// | any other | 500 | error |
///
/// The body is empty: an error's text is for the log. Middleware that renders error pages finds
/// the `Error` in the response's extensions.
impl IntoResponse for Error {
    fn into_response(self) -> Response<Body> {
        let mut response = match self {
            Self::Rejected(_) | Self::Discarded | Self::ShutDown => unavailable(DEFAULT_RETRY_AFTER),
            Self::TimedOut => StatusCode::GATEWAY_TIMEOUT.into_response(),
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        };
        let (status, error) = (response.status(), &self as &(dyn std::error::Error + 'static));
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!(status = status.as_u16(), error, "request failed");
        } else {
            tracing::warn!(status = status.as_u16(), error, "request not served");
        }
        response.extensions_mut().insert(self);
        response
    }
}

pub(super) fn unavailable<B: Default>(retry_after: Duration) -> Response<B> {
    let whole_seconds = retry_after.as_secs() + u64::from(retry_after.subsec_nanos() > 0);
    let mut response = Response::default();
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response.headers_mut().insert(header::RETRY_AFTER, whole_seconds.into());
    response
}
