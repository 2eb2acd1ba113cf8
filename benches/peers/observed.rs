//! Switches on everything that watches a pool.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::routing::get;
use corepool::observe::Metrics;
use corepool::observe::alarms::Alarms;
use corepool::{Pool, Registry};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// As often as the alarms check, and far more often than Prometheus usually scrapes.
const SCRAPE_EVERY: Duration = Duration::from_secs(1);

/// The scraper runs in this process. With no pool it fetches an empty page: that is the control,
/// since any listener and timer slow a runtime a little.
pub fn watch(runtime: &Runtime, pool: Option<&Pool>) {
    let page = pool.map_or(get(async || ""), |pool| {
        let registry = Registry::new();
        registry.insert(pool.clone()).expect("a free name");
        std::mem::forget(Alarms::builder(&registry).start().expect("a thread"));
        Metrics::new(&registry).handler()
    });
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
    let url = format!("http://{}/metrics", listener.local_addr().expect("an address"));
    let routes = Router::new().route("/metrics", page);
    runtime.spawn(axum::serve(listener, routes).into_future());
    runtime.spawn(async move {
        let (client, mut ticks) =
            (Client::builder(TokioExecutor::new()).build_http::<Body>(), tokio::time::interval(SCRAPE_EVERY));
        loop {
            ticks.tick().await;
            let response = client.get(url.parse().expect("a URL")).await.expect("an answer");
            assert!(response.status().is_success());
            to_bytes(Body::new(response.into_body()), usize::MAX).await.expect("a body");
        }
    });
}
