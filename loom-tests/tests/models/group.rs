//! Groups, which ask for as few wake-ups as they can. Under loom a chunk has two inputs.

use std::time::Duration;

use corepool::{Error, Queue, all_of, any_of, model};
use support::*;

#[test]
fn all_of_collects_values_that_came_without_a_wake_up() {
    check(2, || {
        let pool = pool(2, Queue::handoff());
        let (first, second) = (supply(&pool), supply(&pool));
        let values = model::block_on(all_of((first.task, second.task))).unwrap();
        assert_eq!([first.probe.verify(Ok(values.0)), second.probe.verify(Ok(values.1))], [Ok(()), Ok(())]);
        finish(&pool);
    });
}

#[test]
fn all_of_fails_fast_on_a_quiet_input() {
    check(3, || {
        let (pool, gate) = (pool(1, Queue::bounded(1)), Gate::closed());
        let failing = supply_with(pool.job(), || std::panic::resume_unwind(Box::new("planned")));
        let blocked = supply_with(pool.job(), gate.blocker());
        let result = model::block_on(all_of((failing.task, blocked.task)));
        assert_eq!(result.err(), Some(Error::Panicked("planned".into())));
        gate.open();
        finish(&pool);
    });
}

#[test]
fn a_chunked_group_misses_no_wake_up() {
    check(2, || {
        let pool = pool(2, Queue::bounded(1));
        let [(first_gate, first), (second_gate, second)] = [occupy(&pool), occupy(&pool)];
        let third = supply(&pool);
        first_gate.open();
        second_gate.open();
        let values = model::block_on(all_of([first.task, second.task, third.task])).unwrap();
        for (probe, value) in [first.probe, second.probe, third.probe].iter().zip(values) {
            assert_eq!(probe.verify(Ok(value)), Ok(()));
        }
        finish(&pool);
    });
}

#[test]
fn any_of_gives_one_value_and_drops_the_other() {
    check(2, || {
        let pool = pool(2, Queue::handoff());
        assert!(model::block_on(any_of([supply(&pool).task, supply(&pool).task])).is_ok());
        assert_eq!(finish(&pool).submitted, 2);
    });
}

#[test]
fn a_timeout_reaches_a_group_that_waits_quietly() {
    const LIMIT: Duration = Duration::from_secs(1);
    check(2, || {
        let pool = pool(2, Queue::handoff());
        let (gate, blocked) = occupy(&pool);
        let group = all_of((blocked.task, supply(&pool).task)).or_timeout(LIMIT);
        assert_eq!(model::block_on(group).err(), Some(Error::TimedOut));
        assert_eq!(model::now(), INSTANT + LIMIT);
        set_up(|| gate.open());
        assert_eq!(finish(&pool).completed, 2);
    });
}
