//! A dependent stage against its input.

use std::time::Duration;

use corepool::{Error, Queue, StageExt, completed, model, promise};
use support::*;

const LIMIT: Duration = Duration::from_secs(1);

#[test]
fn a_stage_attached_as_its_input_ends_runs_once() {
    check(3, || {
        model::allow_stage_threads(1);
        let ((promise, input), (probe, closure)) = (promise(), Probe::watch(|| {}));
        let completer = race(&promise, |promise| promise.complete(()));
        let task = input.then_apply(|()| closure());
        assert_eq!(Job { task, probe }.wait(), Ok(()));
        assert!(completer.join());
    });
}

#[test]
fn a_stage_cancelled_as_its_input_ends_has_one_outcome() {
    check(3, || {
        model::allow_stage_threads(1);
        let ((promise, input), (probe, closure)) = (promise(), Probe::watch(|| {}));
        let task = input.then_apply(|()| closure());
        let completer = race(&promise, |promise| promise.complete(()));
        let expected = if task.cancel() { Err(Error::Cancelled) } else { Ok(()) };
        assert_eq!(Job { task, probe: probe.clone() }.wait(), expected);
        let had_input = completer.join();
        settle();
        assert!(had_input || !probe.has_run());
    });
}

#[test]
fn a_cancellation_reaches_the_stage_that_a_closure_is_composing() {
    check(3, || {
        model::allow_stage_threads(1);
        let ((promise, inner), (probe, closure)) = (promise::<()>(), Probe::watch(|| {}));
        let stage = completed(Ok(())).then_compose(|()| {
            closure();
            inner
        });
        assert!(stage.cancel());
        settle();
        assert_eq!(promise.complete(()), !probe.has_run());
    });
}

#[test]
fn a_cancellation_reaches_the_job_that_a_stage_is_submitting() {
    check(3, || {
        model::allow_stage_threads(1);
        let pool = pool(1, Queue::unbounded());
        let (gate, _) = occupy(&pool);
        let (probe, closure) = Probe::watch(|| {});
        assert!(completed(Ok(())).then_apply_async(&pool, |()| closure()).cancel());
        settle();
        set_up(|| gate.open());
        finish(&pool);
        assert!(!probe.has_run());
    });
}

#[test]
fn a_deadline_reaches_the_stage_that_a_closure_is_composing() {
    check(3, || {
        model::allow_stage_threads(1);
        let (_promise, inner) = promise::<()>();
        let timeout = completed(Ok(())).then_compose(|()| inner).or_timeout(LIMIT);
        settle();
        loom::stop_exploring();
        assert_eq!(model::pending_timers(), 2);
        assert_eq!((model::block_on(timeout), model::now()), (Err(Error::TimedOut), LIMIT));
    });
}

#[test]
fn a_stage_does_not_start_once_its_deadline_has_passed() {
    check(3, || {
        model::allow_stage_threads(1);
        let ((_promise, input), (probe, closure)) = (promise(), Probe::watch(|| {}));
        let timeout = set_up(|| input.handle(|_: Result<(), _>| closure()).or_timeout(LIMIT));
        assert_eq!(model::block_on(timeout).err(), Some(Error::TimedOut));
        settle();
        assert!(!probe.has_run());
    });
}

#[test]
fn a_closure_that_joins_a_stage_runs_it_if_no_thread_is_free() {
    check(3, || {
        model::allow_stage_threads(1);
        let (promise, input) = promise();
        let outer = completed(Ok(())).then_apply(|()| input.then_apply(|n: u8| n + 1).join());
        assert!(promise.complete(1));
        assert_eq!(model::block_on(outer), Ok(Ok(2)));
    });
}

#[test]
fn the_only_worker_hears_of_the_job_that_a_stage_submits_while_it_joins() {
    check(2, || {
        model::allow_stage_threads(1);
        let pool = pool(1, Queue::unbounded());
        prestart(&pool);
        let own = pool.clone();
        let parent = pool.supply_async(move || completed(Ok(1)).then_apply_async(&own, |n: u8| n + 1).join());
        assert_eq!(model::block_on(parent), Ok(Ok(2)));
        set_up(|| pool.shutdown());
    });
}
