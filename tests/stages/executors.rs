//! Executors behind `dyn`.

use std::sync::Arc;

use corepool::*;

use crate::support::*;

#[tokio::test]
async fn the_same_code_runs_on_a_pool_and_inline() {
    let executors: [Arc<dyn ExecutorService>; 2] =
        [Arc::new(fixed_pool(2, Queue::default())), Arc::new(InlineExecutor)];
    for executor in executors {
        let both = all_of((executor.supply_async(|| 1), executor.submit(|| "two").await.unwrap()));
        assert_eq!(both.or_timeout(HOUR).await, Ok((1, "two")));
        assert_eq!(executor.supply_async(|| quiet_panic("job")).await, Err::<(), _>(Error::Panicked("job".into())));
        executor.shutdown();
        assert!(executor.await_termination(PATIENCE).await);
    }
}

#[test]
fn the_inline_executor_has_finished_when_it_returns() {
    let task = (&InlineExecutor as &dyn ExecutorService).supply_async(|| std::thread::current().id());
    assert!(task.is_finished());
    assert_eq!(task.join(), Ok(std::thread::current().id()));
}

#[test]
fn a_pool_behind_dyn_keeps_its_rejections_cancellation_and_call_sites() {
    let pool = fixed_pool(1, Queue::bounded(1));
    let (_gate, executor): (_, &dyn ExecutorService) = (occupy(&pool, 1), &pool);
    let queued = executor.supply_async(|| ());
    assert_eq!(reject_reason(executor.supply_async(|| ()).join()), RejectReason::Full);
    assert!(queued.cancel());
    let (_again, line) = (executor.supply_async(|| ()), line!());
    assert_eq!(pool.shutdown_now()[0].location().line(), line);
}
