//! `all_of`, `all_settled`, `any_of` and `first_success`.

use corepool::{Error, Queue, Task, all_of, all_settled, any_of, first_success};

use crate::support::*;

#[tokio::test]
async fn all_of_gives_values_in_input_order_whatever_order_they_come_in() {
    let pool = fixed_pool(1, Queue::unbounded().by_priority());
    for size in [1, 2, 32, 33, 1000] {
        for direction in [1, -1] {
            let gate = occupy(&pool, 1);
            let tasks: Vec<_> = (0..size).map(|n| pool.job().priority(n * direction).supply_async(move || n)).collect();
            let mut group = all_of(tasks);
            assert!(futures::poll!(&mut group).is_pending());
            gate.open();
            assert_eq!(group.await, Ok((0..size).collect()));
        }
    }
    let mixed = all_of((pool.supply_async(|| 1), all_of([pool.supply_async(|| "a")])));
    assert_eq!(mixed.await, Ok((1, ["a"])));
}

#[tokio::test]
async fn all_of_fails_fast_at_every_size_and_cancels_what_is_queued() {
    for size in [2, 30, 31, 32, 33, 1000] {
        for failing in [0, 1, size - 1] {
            let (stuck, other) = (fixed_pool(1, Queue::unbounded()), fixed_pool(1, Queue::unbounded()));
            let (_gate, fuse) = (occupy(&stuck, 1), occupy(&other, 1));
            let mut tasks: Vec<Task<u8>> = (1..size).map(|_| stuck.supply_async(|| 0)).collect();
            tasks.insert(failing, other.try_supply_async(|| "x".parse()));
            let group = tokio::spawn(all_of(tasks).or_timeout(PATIENCE));
            tokio::task::yield_now().await;
            fuse.open();
            assert!(matches!(group.await.unwrap(), Err(Error::Failed(_))));
            assert_eq!((stuck.stats().queued, stuck.stats().cancelled), (0, size as u64 - 1));
        }
    }
}

#[tokio::test]
async fn all_settled_waits_for_every_input() {
    let (pool, gate) = (fixed_pool(2, Queue::unbounded()), Gate::new());
    let mut group = all_settled((pool.supply_async(gate.job(1)), pool.supply_async::<_, ()>(|| quiet_panic("no"))));
    stats_when(&pool, |stats| stats.panicked == 1);
    assert!(futures::poll!(&mut group).is_pending());
    gate.open();
    assert_eq!(group.await, Ok((Ok(1), Err(Error::Panicked("no".into())))));
}

#[test]
fn any_of_takes_the_first_ending_and_first_success_the_first_value() {
    let (stuck, pool) = (fixed_pool(1, Queue::unbounded()), fixed_pool(1, Queue::unbounded()));
    let _gate = occupy(&stuck, 1);
    let never = || stuck.supply_async(|| 0);
    let failing = |message| pool.supply_async(move || quiet_panic(message));
    assert_eq!(any_of((never(), pool.supply_async(|| 1))).join(), Ok(1));
    assert_eq!(any_of([never(), failing("a")]).join(), Err(Error::Panicked("a".into())));
    assert_eq!(first_success(vec![failing("a"), never(), pool.supply_async(|| 2)]).join(), Ok(2));
    assert_eq!(first_success([failing("a"), failing("b")]).join(), Err(Error::Panicked("a".into())));
    assert_eq!((stuck.stats().queued, stuck.stats().cancelled), (0, 3));
}

#[test]
fn groups_of_nothing_end_at_once() {
    let none = Vec::<Task<u8>>::new;
    assert_eq!(all_of(none()).or_timeout(HOUR).join(), Ok(vec![]));
    assert_eq!(all_settled(none()).join(), Ok(vec![]));
    assert_eq!((any_of(none()).join(), first_success(none()).join()), (Err(Error::NoInputs), Err(Error::NoInputs)));
}

#[tokio::test]
async fn a_group_wakes_the_task_that_polled_it_last() {
    for size in [3, 100] {
        let (pool, gate) = (fixed_pool(2, Queue::unbounded()), Gate::new());
        let mut group = all_of(Vec::from_iter((0..size).map(|n| pool.supply_async(gate.job(n)))));
        assert!(futures::poll!(&mut group).is_pending());
        let moved = tokio::spawn(group);
        tokio::task::yield_now().await;
        gate.open();
        assert_eq!(tokio::time::timeout(PATIENCE, moved).await.unwrap().unwrap(), Ok((0..size).collect()));
    }
}
