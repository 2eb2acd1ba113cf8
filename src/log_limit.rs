//! Keeps a message that can come thousands of times a second from flooding the log.

use std::mem;
use std::sync::Arc;
use std::task::Wake;

use crate::clock::{self, MILLISECOND, Nanos};
use crate::id;
use crate::rt::{Callbacks, timer};
use crate::sync::Mutex;

/// At most `LINES` are logged in each `WINDOW`, and then one that counts the rest.
const LINES: u64 = 3;
const WINDOW: Nanos = 5_000 * MILLISECOND;

pub(crate) struct LogLimit(Arc<Mutex<Window>>);

#[derive(Default)]
struct Window {
    ends_at: Nanos,
    logged: u64,
    left_out: u64,
}

impl Default for LogLimit {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Window::default())))
    }
}

impl LogLimit {
    /// Whether the caller may log its line. When a window ends in which lines were left out, the
    /// `summary` of the first of them is called with their number.
    pub(crate) fn allows(&self, summary: impl Fn(u64) + Send + Sync + 'static) -> bool {
        let (now, mut window) = (clock::now(), self.0.lock());
        if now >= window.ends_at {
            (window.ends_at, window.logged) = (now.saturating_add(WINDOW), 0);
        }
        if window.logged < LINES {
            window.logged += 1;
            return true;
        }
        window.left_out += 1;
        if window.left_out == 1 {
            let key = timer::Key { at: window.ends_at, owner: id::next() };
            drop(window);
            timer::set(key, Arc::new(Summary(self.0.clone(), summary)).into());
        }
        false
    }
}

struct Summary<F>(Arc<Mutex<Window>>, F);

impl<F: Fn(u64) + Send + Sync + 'static> Wake for Summary<F> {
    fn wake(self: Arc<Self>) {
        // A subscriber is the user's code, which the timer thread must not run.
        Callbacks::process_wide().run_user(move || {
            let left_out = mem::take(&mut self.0.lock().left_out);
            self.1(left_out);
        });
    }
}
