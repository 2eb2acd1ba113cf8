//! Results that are completed by hand, and results that are shared.

use corepool::{Error, StageExt, model, promise};
use support::*;

#[test]
fn of_two_completions_the_task_gets_the_one_that_won() {
    check(4, || {
        let (promise, task) = promise();
        let racers = [1, 2].map(|n| race(&promise, move |promise| promise.complete(n)));
        let value = model::block_on(task).unwrap();
        assert_eq!(racers.map(Racer::join), [value == 1, value == 2]);
    });
}

#[test]
fn a_completion_and_a_cancellation_never_both_win() {
    check(4, || {
        let ((promise, task), (probe, closure)) = (promise(), Probe::watch(|| {}));
        let completer = race(&promise, |promise| promise.complete(closure()));
        let is_cancelled = task.cancel();
        assert_eq!(Job { task, probe }.wait().is_err(), is_cancelled);
        assert_ne!(completer.join(), is_cancelled);
    });
}

#[test]
fn dropping_the_last_promise_wakes_the_waiter() {
    check(4, || {
        let (promise, task) = promise::<()>();
        let holder = race(&promise, drop);
        drop(promise);
        assert_eq!(model::block_on(task), Err(Error::Cancelled));
        holder.join();
    });
}

#[test]
fn a_clone_made_as_the_result_comes_gets_it() {
    check(3, || {
        model::allow_stage_threads(1);
        let (promise, task) = promise();
        let shared = task.share();
        assert!(promise.complete(7));
        let clone = shared.clone();
        assert_eq!([model::block_on(clone), model::block_on(shared)], [Ok(7), Ok(7)]);
    });
}

#[test]
fn a_clone_dropped_as_the_result_comes_leaks_no_copy() {
    check(3, || {
        model::allow_stage_threads(1);
        let ((promise, task), (_, closure)) = (promise(), Probe::watch(|| {}));
        let dropped = task.share();
        let kept = dropped.clone();
        assert!(promise.complete(std::sync::Arc::new(closure())));
        drop(dropped);
        assert!(model::block_on(kept).is_ok());
    });
}
