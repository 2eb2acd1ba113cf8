//! On every path, a closure and a result are each dropped once, and never under a pool's lock.

use corepool::{Error, Pool, Queue, Rejection, Stats, Task, all_of, any_of};

use crate::support::*;

/// A pool with one blocked worker and room for one job.
struct Scene {
    pool: Pool,
    gate: Gate,
    closures_dropped: Counter,
    results_made: Counter,
    results_dropped: Counter,
    destructors_panic: bool,
}

impl Scene {
    /// Its destructor takes the pool's locks, so it would hang if it ran under one.
    fn probe(&self, dropped: &Counter) -> impl FnOnce() -> OnDrop + Send + use<> {
        let (pool, dropped, panics) = (self.pool.clone(), dropped.clone(), self.destructors_panic);
        move || {
            on_drop(move || {
                assert_adds_up(&pool.stats());
                pool.reconfigure(|s| s).unwrap();
                dropped.add();
                if panics {
                    quiet_panic("destructor");
                }
            })
        }
    }

    fn task(&self) -> Task<OnDrop> {
        self.task_after(|| ())
    }

    fn task_after(&self, prelude: impl FnOnce() + Send + 'static) -> Task<OnDrop> {
        let captured = self.probe(&self.closures_dropped)();
        let (result, made) = (self.probe(&self.results_dropped), self.results_made.clone());
        self.pool.supply_async(move || {
            prelude();
            drop(captured);
            made.add();
            result()
        })
    }

    /// A task whose job has started, and the gate that holds it.
    fn running_task(&self) -> (Task<OnDrop>, Gate) {
        let gate = Gate::new();
        let task = self.task_after(gate.waiter());
        self.gate.open();
        gate.wait_for(1);
        (task, gate)
    }

    fn finished_task(&self) -> Task<OnDrop> {
        let (task, _) = self.running_task();
        eventually("the result", || task.is_finished());
        task
    }

    fn fill(&self, policy: Rejection) {
        self.pool.reconfigure(|s| s.rejection(policy)).unwrap();
        self.pool.execute(|| ()).unwrap();
    }
}

/// Plays `path`, which makes one task, with quiet destructors and then with panicking ones.
fn check(path: fn(&Scene), counted: fn(&Stats) -> bool) {
    for destructors_panic in [false, true] {
        without_hanging(move || {
            let pool = fixed_pool(1, Queue::bounded(1));
            let [closures_dropped, results_made, results_dropped] = [(); 3].map(|()| Counter::new());
            let gate = occupy(&pool, 1);
            let scene = Scene { pool, gate, closures_dropped, results_made, results_dropped, destructors_panic };
            path(&scene);
            scene.gate.open();
            assert!(scene.pool.shutdown_gracefully_blocking(PATIENCE).terminated);
            scene.closures_dropped.wait_for(1);
            scene.results_dropped.wait_for(scene.results_made.get());
            let stats = settled(&scene.pool);
            assert!(counted(&stats), "{stats:?}");
        });
    }
}

macro_rules! paths {
    ($($name:ident: |$scene:ident| $path:expr => $counter:ident == $count:literal;)*) => {$(
        #[test]
        fn $name() {
            check(|$scene| $path, |stats| stats.$counter == $count);
        }
    )*};
}

#[track_caller]
fn ends_with(result: Result<OnDrop, Error>, expected: Error) {
    assert_eq!(result.unwrap_err(), expected);
}

paths! {
    dropped_while_queued: |scene| drop(scene.task()) => completed == 2;
    dropped_while_running: |scene| drop(scene.running_task()) => completed == 2;
    dropped_when_finished: |scene| drop(scene.finished_task()) => completed == 2;
    taken: |scene| assert_eq!(scene.finished_task().join().is_err(), scene.destructors_panic) => completed == 2;
    cancelled_while_queued: |scene| assert!(scene.task().cancel()) => cancelled == 1;
    cancelled_while_running: |scene| assert!(scene.running_task().0.cancel()) => completed == 2;
    cancelled_when_finished: |scene| assert!(!scene.finished_task().cancel()) => completed == 2;
    cancelled_by_a_dropped_group: |scene| drop(all_of([any_of([scene.task()])])) => cancelled == 1;
    expired_while_queued: |scene| ends_with(scene.task().or_timeout(ms(1)).join(), Error::TimedOut) => timed_out == 1;
    expired_while_running: |scene| {
        let (task, _gate) = scene.running_task();
        ends_with(task.or_timeout(ms(1)).join(), Error::TimedOut);
    } => completed == 2;
    over_the_wait_budget: |scene| {
        scene.pool.reconfigure(|s| s.max_wait(ms(1))).unwrap();
        ends_with(scene.task().join(), Error::TimedOut);
    } => timed_out == 1;
    rejected: |scene| {
        scene.fill(Rejection::Abort);
        reject_reason(scene.task().join());
    } => rejected == 1;
    discarded: |scene| {
        scene.fill(Rejection::Discard);
        ends_with(scene.task().join(), Error::Discarded);
    } => discarded == 1;
    evicted: |scene| {
        let task = scene.task();
        scene.fill(Rejection::DiscardOldest);
        ends_with(task.join(), Error::Discarded);
    } => discarded == 1;
    run_on_the_caller: |scene| {
        scene.fill(Rejection::CallerRuns);
        assert!(scene.task().is_finished());
    } => ran_on_caller == 1;
    dropped_by_a_handler: |scene| {
        scene.fill(Rejection::custom(|_| Ok(())));
        ends_with(scene.task().join(), Error::Discarded);
    } => diverted == 1;
    refused_after_shutdown: |scene| {
        scene.pool.shutdown();
        ends_with(scene.task().join(), Error::ShutDown);
    } => rejected == 1;
    abandoned: |scene| {
        let task = scene.task();
        scene.pool.shutdown_now();
        ends_with(task.join(), Error::ShutDown);
    } => abandoned == 1;
}
