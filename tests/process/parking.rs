//! User code may park the threads that it runs on.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};

use corepool::Queue;

use crate::support::*;

/// Says that it was called, then waits on a channel, which parks its thread.
struct Blocks(Counter, mpsc::SyncSender<()>);

impl Wake for Blocks {
    fn wake(self: Arc<Self>) {
        self.0.add();
        self.1.send(()).unwrap();
    }
}

#[test]
fn a_waker_that_parks_does_not_cost_a_worker_its_wake_up() {
    let (pool, gate, calls) = (fixed_pool(1, Queue::unbounded()), Gate::new(), Counter::new());
    let (sender, receiver) = mpsc::sync_channel(0);
    let waker = Waker::from(Arc::new(Blocks(calls.clone(), sender)));
    let mut first = pool.supply_async(gate.job(1));
    assert!(Pin::new(&mut first).poll(&mut Context::from_waker(&waker)).is_pending());
    gate.open();
    calls.wait_for(1);

    let second = pool.supply_async(|| 2);
    receiver.recv().unwrap();
    assert_eq!(without_hanging(|| second.join()), Ok(2));
    assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
}
