//! A stream ends cleanly only if its job did.

use std::fmt;
use std::time::Instant;

use corepool::{Error, Pool, Queue, RejectReason, Rejection};
use futures::executor::block_on;

use crate::support::*;
use crate::{drain, endless};

fn pool_that_rejects(rejection: Rejection) -> Pool {
    Pool::builder("test").max(1).queue(Queue::handoff()).rejection(rejection).build().unwrap()
}

#[test]
fn a_failure_or_a_panic_follows_the_items_that_were_sent() {
    let pool = fixed_pool(1, Queue::unbounded());
    let failed = drain(pool.supply_stream(8, |items| items.send_blocking(1).map(|()| Err(fmt::Error.into()))?));
    assert!(matches!(&failed[..], [Ok(1), Err(error)] if error.downcast_ref() == Some(&fmt::Error)), "{failed:?}");
    let panicked = drain(pool.supply_stream(8, |items| items.send_blocking(1).map(|()| quiet_panic("on purpose"))?));
    assert_eq!(panicked, [Ok(1), Err(Error::Panicked("on purpose".into()))]);
    let stats = settled(&pool);
    assert_eq!((stats.failed, stats.panicked), (1, 1));
}

#[test]
fn a_job_that_never_runs_is_an_error() {
    let [full, discarding] = [Rejection::Abort, Rejection::Discard].map(pool_that_rejects);
    let _busy = (occupy(&full, 1), occupy(&discarding, 1));
    assert_eq!(reject_reason(drain(full.supply_stream(8, endless)).remove(0)), RejectReason::Full);
    assert_eq!(reject_reason(block_on(full.supply_stream(8, endless).started())), RejectReason::Full);
    assert_eq!(drain(discarding.supply_stream(8, endless)), [Err(Error::Discarded)]);
    full.shutdown();
    assert_eq!(drain(full.supply_stream(8, endless)), [Err(Error::ShutDown)]);
}

#[test]
fn a_deadline_frees_the_worker_from_a_stalled_consumer() {
    let pool = fixed_pool(1, Queue::unbounded());
    let stream = pool.job().deadline(Instant::now() + ms(50)).supply_stream(8, endless);
    assert_eq!(settled(&pool).failed, 0);
    assert_eq!(drain(stream).last(), Some(&Err(Error::TimedOut)));
}

#[test]
fn a_job_that_hides_its_pools_stop_still_ends_with_an_error() {
    let pool = fixed_pool(1, Queue::unbounded());
    let stream = block_on(pool.supply_stream(8, |items| endless(items).or(Ok(()))).started()).unwrap();
    pool.shutdown_now();
    let items = drain(stream);
    assert_eq!((items.first(), items.last()), (Some(&Ok(0)), Some(&Err(Error::Cancelled))));
}

#[test]
fn a_job_with_no_items_starts_and_ends_cleanly() {
    let stream = fixed_pool(1, Queue::unbounded()).supply_stream::<_, u8>(1, |_| Ok(()));
    assert_eq!(drain(block_on(stream.started()).unwrap()), []);
}

#[test]
fn dropping_a_stream_stops_its_job_or_keeps_it_from_starting() {
    let (pool, runs, interrupts) = (fixed_pool(1, Queue::unbounded()), Counter::new(), Counter::new());
    let (run, interrupt) = (runs.adder(), interrupts.adder());
    let running = pool.supply_stream(2, move |items| (corepool::on_cancel(interrupt), endless(items)).1);
    let running = block_on(running.started()).unwrap();
    drop(pool.supply_stream(2, move |items| (run(), endless(items)).1));
    drop(running);
    let stats = settled(&pool);
    assert_eq!((runs.get(), interrupts.get(), stats.cancelled, stats.completed, stats.failed), (0, 1, 1, 1, 0));
}

#[test]
fn a_stream_never_runs_on_the_caller_that_must_read_it() {
    without_hanging(|| {
        let run_here = Rejection::custom(|job| {
            job.run();
            Ok(())
        });
        let [waiting, custom] = [Rejection::CallerRuns, run_here].map(pool_that_rejects);
        let busy = (occupy(&waiting, 1), occupy(&custom, 1));
        let stream = waiting.supply_stream(1, |items| Ok((0..3).try_for_each(|item| items.send_blocking(item))?));
        assert_eq!(reject_reason(drain(custom.supply_stream(1, endless)).remove(0)), RejectReason::WouldBlock);
        drop(busy);
        assert_eq!(drain(stream), [Ok(0), Ok(1), Ok(2)]);
    });
}
