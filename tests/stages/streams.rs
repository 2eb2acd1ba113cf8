//! Results in completion order, and the parallel map.

use corepool::*;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::support::*;

#[tokio::test]
async fn as_completed_keeps_the_order_of_endings_even_while_unpolled() {
    let (promises, tasks): (Vec<_>, Vec<_>) = (0..100).map(|_| promise()).unzip();
    let results = as_completed(tasks);
    let mut order: Vec<usize> = (0..100).collect();
    fastrand::Rng::with_seed(7).shuffle(&mut order);
    let result_of = |index: usize| if index.is_multiple_of(9) { Err(Error::Discarded) } else { Ok(index * 2) };
    order.iter().for_each(|&index| assert!(promises[index].resolve(result_of(index))));
    let expected: Vec<_> = order.into_iter().map(|index| (index, result_of(index))).collect();
    assert_eq!(results.collect::<Vec<_>>().await, expected);
}

#[tokio::test]
async fn dropping_as_completed_cancels_what_is_left() {
    let pool = fixed_pool(1, Queue::default());
    let _gate = occupy(&pool, 1);
    let mut results = as_completed([pool.supply_async(|| 1), completed(Ok(2))]);
    assert_eq!(results.next().await, Some((1, Ok(2))));
    drop(results);
    assert_eq!((pool.stats().queued, pool.stats().cancelled), (0, 1));
    assert_eq!(as_completed(Vec::<Task<()>>::new()).next().await, None);
}

#[tokio::test]
async fn a_map_keeps_order_and_is_never_rejected_on_any_queue() {
    for queue in [Queue::default(), Queue::handoff(), Queue::bounded(3), Queue::unbounded().by_priority()] {
        let pool = fixed_pool(3, queue);
        let expected: Vec<_> = (0..3_000).map(|n| n * 2).collect();
        let double = |n: u32| n * 2;
        let slow_source = stream::iter(0..3_000).then(async |n| {
            tokio::task::yield_now().await;
            n
        });
        let (of_iterator, of_stream) = tokio::join!(
            pool.map(0..3_000, double).try_collect::<Vec<_>>(),
            pool.map_stream(slow_source, double).window(5).try_collect::<Vec<_>>(),
        );
        let blocking: Result<Vec<_>, _> = pool.map_blocking(0..3_000, double).collect();
        assert_eq!([of_iterator, of_stream, blocking], [(); 3].map(|()| Ok(expected.clone())));
        assert_eq!(settled(&pool).rejected, 0);
    }
}

#[tokio::test]
async fn a_map_takes_no_more_than_its_window_and_cancels_it_when_dropped() {
    let (pool, taken) = (fixed_pool(1, Queue::default()), Counter::new());
    let _gate = occupy(&pool, 1);
    let count = taken.adder();
    let mut map = pool.map((0..).inspect(move |_| count()), |n: u64| n).window(7);
    assert!(map.next().now_or_never().is_none() && map.next().now_or_never().is_none());
    assert_eq!((taken.get(), pool.stats().queued), (7, 7));
    drop(map);
    assert_eq!((pool.stats().queued, pool.stats().cancelled), (0, 7));
}

#[tokio::test]
async fn a_map_holds_no_slot_while_its_reader_uses_the_pool() {
    let pool = fixed_pool(1, Queue::handoff());
    let mut map = pool.map(0..200, |n| n);
    for n in 0..200 {
        assert_eq!(map.next().await, Some(Ok(n)));
        let own = pool.submit_timeout(|| (), PATIENCE).await.unwrap();
        own.await.unwrap();
    }
}

#[tokio::test]
async fn a_map_reports_each_item_that_fails() {
    let pool = fixed_pool(2, Queue::default());
    let results: Vec<_> = pool.map(0..3, |n| if n == 1 { quiet_panic("item") } else { n }).collect().await;
    assert_eq!(results, [Ok(0), Err(Error::Panicked("item".into())), Ok(2)]);
    pool.shutdown();
    assert_eq!(pool.map(0..2, |n| n).collect::<Vec<_>>().await, [Err(Error::ShutDown), Err(Error::ShutDown)]);
}

#[test]
fn a_worker_can_map_on_its_own_pool() {
    for queue in [Queue::handoff(), Queue::bounded(2)] {
        let pool = fixed_pool(1, queue);
        let own = pool.clone();
        let sum = pool.supply_async(move || own.map_blocking(1..=100, |n: u32| n).sum::<Result<u32, _>>());
        assert_eq!(without_hanging(|| sum.join()), Ok(Ok(5050)));
    }
}
