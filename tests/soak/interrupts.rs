//! Jobs that block until a cancellation reaches them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use corepool::{cancel_token, on_cancel, sleep_blocking};

use crate::actions::Actor;
use crate::client::Target;
use crate::counts::{Fault, Way};
use crate::job::{Job, micros};
use crate::watchdog::fail;

impl Actor {
    pub async fn interrupt(&mut self, on: &Target) {
        let job = Job::new(Way::Interruptible, Some(&on.books), &mut self.random);
        let (record, nap) = (job.record(), micros(&mut self.random, 1000));
        let task = on.pool.supply_async(move || {
            let (token, is_over) = (cancel_token(), Arc::new(AtomicBool::new(false)));
            let (too_late, (called, calls)) = (is_over.clone(), mpsc::channel());
            let guard = on_cancel(move || {
                if !token.is_cancelled() || too_late.load(SeqCst) || called.send(()).is_err() {
                    fail("a callback ran without a cancellation, or after its guard had gone".into());
                }
            });
            let was_woken = sleep_blocking(nap).is_err();
            drop(guard);
            is_over.store(true, SeqCst);
            if was_woken && calls.try_recv().is_err() {
                fail("a cancellation did not reach a callback".into());
            }
            Fault::Interrupt.add(was_woken.into());
            job.run_quietly()
        });
        record.allow_timeout();
        let timeout = task.or_timeout(micros(&mut self.random, 1000));
        let result = if self.is_async { timeout.await } else { timeout.join() };
        record.observe(result);
    }
}
