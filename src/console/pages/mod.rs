//! The pages. `maud` escapes every value, so names and errors stay text.
//!
//! The script fetches a page again, and patches the elements that have `data-live` and an id.

pub(super) mod backlogs;
pub(super) mod charts;
pub(super) mod edit;
mod figures;
mod form;
pub(super) mod history;
mod layout;
pub(super) mod login;
mod parts;
pub(super) mod pool;
mod pool_tables;
pub(super) mod pools;
pub(super) mod services;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::Shared;
use super::access::Visitor;
use super::access::guard::Fields;
use super::watch::{PoolView, ServiceView, View};
use crate::config::Role;
use crate::config::edit::Target;

/// A request from somebody who is logged in, with the view that it is answered from.
pub(super) struct Visit {
    console: Arc<Shared>,
    visitor: Visitor,
    fields: Fields,
    view: Arc<View>,
}

impl FromRequestParts<Arc<Shared>> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(head: &mut Parts, console: &Arc<Shared>) -> Result<Self, StatusCode> {
        let (visitor, fields) =
            head.extensions.remove().zip(head.extensions.remove()).ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { console: console.clone(), visitor, fields, view: console.views.latest() })
    }
}

impl Visit {
    fn may_edit(&self) -> bool {
        self.visitor.role == Role::Editor
    }

    /// The pool that the request names, as `pool_link` does.
    fn pool(&self) -> Result<(&ServiceView, &PoolView), Problem> {
        let target = self.fields.find("pool").map_or(Target::Web, |name| Target::Pool(name.to_owned()));
        self.view.pool(self.fields.get("service"), &target).ok_or(NO_SUCH_POOL)
    }
}

const NO_SUCH_POOL: Problem =
    Problem(StatusCode::NOT_FOUND, "No instance has this pool. It may have been removed, or its service may be down.");

/// A page that only says what is wrong.
pub(super) struct Problem(pub(super) StatusCode, pub(super) &'static str);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.0.canonical_reason().unwrap_or_default();
        let body = html! { p role="alert" { (self.1) } a.button href="./" { "Back to the console" } };
        (self.0, layout::bare(title, body)).into_response()
    }
}

/// A relative address.
pub(super) fn link(page: &str, query: &[(&str, &str)]) -> String {
    match serde_urlencoded::to_string(query) {
        Ok(query) if !query.is_empty() => format!("{page}?{query}"),
        _ => page.to_owned(),
    }
}

/// The address of a page about one pool. Leaving out the `pool` parameter means the service's web limit.
fn pool_link(page: &str, service: &str, target: &Target, more: &[(&str, &str)]) -> String {
    let pool = if let Target::Pool(name) = target { Some(("pool", name.as_str())) } else { None };
    link(page, &[&[("service", service)], pool.as_slice(), more].concat())
}

fn name_of(target: &Target) -> &str {
    match target {
        Target::Pool(name) if name.trim().is_empty() => "(no name)",
        Target::Pool(name) => name,
        Target::Web => "Web requests",
    }
}
