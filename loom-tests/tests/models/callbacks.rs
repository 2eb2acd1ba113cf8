//! The threads that run a pool's callbacks. Stages stand for callbacks of every kind.

use std::time::Duration;

use corepool::{Error, Queue, RunState, StageExt, Task, completed, model};
use support::*;

const MILLISECOND: Duration = Duration::from_millis(1);

fn callback(body: impl FnOnce() + Send + 'static) -> Task<()> {
    completed(Ok(())).then_apply(|()| body())
}

#[test]
fn a_callback_is_seen_by_a_thread_that_is_spinning_or_going_to_sleep() {
    check(3, || {
        model::allow_stage_threads(1);
        assert_eq!(model::block_on(callback(|| {})), Ok(()));
        assert_eq!(model::block_on(callback(|| {})), Ok(()));
        assert_eq!(model::now(), Duration::ZERO);
    });
}

#[test]
fn a_callback_that_blocks_delays_the_next_by_less_than_a_millisecond() {
    check(3, || {
        model::allow_stage_threads(2);
        let gate = Gate::closed();
        let (blocked, _opener) = (callback(gate.blocker()), callback(gate.opener()));
        assert_eq!(model::block_on(blocked), Ok(()));
        assert!(model::now() < MILLISECOND);
    });
}

#[test]
fn a_callback_does_not_wait_for_a_standby_that_has_nothing_to_watch() {
    check(2, || {
        model::allow_stage_threads(2);
        set_up(|| {
            let gate = Gate::closed();
            callback(gate.blocker());
            callback(|| {});
            settle();
            gate.open();
        });
        let start = model::now();
        assert_eq!(model::block_on(callback(|| {})), Ok(()));
        assert_eq!(model::now(), start);
    });
}

#[test]
fn callbacks_from_two_threads_both_run_when_the_os_refuses_threads() {
    check(3, || {
        model::allow_stage_threads(2);
        model::refuse_timer_thread();
        set_up(|| callback(|| {}));
        let other = race(&(), |()| model::block_on(callback(|| {})));
        assert_eq!((model::block_on(callback(|| {})), other.join()), (Ok(()), Ok(())));
    });
}

#[test]
fn a_pool_terminates_only_after_the_closure_of_a_withdrawn_job_is_dropped() {
    struct OnDrop(corepool::Pool);
    impl Drop for OnDrop {
        fn drop(&mut self) {
            assert_ne!(self.0.stats().state, RunState::Terminated);
        }
    }
    check(3, || {
        let pool = pool(1, Queue::unbounded());
        let (gate, _busy) = occupy(&pool);
        let token = OnDrop(pool.clone());
        let queued = set_up(|| {
            let queued = pool.supply_async(move || drop(token));
            pool.shutdown();
            queued
        });
        gate.open();
        let expected = if queued.cancel() { Err(Error::Cancelled) } else { Ok(()) };
        assert_eq!(model::block_on(queued), expected);
        settle();
        assert_eq!(pool.stats().state, RunState::Terminated);
    });
}
