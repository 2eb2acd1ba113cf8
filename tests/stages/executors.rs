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

#[test]
fn an_executor_may_pass_its_jobs_on_but_not_swap_their_values() {
    struct Forward(Arc<dyn ExecutorService>);
    impl ExecutorService for Forward {
        fn spawn(&self, job: Callable) -> Task<ErasedValue> {
            self.0.supply_async(|| job.call().unwrap())
        }
    }
    let twice: &dyn ExecutorService = &Forward(Arc::new(Forward(Arc::new(fixed_pool(1, Queue::default())))));
    assert_eq!(twice.supply_async(|| "value").then_apply(str::len).join(), Ok(5));

    struct OneBehind(std::sync::Mutex<Option<Callable>>);
    impl ExecutorService for OneBehind {
        fn spawn(&self, job: Callable) -> Task<ErasedValue> {
            completed(self.0.lock().unwrap().replace(job).map_or(Err(Error::Discarded), Callable::call))
        }
    }
    let swapping: &dyn ExecutorService = &OneBehind(None.into());
    assert_eq!(swapping.supply_async(|| 1).join(), Err(Error::Discarded));
    assert!(swapping.supply_async(|| "two").join().unwrap_err().to_string().contains("swapped"));
}
