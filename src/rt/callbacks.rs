//! Threads for the short pieces of work that surround a pool's jobs, such as timeouts and stages.
//!
//! Each pool has its own, so that a callback which blocks holds up no other pool.
//!
//! One thread runs a queue for as long as its callbacks keep returning. While callbacks are waiting,
//! a second thread, the *standby*, watches. If none has returned for [`STALL`], the standby takes
//! the next callback and calls up a new standby. So quick callbacks need two threads however many
//! there are, and each one that blocks costs one more.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::task::Wake;

#[cfg(corepool_loom)]
use super::model::max_callback_threads;
use super::{spawn_thread, timer};
use crate::clock::{self, MICROSECOND, MILLISECOND, NEVER, Nanos};
use crate::sync::{Mutex, MutexGuard, Parker, global};
use crate::{id, unwind};

/// A queue has stalled when no callback has returned for this long.
const STALL: Nanos = 200 * MICROSECOND;
/// How long an idle thread stays.
const KEEP_ALIVE: Nanos = 2_000 * MILLISECOND;
/// How soon the OS is asked again for a thread that it refused.
const RETRY: Nanos = 50 * MILLISECOND;

/// The most threads for each of the two queues. It is tokio's limit for blocking threads.
#[cfg(not(corepool_loom))]
const fn max_callback_threads() -> usize {
    512
}

type Callback = Box<dyn FnOnce() + Send>;

/// Runs callbacks on threads that are started on demand and retire when idle.
///
/// Callbacks start in the order in which they were given, and may overlap. A panic in one is logged.
/// If there is no thread and the OS refuses one, the caller runs the callback, so call with no lock held.
/// Dropping this lets the threads finish what is queued and then end.
pub(crate) struct Callbacks {
    prompt: Arc<Queue>,
    user: Arc<Queue>,
}

impl Callbacks {
    /// Starts no thread.
    pub(crate) fn new(thread_name_prefix: &str) -> Arc<Self> {
        let queue = |suffix| Queue::new(format!("{thread_name_prefix}-{suffix}"));
        Arc::new(Self { prompt: queue("events"), user: queue("callbacks") })
    }

    /// For what belongs to no pool, such as a promise.
    pub(crate) fn process_wide() -> Arc<Self> {
        global! {
            static PROCESS_WIDE: Arc<Callbacks> = Callbacks::new("corepool");
        }
        PROCESS_WIDE.clone()
    }

    /// Runs this crate's own code, which must be prompt but may call users' wakers.
    pub(crate) fn run(&self, callback: impl FnOnce() + Send + 'static) {
        self.prompt.push(Box::new(callback));
    }

    /// Runs users' code, which may be slow. It has its own threads, so it never delays [`run`](Self::run).
    pub(crate) fn run_user(&self, callback: impl FnOnce() + Send + 'static) {
        self.user.push(Box::new(callback));
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        self.prompt.close();
        self.user.close();
    }
}

impl fmt::Debug for Callbacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callbacks").finish_non_exhaustive()
    }
}

struct Queue {
    thread_name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Callback>,
    /// Every thread, including one that is starting and a caller that is standing in for one.
    threads: usize,
    /// The threads that are inside a callback.
    running: usize,
    standby: Standby,
    /// Sleeping threads by id. The last is woken first, so that the others can retire.
    idle: Vec<(u64, Parker)>,
    /// The queue counts as stalled from this instant on, unless a callback returns first.
    stalls_at: Nanos,
    /// The OS refused a thread, and is not asked for another before this instant.
    retry_at: Nanos,
    is_closed: bool,
}

#[derive(Default)]
enum Standby {
    #[default]
    None,
    /// It is starting or waking up, and will look at the queue.
    Coming,
    /// It sleeps until the queue could have stalled.
    Watching(Parker),
}

impl Queue {
    fn new(thread_name: String) -> Arc<Self> {
        Arc::new(Self { thread_name, state: Mutex::new(State::default()) })
    }

    fn push(self: &Arc<Self>, callback: Callback) {
        let mut state = self.state.lock();
        state.waiting.push_back(callback);
        self.ensure_standby(state);
    }

    /// Sees to it that a thread will look at the waiting callbacks, and unlocks.
    fn ensure_standby(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if state.waiting.is_empty() {
            return;
        }
        let sleeper = match &state.standby {
            Standby::Watching(parker) if state.running == 0 => parker.clone(),
            Standby::Watching(_) | Standby::Coming => return,
            Standby::None => match state.idle.pop() {
                Some((_, parker)) => parker,
                None => return self.add_thread(state),
            },
        };
        state.standby = Standby::Coming;
        drop(state);
        sleeper.unpark();
    }

    fn add_thread(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if state.threads >= max_callback_threads() || (state.threads > 0 && clock::now() < state.retry_at) {
            return self.stand_in(state);
        }
        state.threads += 1;
        state.standby = Standby::Coming;
        drop(state);
        let queue = self.clone();
        if spawn_thread(self.thread_name.clone(), None, move || queue.work()).is_ok() {
            return;
        }
        let retry_at = clock::now().saturating_add(RETRY);
        timer::set(timer::Key { at: retry_at, owner: id::next() }, self.clone().into());
        let mut state = self.state.lock();
        state.threads -= 1;
        (state.standby, state.retry_at) = (Standby::None, retry_at);
        if state.threads == 0 { self.stand_in(state) } else { self.ensure_standby(state) }
    }

    /// Runs the queue on the calling thread for as long as there is no other. Callbacks that are
    /// given meanwhile join the queue, so the stack does not grow.
    fn stand_in<'a>(self: &'a Arc<Self>, mut state: MutexGuard<'a, State>) {
        if state.threads > 0 {
            return;
        }
        state.threads += 1;
        while state.threads == 1 && !state.waiting.is_empty() {
            state = self.run_next(state);
        }
        state.threads -= 1;
        self.ensure_standby(state);
    }

    /// The life of a thread, which starts as the standby.
    fn work(self: &Arc<Self>) {
        let (id, parker) = (id::next(), Parker::for_this_thread());
        let mut state = self.state.lock();
        loop {
            while !state.waiting.is_empty() && state.running > 0 && clock::now() < state.stalls_at {
                let until = state.stalls_at;
                state.standby = Standby::Watching(parker.clone());
                drop(state);
                parker.park_until(until);
                state = self.state.lock();
            }
            state.standby = Standby::None;
            while !state.waiting.is_empty() {
                state = self.run_next(state);
            }
            match self.sleep(state, id, &parker) {
                Some(relocked) => state = relocked,
                None => return,
            }
        }
    }

    fn run_next<'a>(self: &'a Arc<Self>, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let callback = state.waiting.pop_front().expect("the caller saw one under this lock");
        if state.running == 0 {
            state.stalls_at = clock::now().saturating_add(STALL);
        }
        state.running += 1;
        self.ensure_standby(state);
        unwind::contain("a callback", callback);
        let mut state = self.state.lock();
        state.running -= 1;
        state.stalls_at = clock::now().saturating_add(STALL);
        state
    }

    /// Returns when this thread has been made the standby, or with `None` when it has retired.
    fn sleep<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        id: u64,
        parker: &Parker,
    ) -> Option<MutexGuard<'a, State>> {
        // Loom counts ended threads against its limit, so there they stay until the model is over.
        let retire_at = if cfg!(corepool_loom) { NEVER - 1 } else { clock::now() + KEEP_ALIVE };
        state.idle.push((id, parker.clone()));
        while let Some(index) = state.idle.iter().rposition(|(idle, _)| *idle == id) {
            if state.is_closed || clock::now() >= retire_at {
                state.idle.remove(index);
                state.threads -= 1;
                state.waiting.shrink_to_fit();
                return None;
            }
            drop(state);
            parker.park_until(retire_at);
            state = self.state.lock();
        }
        Some(state)
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.idle.iter().for_each(|(_, parker)| parker.unpark());
    }
}

/// The timer's call to try again for a thread that the OS refused.
impl Wake for Queue {
    fn wake(self: Arc<Self>) {
        self.ensure_standby(self.state.lock());
    }
}

#[cfg(all(test, not(corepool_loom)))]
mod tests {
    use std::collections::HashSet;
    use std::sync::{Barrier, RwLock, mpsc};
    use std::thread;

    use super::*;

    #[test]
    fn callbacks_that_block_each_get_a_thread() {
        let (callbacks, all_started) = (Callbacks::new("test"), Arc::new(Barrier::new(41)));
        for _ in 0..20 {
            let (first, second) = (all_started.clone(), all_started.clone());
            callbacks.run(move || _ = first.wait());
            callbacks.run_user(move || _ = second.wait());
        }
        all_started.wait();
    }

    #[test]
    fn users_code_at_the_thread_limit_delays_no_prompt_callback() {
        let (callbacks, gate) = (Callbacks::new("test"), Arc::new(RwLock::new(())));
        let (closed, (started, starts)) = (gate.write().unwrap(), mpsc::channel());
        for _ in 0..max_callback_threads() + 10 {
            let (gate, started) = (gate.clone(), started.clone());
            callbacks.run_user(move || {
                started.send("user").unwrap();
                drop(gate.read());
            });
        }
        assert_eq!(starts.iter().take(max_callback_threads()).count(), max_callback_threads());
        callbacks.run(move || started.send("prompt").unwrap());
        assert_eq!(starts.recv(), Ok("prompt"));
        drop(closed);
        assert_eq!(starts.iter().count(), 10);
    }

    #[test]
    fn quick_callbacks_share_threads_and_outlive_a_panic_and_their_owner() {
        let (callbacks, (ran, runs)) = (Callbacks::new("test"), mpsc::channel());
        callbacks.run(|| std::panic::resume_unwind(Box::new("on purpose")));
        for _ in 0..10_000 {
            let ran = ran.clone();
            callbacks.run(move || ran.send(thread::current().id()).unwrap());
        }
        drop((callbacks, ran));
        let threads: Vec<_> = runs.iter().collect();
        assert_eq!(threads.len(), 10_000);
        assert!(!threads.contains(&thread::current().id()));
        assert!(HashSet::<_>::from_iter(threads).len() < 100);
    }

    #[test]
    fn an_idle_thread_retires_and_is_replaced_on_demand() {
        let (callbacks, (ran, runs)) = (Callbacks::new("test"), mpsc::channel::<()>());
        thread_local!(static UNTIL_EXIT: std::cell::Cell<Option<mpsc::Sender<()>>> = const { std::cell::Cell::new(None) });
        callbacks.run(move || UNTIL_EXIT.set(Some(ran)));
        assert!(runs.recv().is_err());
        let (ran, runs) = mpsc::channel();
        callbacks.run(move || ran.send(()).unwrap());
        assert_eq!(runs.recv(), Ok(()));
    }
}
