//! The request limit.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use corepool::web::{LimitSettings, Permit, RequestLimit};
use futures::{FutureExt, poll};
use tokio::sync::oneshot;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::support::{PATIENCE, eventually_async};
use crate::{fetch, limit, request};

fn in_flight_and_waiting(limit: &RequestLimit) -> (usize, usize) {
    let stats = limit.stats();
    (stats.in_flight, stats.waiting)
}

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
