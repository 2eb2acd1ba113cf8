//! Jobs that give their items to a stream.

mod endings;
mod flow;
#[cfg(feature = "web")]
mod http;
#[path = "../support/mod.rs"]
mod support;

use corepool::{Error, JobStream, StreamSender};
use futures::StreamExt;
use futures::executor::block_on;

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Sends numbers until it is stopped.
fn endless(items: &mut StreamSender<u64>) -> Outcome {
    Ok((0..).try_for_each(|item| items.send_blocking(item))?)
}

fn drain<T: Send + 'static>(stream: JobStream<T>) -> Vec<Result<T, Error>> {
    support::without_hanging(|| block_on(stream.collect()))
}
