//! A stream's hand-off. Time passes only when every thread sleeps, so a lost wake-up shows on the clock.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use corepool::{Error, JobStream, Queue, model};
use futures_core::Stream;
use support::*;

fn next<T>(stream: &mut JobStream<T>) -> Option<Result<T, Error>> {
    model::block_on(poll_fn(|cx| Pin::new(&mut *stream).poll_next(cx)))
}

#[test]
fn every_item_arrives_in_order_before_the_end() {
    check(2, || {
        let (pool, gate) = (pool(1, Queue::handoff()), Gate::closed());
        let wait = gate.blocker();
        let mut stream = set_up(|| {
            pool.supply_stream(1, |items| {
                wait();
                Ok((0..2).try_for_each(|item| items.send_blocking(item))?)
            })
        });
        let start = model::now();
        gate.open();
        assert_eq!([(); 3].map(|()| next(&mut stream)), [Some(Ok(0)), Some(Ok(1)), None]);
        assert_eq!(model::now(), start);
    });
}

#[test]
fn an_item_does_not_wait_for_the_next() {
    check(2, || {
        let (pool, received) = (pool(1, Queue::handoff()), Gate::closed());
        prestart(&pool);
        let wait = received.blocker();
        let mut stream = pool.supply_stream(8, |items| {
            items.send_blocking(7)?;
            wait();
            Err(Error::NoInputs.into())
        });
        assert_eq!(next(&mut stream), Some(Ok(7)));
        received.open();
        assert_eq!([(); 2].map(|()| next(&mut stream)), [Some(Err(Error::NoInputs)), None]);
    });
}

#[test]
fn dropping_the_stream_frees_a_producer_that_is_about_to_wait() {
    check(3, || {
        let (pool, gate, ended) = (pool(1, Queue::handoff()), Gate::closed(), Gate::closed());
        let (wait, end) = (gate.blocker(), ended.opener());
        let stream = set_up(|| {
            pool.supply_stream(1, |items| {
                items.send_blocking(0)?;
                wait();
                assert_eq!(items.send_blocking(1), Err(Error::Cancelled));
                end();
                Ok(())
            })
        });
        let ((), waited) = timed(|| {
            gate.open();
            drop(stream);
            ended.pass();
        });
        assert_eq!(waited, Duration::ZERO);
    });
}
