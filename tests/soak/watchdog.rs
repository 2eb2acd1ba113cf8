//! Ends the run at the first fault on any thread, and says what was going on if it hangs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;
use std::{panic, thread};

use corepool::Pool;

use crate::counts::Way;
use crate::job::open_records;
use crate::support::{OnDrop, PATIENCE, ms, on_drop, without_hanging};

/// How tokio reports a thread that the OS refused.
const REFUSAL: &str = "OS can't spawn worker thread";

static FAULT: OnceLock<String> = OnceLock::new();
static DOING: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());
static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

/// Fails the run. Unlike a panic, it is safe in a destructor.
pub fn fail(fault: String) {
    FAULT.get_or_init(|| fault);
}

/// Names an activity in the report of a hang, until the guard is dropped.
pub fn doing(what: impl Into<String>) -> OnDrop {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let id = NEXT.fetch_add(1, Relaxed);
    DOING.lock().unwrap().insert(id, what.into());
    on_drop(move || drop(DOING.lock().unwrap().remove(&id)))
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let _doing = doing(format!("the director, waiting for {what}"));
    while !condition() {
        thread::sleep(ms(1));
    }
}

pub fn describe_on_hang(pool: &Arc<Pool>) {
    let mut pools = POOLS.lock().unwrap();
    pools.retain(|pool| pool.strong_count() > 0);
    pools.push(Arc::downgrade(pool));
}

pub fn watch(run: impl FnOnce() + Send + 'static) {
    // Jobs panic without the hook, so what reaches it is a fault, even if a pool goes on to catch it.
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.to_string().contains(REFUSAL) {
            print(panic);
            fail(panic.to_string());
        }
    }));
    let run = thread::spawn(run);
    let (mut jobs, mut since) = (0, Instant::now());
    while !run.is_finished() && FAULT.get().is_none() {
        thread::sleep(ms(20));
        if jobs != Way::total() {
            (jobs, since) = (Way::total(), Instant::now());
        } else if since.elapsed() > 2 * PATIENCE {
            report_hang();
        }
    }
    if let Some(fault) = FAULT.get() {
        panic!("after {} jobs: {fault}", Way::total());
    }
    run.join().unwrap();
}

fn report_hang() {
    println!("open jobs: {:?}", open_records());
    DOING.lock().unwrap().values().for_each(|what| println!("stuck: {what}"));
    fail("it hangs".into());
    // Last, since a pool's lock may be what hangs.
    without_hanging(|| {
        for pool in POOLS.lock().unwrap().iter().filter_map(Weak::upgrade).filter(|pool| !pool.is_terminated()) {
            println!("{}: {:?}\n{:?}\n{:?}", pool.name(), pool.stats(), pool.settings(), pool.running_jobs());
        }
    });
}
