//! What sends a trial its requests and probes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::contestants::Executor;
use super::log::{Entry, Event};
use super::workloads::Stream;

const PROBE_PERIOD: Duration = Duration::from_millis(5);
/// The generator sends requests that are closer together than this in one go, to leave the cores to the jobs.
const SHORTEST_SLEEP: Duration = Duration::from_micros(400);

/// A stream, with its place in the workload.
pub type Request = (usize, Stream);

/// The program under test.
pub struct Service {
    pub executors: Vec<Executor>,
    pub start: Instant,
    pub log: mpsc::Sender<Entry>,
}

impl Service {
    fn record(&self, event: Event, due: Duration) {
        _ = self.log.send(Entry { event, due, delay: self.start.elapsed().saturating_sub(due) });
    }

    /// The deadline counts from when the request was due, so that a stalled runtime hides nothing.
    fn send(self: Arc<Self>, (index, stream): Request, due: Duration) -> impl Future<Output = bool> {
        self.record(Event::Sent(index), due);
        async move {
            let left = || (due + stream.deadline).saturating_sub(self.start.elapsed());
            let executor = &self.executors[index % self.executors.len()];
            let is_in_time = executor.call(stream.work, stream.is_second_kind, left()).await && !left().is_zero();
            if is_in_time {
                self.record(Event::Answered(index), due);
            }
            is_in_time
        }
    }
}

pub fn probe_times() -> impl Iterator<Item = Duration> {
    (0..).map(|tick| PROBE_PERIOD * tick)
}

/// Sends each request when it is due, whatever became of the earlier ones, beside a task that wakes on a timer.
pub fn open_loop(runtime: &Runtime, service: &Arc<Service>, schedule: Vec<(Duration, Request)>) {
    let (handle, probed, service) = (runtime.handle().clone(), service.clone(), service.clone());
    runtime.spawn(async move {
        for due in probe_times() {
            tokio::time::sleep_until((probed.start + due).into()).await;
            probed.record(Event::Probed, due);
        }
    });
    thread::spawn(move || {
        for (due, request) in schedule {
            if let Some(wait) = due.checked_sub(service.start.elapsed()) {
                thread::sleep(wait.max(SHORTEST_SLEEP));
            }
            handle.spawn(service.clone().send(request, due));
        }
    });
}

/// Serves on a loopback port, probes the health endpoint, and returns the wrk that loads the other one.
pub fn http(runtime: &Runtime, service: &Arc<Service>, stream: Stream, connections: usize, length: Duration) -> Child {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
    let address = listener.local_addr().expect("an address");
    let (probed, service) = (service.clone(), service.clone());
    let work = move || async move {
        let due = service.start.elapsed();
        if service.send((0, stream), due).await { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    let router = Router::new().route("/work", get(work)).route("/health", get(async || StatusCode::OK));
    runtime.spawn(axum::serve(listener, router).into_future());

    let mut socket = TcpStream::connect(address).expect("a connection");
    let mut lines = BufReader::new(socket.try_clone().expect("a second handle")).lines();
    thread::spawn(move || {
        for due in probe_times() {
            thread::sleep(due.saturating_sub(probed.start.elapsed()));
            socket.write_all(b"GET /health HTTP/1.1\r\nhost: bench\r\n\r\n").expect("an open connection");
            // The response has no body, so it ends at the blank line.
            while !lines.next().and_then(Result::ok).expect("a response").is_empty() {}
            probed.record(Event::Probed, due);
        }
    });
    // The trial ends wrk. Its own limit is generous, since hundreds of busy threads can delay that by seconds.
    let mut wrk = Command::new("wrk");
    wrk.args([format!("-c{connections}"), format!("-d{}s", length.as_secs() + 15), format!("http://{address}/work")]);
    wrk.arg("-t1").stdout(Stdio::null()).spawn().expect("wrk starts")
}
