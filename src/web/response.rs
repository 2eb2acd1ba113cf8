//! What a client is told when its request was not served.

use std::mem;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{Response, StatusCode, header};
use axum::response::IntoResponse;
use parking_lot::Mutex;

use crate::Error;

pub(super) const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(1);

/// Lets a handler return `Result<_, corepool::Error>`.
///
/// | Error | Status | Logged as |
/// |---|---|---|
/// | `Rejected`, `Discarded`, `ShutDown` | 503, with `Retry-After: 1` | warning |
/// | `TimedOut` | 504 | warning |
/// | any other | 500 | error |
///
/// Of the 503s and 504s, one a second is a warning, which counts the others. They are logged for debugging.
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
        } else if let Some(suppressed) = allow_warning() {
            tracing::warn!(status = status.as_u16(), error, suppressed, "request not served");
        } else {
            tracing::debug!(status = status.as_u16(), error, "request not served");
        }
        response.extensions_mut().insert(self);
        response
    }
}

/// Allows one warning in each period, so that an overloaded server does not also log every request.
///
/// When a warning is allowed, it returns how many were suppressed since the last.
fn allow_warning() -> Option<u64> {
    static WARNINGS: Mutex<(Option<Instant>, u64)> = Mutex::new((None, 0));
    let (last, suppressed) = &mut *WARNINGS.lock();
    if last.is_some_and(|last| last.elapsed() < BETWEEN_WARNINGS) {
        *suppressed += 1;
        return None;
    }
    *last = Some(Instant::now());
    Some(mem::take(suppressed))
}

pub(super) fn unavailable<B: Default>(retry_after: Duration) -> Response<B> {
    let whole_seconds = retry_after.as_secs() + u64::from(retry_after.subsec_nanos() > 0);
    let mut response = Response::default();
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response.headers_mut().insert(header::RETRY_AFTER, whole_seconds.into());
    response
}
