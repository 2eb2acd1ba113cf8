//! A request's place, shared with the work that it starts.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::gate::{Gate, Place};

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
    places: Vec<Arc<Place>>,
}

impl Permit {
    pub(super) fn add(&mut self, place: Arc<Place>) {
        self.places.push(place);
    }

    pub(super) fn place_at(&self, gate: &Arc<Gate>) -> Option<Arc<Place>> {
        self.places.iter().find(|place| place.is_at(gate)).cloned()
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
        f.debug_struct("Permit").field("limits", &self.places.len()).finish()
    }
}
