//! The request limit, the blocking handler adapter, and errors as responses.

mod support;

use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Json, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use corepool::web::{LimitSettings, Permit, RequestLimit, blocking};
use corepool::{Error, Pool, Queue};
use futures::{FutureExt, poll};
use support::{Gate, HOUR, PATIENCE, eventually, eventually_async, occupy};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tower::{Layer, Service, ServiceExt, service_fn};

/// Everything logged by this process. tracing caches whether a log line is wanted, so this is
/// installed before anything can log.
static LOG: LazyLock<Log> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_writer(|| LOG.clone()).init();
    Log::default()
});

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn contains(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.0.lock().unwrap()).contains(text)
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn limit(in_flight: usize, waiting: usize) -> RequestLimit {
    RequestLimit::new(LimitSettings::default().max_in_flight(in_flight).max_waiting(waiting)).unwrap()
}

fn in_flight_and_waiting(limit: &RequestLimit) -> (usize, usize) {
    let stats = limit.stats();
    (stats.in_flight, stats.waiting)
}

fn one_worker(queue: Queue) -> Pool {
    LazyLock::force(&LOG);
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

mod request_limit {
    use super::*;

    type Answer = Result<Response, &'static str>;

    /// Sends a request, which the inner service answers with what is sent on the returned channel.
    /// It panics if the channel is dropped instead.
    fn send(limit: &RequestLimit) -> (oneshot::Sender<Answer>, impl Future<Output = Answer> + Unpin + use<>) {
        let inner = service_fn(async |request: Request<oneshot::Receiver<Answer>>| request.into_body().await.unwrap());
        let mut service = limit.layer(inner);
        let (answer, body) = oneshot::channel();
        let ready = service.ready().now_or_never().expect("always ready").unwrap();
        (answer, Box::pin(ready.call(Request::new(body))))
    }

    async fn finish((answer, response): (oneshot::Sender<Answer>, impl Future<Output = Answer>)) {
        answer.send(Ok(Response::default())).unwrap();
        assert_eq!(tokio::time::timeout(PATIENCE, response).await.unwrap().unwrap().status(), StatusCode::OK);
    }

    #[tokio::test]
    async fn a_full_line_answers_503_with_retry_after() {
        let limit = limit(1, 1);
        limit.reconfigure(|s| s.retry_after(Duration::from_millis(2500))).unwrap();
        let _held = (send(&limit), send(&limit));

        let refusal = send(&limit).1.await.unwrap();
        assert_eq!(refusal.status(), StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(refusal.headers()[header::RETRY_AFTER], "3");
        assert_eq!((in_flight_and_waiting(&limit), limit.stats().rejected), ((1, 1), 1));
    }

    #[tokio::test]
    async fn turns_come_in_arrival_order_whoever_is_polled_first() {
        let limit = limit(1, 2);
        let (first, second) = (send(&limit), send(&limit));
        finish(first).await;

        let (answer, mut newcomer) = send(&limit);
        answer.send(Ok(Response::default())).unwrap();
        assert!(poll!(&mut newcomer).is_pending());
        finish(second).await;
        assert!(poll!(&mut newcomer).is_ready());
    }

    #[tokio::test]
    async fn success_and_error_free_the_place_while_the_future_is_kept() {
        let limit = limit(1, 0);
        for outcome in [Ok(Response::default()), Err("broken")] {
            let expected = outcome.as_ref().err().copied();
            let (answer, mut response) = send(&limit);
            answer.send(outcome).unwrap();
            assert_eq!((&mut response).await.err(), expected);
            assert_eq!(limit.stats().in_flight, 0);
        }
        assert_eq!(limit.stats().completed, 2);
    }

    #[tokio::test]
    async fn a_panic_frees_the_place() {
        let limit = limit(1, 1);
        let ((_, panicking), next) = (send(&limit), send(&limit));
        assert!(tokio::spawn(panicking).await.unwrap_err().is_panic());
        finish(next).await;
    }

    #[tokio::test]
    async fn a_dropped_future_frees_its_place_at_every_step() {
        let limit = limit(1, 3);
        let [mut running, called_but_unaware, waiting, last] = [(); 4].map(|()| send(&limit));
        assert!(poll!(&mut running.1).is_pending());

        drop(waiting);
        assert_eq!(in_flight_and_waiting(&limit), (1, 2));
        drop(running);
        assert_eq!(in_flight_and_waiting(&limit), (1, 1));
        drop(called_but_unaware);
        finish(last).await;
        let stats = limit.stats();
        assert_eq!((stats.in_flight, stats.completed, stats.cancelled), (0, 3, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_waits_too_long_is_refused() {
        let (limit, max_wait) = (limit(1, 1), Duration::from_secs(5));
        limit.reconfigure(|s| s.max_wait(max_wait)).unwrap();
        let (_running, start) = (send(&limit), tokio::time::Instant::now());

        let refusal = send(&limit).1.await.unwrap();
        assert_eq!(start.elapsed(), max_wait);
        assert_eq!(refusal.status(), StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(refusal.headers()[header::RETRY_AFTER], "1");
        let stats = limit.stats();
        assert_eq!((stats.in_flight, stats.waiting, stats.timed_out, stats.cancelled), (1, 0, 1, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn max_wait_does_not_limit_a_request_whose_turn_has_come() {
        let limit = limit(1, 1);
        limit.reconfigure(|s| s.max_wait(Duration::from_secs(5))).unwrap();
        let (first, second) = (send(&limit), send(&limit));
        finish(first).await;
        tokio::time::advance(Duration::from_secs(10)).await;
        finish(second).await;
    }

    #[tokio::test]
    async fn raising_the_limit_admits_and_lowering_it_drains() {
        let limit = limit(1, 3);
        let [a, b, c, d] = [(); 4].map(|()| send(&limit));
        limit.reconfigure(|s| s.max_in_flight(3)).unwrap();
        assert_eq!(in_flight_and_waiting(&limit), (3, 1));

        limit.reconfigure(|s| s.max_in_flight(1).max_waiting(0)).unwrap();
        assert_eq!(send(&limit).1.await.unwrap().status(), StatusCode::SERVICE_UNAVAILABLE);
        for (request, expected) in [(c, (2, 1)), (b, (1, 1)), (a, (1, 0)), (d, (0, 0))] {
            finish(request).await;
            assert_eq!(in_flight_and_waiting(&limit), expected);
        }
        assert_eq!(limit.stats().largest_in_flight, 3);
    }

    #[test]
    fn a_bad_setting_is_named_and_changes_nothing() {
        let limit = RequestLimit::default();
        let good = LimitSettings::default().max_in_flight(7);
        for (bad, name) in [
            (good.max_in_flight(0), "max_in_flight"),
            (good.max_waiting(usize::MAX), "max_waiting"),
            (good.max_wait(Duration::ZERO), "max_wait"),
            (good.max_wait(Duration::MAX), "max_wait"),
            (good.retry_after(Duration::MAX), "retry_after"),
        ] {
            let error = limit.reconfigure(|_| bad).unwrap_err();
            assert_eq!(error.setting(), name);
            assert!(error.to_string().starts_with(&format!("invalid `{name}`: ")), "{error}");
            assert_eq!(RequestLimit::new(bad).unwrap_err(), error);
            assert_eq!(limit.settings(), LimitSettings::default());
        }
    }

    #[tokio::test]
    async fn the_inner_service_is_called_only_once_it_is_ready() {
        // `ConcurrencyLimit` panics if it is called without a reservation.
        let inner = service_fn(async |request: Request<oneshot::Receiver<()>>| {
            request.into_body().await.map(|()| Response::new(()))
        });
        let service = limit(2, 0).layer(tower::limit::ConcurrencyLimit::new(inner, 1));
        let [(first_answer, mut first), (second_answer, mut second)] = [(); 2].map(|()| {
            let (answer, body) = oneshot::channel();
            (answer, Box::pin(service.clone().oneshot(Request::new(body))))
        });
        second_answer.send(()).unwrap();
        assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());
        first_answer.send(()).unwrap();
        assert_eq!([first.await.unwrap().status(), second.await.unwrap().status()], [StatusCode::OK; 2]);
    }

    #[tokio::test]
    async fn an_inner_service_that_cannot_get_ready_gives_its_error() {
        #[derive(Clone)]
        struct Broken;

        impl Service<Request> for Broken {
            type Response = Response;
            type Error = &'static str;
            type Future = std::future::Ready<Answer>;

            fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), &'static str>> {
                Poll::Ready(Err("broken"))
            }

            fn call(&mut self, _: Request) -> Self::Future {
                panic!("called without being ready")
            }
        }

        let limit = limit(1, 0);
        assert_eq!(limit.layer(Broken).oneshot(request("/")).await.err(), Some("broken"));
        assert_eq!(limit.stats().in_flight, 0);
    }

    #[tokio::test]
    async fn routes_share_one_limit_and_count_once_if_wrapped_twice() {
        let limit = limit(1, 0);
        let app = Router::new()
            .route("/stuck", get(std::future::pending::<()>))
            .route("/twice", get(async || ()).layer(limit.clone()))
            .layer(limit.clone());
        assert_eq!(fetch(&app, "/twice").await.status(), StatusCode::OK);
        assert_eq!(limit.stats().completed, 1);

        let mut stuck = Box::pin(fetch(&app, "/stuck"));
        assert!(poll!(&mut stuck).is_pending());
        assert_eq!(fetch(&app, "/twice").await.status(), StatusCode::SERVICE_UNAVAILABLE);
    }

    #[tokio::test]
    async fn a_permit_keeps_the_place_in_every_enclosing_limit() {
        let (outer, inner) = (limit(1, 0), limit(1, 0));
        let (keep, kept) = mpsc::channel();
        let handler = async move |permit: Permit| keep.send(permit).unwrap();
        let app = Router::new().route("/", get(handler)).layer(inner.clone()).layer(outer.clone());

        assert_eq!(fetch(&app, "/").await.status(), StatusCode::OK);
        assert_eq!((outer.stats().in_flight, inner.stats().in_flight), (1, 1));
        drop(kept.recv().unwrap());
        assert_eq!((outer.stats().in_flight, inner.stats().in_flight), (0, 0));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn counts_add_up_under_races() {
        const CLIENTS: u64 = 16;
        const REQUESTS: u64 = 500;
        const MOST: usize = 4;
        let limit = limit(MOST, 6);
        let (inside, peak) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let observed_peak = peak.clone();
        let service = limit.layer(service_fn(move |request: Request| {
            let (inside, peak) = (inside.clone(), peak.clone());
            // Like a blocking job, it goes on after its request has been dropped.
            let work = tokio::spawn(async move {
                peak.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                tokio::task::yield_now().await;
                inside.fetch_sub(1, SeqCst);
                drop(request);
            });
            work.map(|_| Ok::<_, Infallible>(Response::new(())))
        }));

        let clients = (0..CLIENTS).map(|seed| {
            let (limit, mut service, mut rng) = (limit.clone(), service.clone(), fastrand::Rng::with_seed(seed));
            tokio::spawn(async move {
                for _ in 0..REQUESTS {
                    let max_wait = rng.bool().then_some(Duration::from_nanos(1));
                    limit.reconfigure(|s| s.max_in_flight(rng.usize(1..=MOST)).max_wait(max_wait)).unwrap();
                    let response = service.ready().await.unwrap().call(request("/"));
                    tokio::task::yield_now().await;
                    if rng.bool() {
                        response.await.unwrap();
                    }
                }
            })
        });
        tokio::time::timeout(PATIENCE, futures::future::try_join_all(clients)).await.unwrap().unwrap();

        eventually_async("every place is free", || in_flight_and_waiting(&limit) == (0, 0)).await;
        let stats = limit.stats();
        assert_eq!(stats.completed + stats.rejected + stats.timed_out + stats.cancelled, CLIENTS * REQUESTS);
        assert!((1..=MOST).contains(&observed_peak.load(SeqCst)));
    }
}

mod blocking_handler {
    use super::*;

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
}

#[tokio::test]
async fn an_error_gives_a_status_and_its_text_goes_to_the_log() {
    let pool = one_worker(Queue::handoff());
    let _busy = occupy(&pool, 1);
    for (error, status) in [
        (pool.supply_async(|| ()).await.unwrap_err(), 503),
        (Error::Discarded, 503),
        (Error::ShutDown, 503),
        (Error::TimedOut, 504),
        (Error::Cancelled, 500),
        (Error::NoInputs, 500),
        (Error::Panicked("index 7 of the ledger".into()), 500),
        (Error::failed("no such table: salaries"), 500),
    ] {
        let response = error.clone().into_response();
        assert_eq!(response.status(), status, "{error}");
        let headers: Vec<_> = response.headers().iter().map(|(name, value)| format!("{name}: {value:?}")).collect();
        assert_eq!(headers, Vec::from_iter((status == 503).then_some(r#"retry-after: "1""#)));
        assert_eq!(response.extensions().get(), Some(&error));
        assert_eq!(text(response).await, "");
        assert!(LOG.contains(&error.to_string()), "{error} was not logged");
    }
}
