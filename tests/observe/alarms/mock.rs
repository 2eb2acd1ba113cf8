//! A webhook on loopback, with scripted replies.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use serde_json::Value as Json;

use crate::support::Journal;

pub const TOKEN: &str = "dummy-token-7f3a";
pub const SECRET: &str = "SECdummy-key-91bc";

#[derive(Clone)]
pub enum Reply {
    /// The status line's end with any more headers, and the body.
    Http(String, String),
    HangUp,
    Silence,
}

pub fn reply(status: &str, body: &str) -> Reply {
    Reply::Http(status.into(), body.into())
}

/// Success, for every service.
pub fn ok() -> Reply {
    reply("200 OK", r#"{"errcode":0,"code":0}"#)
}

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub at: Instant,
}

impl Request {
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Mock {
    pub url: String,
    requests: Journal<Request>,
}

impl Mock {
    /// The last reply is repeated.
    pub fn start(script: impl Into<Vec<Reply>>) -> Self {
        let (listener, script) = (TcpListener::bind("127.0.0.1:0").unwrap(), script.into());
        let url = format!("http://{}/hook/{TOKEN}?access_token={TOKEN}", listener.local_addr().unwrap());
        let requests = Journal::new();
        let journal = requests.clone();
        thread::spawn(move || {
            let mut kept_open = Vec::new();
            let streams = listener.incoming().flatten().filter_map(|stream| Some((read(&stream)?, stream)));
            for (index, (request, mut stream)) in streams.enumerate() {
                journal.push(request);
                match &script[index.min(script.len() - 1)] {
                    Reply::Http(head, body) => {
                        drop(write!(stream, "HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
                    }
                    Reply::HangUp => {}
                    Reply::Silence => kept_open.push(stream),
                }
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.entries()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = head.next()?.strip_prefix("POST ")?.split(' ').next()?.to_owned();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
    let headers: HashMap<_, _> = head.filter_map(header).collect();
    let mut body = String::new();
    reader.take(headers.get("content-length")?.parse().ok()?).read_to_string(&mut body).ok()?;
    Some(Request { target, headers, body, at: Instant::now() })
}
