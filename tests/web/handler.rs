//! Blocking functions as handlers.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Json, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use corepool::Queue;
use corepool::web::blocking;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tower::ServiceExt;

use crate::log::LOG;
use crate::support::{Gate, HOUR, PATIENCE, eventually, eventually_async, occupy};
use crate::{fetch, limit, one_worker, text};

/// Serves `app` on loopback, and returns a client that has sent it `GET /`.
async fn connect(app: Router) -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
    client
}

#[tokio::test]
async fn it_takes_extractors_and_runs_on_the_pool() {
    fn add(State(base): State<u32>, Path(id): Path<u32>, Json(amount): Json<u32>) -> impl IntoResponse {
        (StatusCode::CREATED, Json(base + id + amount))
    }
    let pool = one_worker(Queue::default());
    let app = Router::new().route("/{id}", post(blocking(&pool, add))).with_state(100);
    let post = async |path| {
        let request = Request::post(path).header(header::CONTENT_TYPE, "application/json");
        app.clone().oneshot(request.body(Body::from("3")).unwrap()).await.unwrap()
    };

    let response = post("/20").await;
    assert_eq!((response.status(), text(response).await.as_str()), (StatusCode::CREATED, "123"));
    assert_eq!(post("/twenty").await.status(), StatusCode::BAD_REQUEST);
    assert_eq!(pool.stats().submitted, 1, "a failed extractor costs no job");
}

#[tokio::test]
async fn its_call_site_is_where_it_was_routed() {
    fn invoice() {}
    let pool = one_worker(Queue::default());
    let (handler, line) = (blocking(&pool, invoice), line!());
    fetch(&Router::new().route("/", get(handler)), "/").await;

    let site = pool.call_sites().remove(0);
    assert_eq!(site.location.map(|location| (location.file(), location.line())), Some((file!(), line)));
    assert!(site.name.unwrap().ends_with("::invoice"));
}

#[tokio::test]
async fn a_full_pool_answers_503_and_an_expired_job_504() {
    let app = |pool| Router::new().route("/", get(blocking(pool, || ()).timeout(Duration::from_millis(10))));
    let (full, slow) = (one_worker(Queue::handoff()), one_worker(Queue::default()));
    let _busy = (occupy(&full, 1), occupy(&slow, 1));

    assert_eq!(fetch(&app(&full), "/").await.status(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(fetch(&app(&slow), "/").await.status(), StatusCode::GATEWAY_TIMEOUT);
    eventually_async("the job is counted as timed out", || slow.stats().timed_out == 1).await;
}

#[tokio::test]
async fn a_panic_answers_500_and_frees_the_place() {
    fn faulty() {
        panic!("the password is swordfish");
    }
    let (pool, limit) = (one_worker(Queue::default()), limit(1, 0));
    let app = Router::new().route("/", get(blocking(&pool, faulty))).layer(limit.clone());

    let response = fetch(&app, "/").await;
    assert_eq!((response.status(), text(response).await.as_str()), (StatusCode::INTERNAL_SERVER_ERROR, ""));
    assert!(LOG.contains("the password is swordfish"));
    assert_eq!(limit.stats().in_flight, 0);
}

#[tokio::test]
async fn a_sequential_client_is_never_refused() {
    let pool = one_worker(Queue::handoff());
    let app = Router::new().route("/", get(blocking(&pool, || ()))).layer(limit(1, 0));
    for _ in 0..2000 {
        assert_eq!(fetch(&app, "/").await.status(), StatusCode::OK);
    }
}

#[tokio::test]
async fn a_disconnect_frees_the_queued_job() {
    for timeout in [None, Some(HOUR)] {
        let (pool, limit) = (one_worker(Queue::bounded(1)), limit(1, 0));
        let busy = occupy(&pool, 1);
        let handler = timeout.into_iter().fold(blocking(&pool, || ()), |handler, limit| handler.timeout(limit));
        let client = connect(Router::new().route("/", get(handler)).layer(limit.clone())).await;
        eventually_async("the job is queued", || pool.stats().queued == 1).await;

        drop(client);
        eventually_async("the job and its place are freed", || {
            pool.stats().queued == 0 && limit.stats().in_flight == 0
        })
        .await;
        drop(busy);
        assert!(pool.shutdown_gracefully(PATIENCE).await.terminated);
        let stats = pool.stats();
        assert_eq!((stats.cancelled, stats.completed), (1, 1), "only the occupying job ran");
    }
}

#[tokio::test]
async fn a_job_that_outlives_its_client_keeps_its_place() {
    let (pool, limit) = (one_worker(Queue::default()), limit(1, 0));
    let after_cancel = Gate::new();
    let linger = after_cancel.waiter();
    let handler = move || {
        eventually("the job is cancelled", corepool::is_cancelled);
        linger();
    };
    let app = Router::new().route("/", get(blocking(&pool, handler))).layer(limit.clone());
    let client = connect(app.clone()).await;
    eventually_async("the job starts", || pool.stats().active == 1).await;

    drop(client);
    eventually_async("the job sees its cancellation", || after_cancel.arrived() == 1).await;
    assert_eq!(limit.stats().in_flight, 1);
    assert_eq!(fetch(&app, "/").await.status(), StatusCode::SERVICE_UNAVAILABLE);
    after_cancel.open();
    eventually_async("the place is freed", || limit.stats().in_flight == 0).await;
}

#[tokio::test]
async fn it_takes_the_tenant_from_the_request() {
    let pool = one_worker(Queue::bounded(2));
    let handler = blocking(&pool, || ()).tenant(|request| request.uri.query().map(str::to_owned));
    let (app, gate) = (Router::new().route("/", get(handler)), occupy(&pool, 1));
    let mut requests = Vec::new();
    for path in ["/?noisy", "/?noisy", "/?quiet"] {
        let (app, submitted) = (app.clone(), pool.stats().submitted);
        requests.push(tokio::spawn(async move { fetch(&app, path).await.status().as_u16() }));
        eventually_async("the job is submitted", || pool.stats().submitted > submitted).await;
    }
    gate.open();
    assert_eq!(futures::future::try_join_all(requests).await.unwrap(), [200, 503, 200]);
    assert_eq!(fetch(&app, "/").await.status(), StatusCode::OK);
}
