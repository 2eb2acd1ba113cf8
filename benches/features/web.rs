//! Requests to an axum router with an empty handler, without a socket.

use axum::body::Body;
use axum::extract::Request;
use axum::routing::{Router, get};
use corepool::Pool;
use corepool::web::{LimitSettings, RequestLimit, blocking};
use futures::future::try_join_all;
use tower::ServiceExt;

use crate::{HOUR, Table, median};

const REQUESTS: u64 = 10_000;

pub async fn run() {
    let pool = Pool::builder("bench").max(8).build().expect("valid settings");
    let limit = RequestLimit::new(LimitSettings::default().max_waiting(REQUESTS as usize)).expect("valid settings");
    // It yields, so that the clients' requests are all in flight together.
    let plain = get(tokio::task::yield_now);
    let mut table = Table::new("nanoseconds per request, with clients", [1, 100, REQUESTS]);
    for (name, route) in [
        ("web: async handler", plain.clone()),
        ("web: async handler, RequestLimit", plain.layer(limit)),
        ("web: spawn_blocking", get(async || tokio::task::spawn_blocking(|| ()).await.expect("no panic"))),
        ("web: blocking, with a timeout", get(blocking(&pool, || ()).timeout(HOUR))),
    ] {
        let app = Router::new().route("/", route).with_state(());
        table.row(name, async |clients| median(|| serve(&app, clients)).await * 1e9 / REQUESTS as f64).await;
    }
}

async fn serve(app: &Router, clients: u64) {
    let client = |app: Router| async move {
        for _ in 0..REQUESTS / clients {
            let response = app.clone().oneshot(Request::new(Body::empty())).await;
            assert!(response.is_ok_and(|response| response.status().is_success()));
        }
    };
    try_join_all((0..clients).map(|_| tokio::spawn(client(app.clone())))).await.expect("no panic");
}
