//! A stream as an axum body, seen by a client on a real connection.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use axum::body::Body;
use axum::{Router, routing};
use corepool::{Error, Pool, Queue, StreamSender};
use tokio::runtime::Runtime;

use crate::Outcome;
use crate::support::*;

const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

fn serve(
    pool: &Pool,
    job: impl Fn(&mut StreamSender<String>) -> Outcome + Clone + Send + Sync + 'static,
) -> (Runtime, SocketAddr) {
    let (runtime, pool) = (Runtime::new().unwrap(), pool.clone());
    let export = async move || Ok::<_, Error>(Body::from_stream(pool.supply_stream(8, job).started().await?));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, Router::new().route("/", routing::get(export))).into_future());
    (runtime, address)
}

fn request(address: SocketAddr) -> TcpStream {
    let mut client = TcpStream::connect(address).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.write_all(b"GET / HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n").unwrap();
    client
}

fn read_rest(mut client: TcpStream) -> String {
    let mut text = String::new();
    client.read_to_string(&mut text).unwrap();
    text
}

fn read_status(client: &mut TcpStream) -> String {
    let mut status = [0; 12];
    client.read_exact(&mut status).unwrap();
    String::from_utf8_lossy(&status[9..]).into()
}

#[test]
fn a_whole_body_is_a_200_and_a_rejection_is_a_503() {
    let pool = fixed_pool(1, Queue::handoff());
    let (_server, address) =
        serve(&pool, |rows| Ok((0..500).try_for_each(|id| rows.send_blocking(format!("row {id}\n")))?));
    let mut client = request(address);
    assert_eq!(read_status(&mut client), "200");
    let rest = read_rest(client);
    assert!(rest.lines().filter(|line| line.starts_with("row")).eq((0..500).map(|id| format!("row {id}"))));
    assert!(rest.ends_with(LAST_CHUNK));

    let _busy = occupy(&pool, 1);
    assert_eq!(read_status(&mut request(address)), "503");
}

#[test]
fn a_failure_in_the_middle_breaks_the_body_off() {
    let (pool, gate) = (fixed_pool(1, Queue::handoff()), Gate::new());
    let wait = gate.waiter();
    let (_server, address) = serve(&pool, move |rows| {
        rows.send_blocking("row\n".into())?;
        wait();
        Err("the database went away".into())
    });
    let mut client = request(address);
    assert_eq!(read_status(&mut client), "200");
    gate.open();
    let rest = read_rest(client);
    assert!(rest.contains("chunked") && rest.contains("row\n") && !rest.ends_with(LAST_CHUNK), "{rest:?}");
}

#[test]
fn a_client_that_leaves_frees_the_worker() {
    let pool = fixed_pool(1, Queue::handoff());
    let (_server, address) =
        serve(&pool, |rows| Ok((0u64..).try_for_each(|id| rows.send_blocking(format!("{id:1000}")))?));
    let mut client = request(address);
    assert_eq!(read_status(&mut client), "200");
    drop(client);
    assert_eq!(settled(&pool).completed, 1);
}
