//! Order, back-pressure, and what a blocked producer does to its pool.

use std::sync::mpsc;

use corepool::{Pool, Queue};
use futures::StreamExt;
use futures::executor::block_on;

use crate::support::*;
use crate::{drain, endless};

#[test]
fn every_item_arrives_in_order_and_the_producer_is_never_more_than_the_capacity_ahead() {
    let pool = Pool::builder("test").build().unwrap();
    for capacity in [1, 2, 3, 64] {
        let sent = Counter::new();
        let count = sent.adder();
        let mut stream = pool.supply_stream(capacity, move |items| {
            Ok((0..2_000).try_for_each(|item| items.send_blocking(item).map(|()| count()))?)
        });
        for item in 0..2_000 {
            assert!(sent.get() <= item + capacity);
            assert_eq!(block_on(stream.next()), Some(Ok(item)));
        }
        assert_eq!((block_on(stream.next()), block_on(stream.next())), (None, None));
    }
}

#[test]
fn an_item_does_not_wait_for_the_next_even_after_a_burst() {
    let (pool, (ask, requests)) = (fixed_pool(1, Queue::unbounded()), mpsc::channel());
    let mut stream = pool.supply_stream(16, move |items| {
        Ok(requests.iter().flat_map(|burst| 0..burst).try_for_each(|item| items.send_blocking(item))?)
    });
    without_hanging(move || {
        for burst in [1, 1000, 1, 8, 1] {
            ask.send(burst).unwrap();
            (0..burst).for_each(|item| assert_eq!(block_on(stream.next()), Some(Ok(item))));
        }
    });
}

#[test]
fn items_that_are_never_read_are_dropped() {
    let (pool, drops) = (fixed_pool(1, Queue::unbounded()), Counter::new());
    let tokens = [(); 5].map(|()| drops.token());
    let stream = pool.supply_stream(4, |items| Ok(tokens.into_iter().try_for_each(|it| items.send_blocking(it))?));
    drop(block_on(stream.started()));
    drops.wait_for(5);
}

#[test]
fn a_stream_takes_a_jobs_options() {
    let pool = fixed_pool(2, Queue::unbounded());
    let first = block_on(pool.job().name("export").key(7).supply_stream(1, endless).started()).unwrap();
    let second = pool.job().key(7).supply_stream(1, |items| Ok(items.send_blocking(1)?));
    stats_when(&pool, |stats| (stats.active, stats.queued) == (1, 1));
    assert!(format!("{:?}", pool.running_jobs()).contains("export"));
    drop(first);
    assert_eq!(drain(second), [Ok(1)]);
}

#[test]
fn producers_that_wait_for_their_consumers_count_against_no_limit_of_an_adaptive_pool() {
    let pool = Pool::builder("test").build().unwrap();
    let counted = |jobs| stats_when(&pool, |stats| stats.kinds.iter().map(|kind| kind.running).sum::<usize>() == jobs);
    let (gate, mut stalled) = (Gate::new(), Vec::new());
    for _ in 0..40 {
        let wait = gate.waiter();
        stalled.push(pool.supply_stream(1, move |items| {
            (0..2).try_for_each(|item| items.send_blocking(item))?;
            wait();
            Ok(())
        }));
    }
    stats_when(&pool, |stats| stats.active == 40);
    counted(0);

    assert_eq!(block_on(stalled[0].next()), Some(Ok(0)));
    gate.wait_for(1);
    counted(1);
    drop((gate, stalled));
    settled(&pool);
    counted(0);
}
