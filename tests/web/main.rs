//! The request limit, the blocking handler adapter, and errors as responses.

mod errors;
mod handler;
mod limit;
mod log;
#[path = "../support/mod.rs"]
mod support;

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use corepool::web::{LimitSettings, RequestLimit};
use corepool::{Pool, Queue};
use tower::ServiceExt;

fn limit(in_flight: usize, waiting: usize) -> RequestLimit {
    RequestLimit::new(LimitSettings::default().max_in_flight(in_flight).max_waiting(waiting)).unwrap()
}

fn one_worker(queue: Queue) -> Pool {
    LazyLock::force(&log::LOG);
    Pool::builder("web").max(1).queue(queue).build().unwrap()
}

fn request(path: &str) -> Request {
    Request::get(path).body(Body::empty()).unwrap()
}

async fn fetch(app: &Router, path: &str) -> Response {
    app.clone().oneshot(request(path)).await.unwrap()
}

async fn text(response: Response) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}
