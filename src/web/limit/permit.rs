//! A request's slot in a limit, shared with the work that the request starts.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::limiter::{Limiter, Slot};

/// Keeps a request counted as in flight, by every [`RequestLimit`](super::RequestLimit) around it.
///
/// A blocking job goes on running after its client has left or its timeout has expired. Move the
/// permit into the job, and the limit goes on counting it.
///
/// It is an axum extractor, and is also in the request's extensions. On a route with no limit it
/// holds nothing.
///
/// ```
/// use axum::extract::State;
/// use corepool::{Error, Pool, web::Permit};
///
/// async fn report(State(pool): State<Pool>, permit: Permit) -> Result<String, Error> {
///     let job = pool.supply_async(move || {
///         let _permit = permit;
///         "a slow report".to_owned()
///     });
///     job.cancel_on_drop().await
/// }
/// # let _: axum::routing::MethodRouter<Pool> = axum::routing::get(report);
/// ```
#[derive(Clone, Default)]
#[must_use = "a permit holds the request's place only until it is dropped"]
pub struct Permit {
    slots: Vec<Arc<Slot>>,
}

impl Permit {
    pub(super) fn add(&mut self, slot: Arc<Slot>) {
        self.slots.push(slot);
    }

    pub(super) fn slot_in(&self, limiter: &Arc<Limiter>) -> Option<Arc<Slot>> {
        self.slots.iter().find(|slot| slot.is_in(limiter)).cloned()
    }
}

impl<S: Sync> FromRequestParts<S> for Permit {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.get().cloned().unwrap_or_default())
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("limits", &self.slots.len()).finish()
    }
}
