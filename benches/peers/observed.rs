//! Switches on everything that watches a pool.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use corepool::observe::Metrics;
use corepool::observe::alarms::Alarms;
use corepool::{Pool, Registry};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// As often as the alarms check, and far more often than Prometheus usually scrapes.
const SCRAPE_EVERY: Duration = Duration::from_secs(1);

/// The scraper runs in this process too, so its own work counts against the pool.
pub fn watch(runtime: &Runtime, pool: &Pool) {
    let registry = Registry::new();
    registry.insert(pool.clone()).expect("a free name");
    Alarms::builder(&registry).start().expect("a thread");
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
    let url = format!("http://{}/metrics", listener.local_addr().expect("an address"));
    let routes = Router::new().route("/metrics", Metrics::new(&registry).handler());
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
