//! A thread that starts threads for callers that are pinned, niced or otherwise unlike the process.
//!
//! A new thread cannot undo all that it inherits: without privileges it can never lower its nice
//! value. So it has to come from a thread that was started before anything was changed.

use std::sync::mpsc::{self, Sender};
use std::thread;

use super::attributes::{self, Attributes};
use super::fork_gate;
use crate::sync::{Mutex, global};

global! {
    static SPAWNER: Mutex<Option<Spawner>> = Mutex::new(None);
}

type Request = Box<dyn FnOnce() + Send>;

struct Spawner {
    requests: Sender<Request>,
    /// It was started by a thread with the process's attributes, so it is sure to have them too.
    is_exact: bool,
}

impl Spawner {
    fn start(process: Attributes, is_exact: bool) -> Option<Self> {
        let (requests, received) = mpsc::channel::<Request>();
        let serve = move || {
            if !is_exact {
                process.apply();
            }
            // The program may yet block a signal on all the threads that it knows of.
            attributes::block_signals();
            received.into_iter().for_each(|request| request());
        };
        fork_gate::spawn(thread::Builder::new().name("corepool-spawner".into()), serve).ok()?;
        Some(Self { requests, is_exact })
    }
}

/// Starts the spawner, or a better one if the caller can. Returns it if the caller needs it.
fn spawner_for_caller(process: Attributes) -> Option<Sender<Request>> {
    if cfg!(not(target_os = "linux")) {
        return None;
    }
    let is_like_process = Attributes::of_this_thread() == process;
    let mut spawner = SPAWNER.lock();
    if spawner.as_ref().is_none_or(|spawner| is_like_process && !spawner.is_exact) {
        *spawner = Spawner::start(process, is_like_process).or(spawner.take());
    }
    spawner.as_ref().filter(|_| !is_like_process).map(|spawner| spawner.requests.clone())
}

pub(super) fn ensure_thread() {
    spawner_for_caller(Attributes::of_process());
}

/// Calls `start` on a thread that has the process's attributes, which is usually the calling one.
///
/// `start` must be quick, and must not panic.
pub(super) fn run<T: Send + 'static>(start: impl FnOnce() -> T + Send + 'static) -> T {
    let process = Attributes::of_process();
    let Some(spawner) = spawner_for_caller(process) else { return start() };
    let (reply, replied) = mpsc::sync_channel(1);
    let request = move || {
        process.apply_signal_mask();
        let output = start();
        attributes::block_signals();
        let _ = reply.send(output);
    };
    let _ = spawner.send(Box::new(request));
    replied.recv().expect("the spawner serves requests for as long as anyone can send one")
}
