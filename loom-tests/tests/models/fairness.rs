//! Jobs that wait for their tenant's cap or for the weight budget, and jobs that lose their place.

use std::time::Duration;

use corepool::{Error, JobBuilder, Pool, Queue, TenantLimits};
use support::*;

/// It has two idle workers, a budget of 10, and room for one running job of each tenant.
fn limited_pool() -> Pool {
    let pool = builder(2, Queue::unbounded()).weight_budget(10).tenant_defaults(TenantLimits::new().max_running(1));
    let pool = pool.build().unwrap();
    prestart(&pool);
    pool
}

fn hold(options: JobBuilder<'_>) -> (Gate, Job) {
    let gate = Gate::closed();
    let job = set_up(|| supply_with(options, gate.blocker()));
    (gate, job)
}

fn queue(options: JobBuilder<'_>) -> Job {
    let job = set_up(|| supply_with(options, || {}));
    assert!(!job.probe.has_run(), "the job was not held back");
    job
}

fn finish_fair(pool: &Pool) {
    let stats = finish(pool);
    assert_eq!((stats.weight_in_use, stats.tenants), (0, vec![]));
}

#[test]
fn a_capped_job_starts_when_its_tenants_last_one_ends() {
    check(2, || {
        let pool = limited_pool();
        let (gate, _first) = hold(pool.job().tenant("a"));
        gate.open();
        assert_eq!(supply_with(pool.job().tenant("a"), || {}).wait(), Ok(()));
        finish_fair(&pool);
    });
}

#[test]
fn cancelling_the_job_that_is_first_for_the_budget_lets_the_next_go() {
    check(2, || {
        let pool = limited_pool();
        let (gate, _first) = hold(pool.job().weight(5));
        let [heavy, light] = [10, 1].map(|weight| queue(pool.job().weight(weight)));
        gate.open();
        let is_cancelled = heavy.task.cancel();
        assert_eq!((heavy.wait().is_err(), light.wait()), (is_cancelled, Ok(())));
        finish_fair(&pool);
    });
}

#[test]
fn a_job_above_a_lowered_budget_runs_or_is_refused() {
    check(2, || {
        let pool = limited_pool();
        let (gate, _first) = hold(pool.job().weight(5));
        let heavy = queue(pool.job().weight(10));
        gate.open();
        pool.reconfigure(|s| s.weight_budget(5)).unwrap();
        assert!(matches!(heavy.wait(), Ok(()) | Err(Error::Rejected(_))));
        finish_fair(&pool);
    });
}

#[test]
fn a_job_that_may_lose_its_place_runs_or_is_told() {
    check(3, || {
        let pool = pool(1, Queue::bounded(2));
        let (gate, _first) = hold(pool.job().tenant("noisy"));
        let [older, newer] = [(); 2].map(|()| queue(pool.job().tenant("noisy")));
        gate.open();
        let quiet = supply_with(pool.job().tenant("quiet"), || {});
        assert_eq!((quiet.wait(), older.wait()), (Ok(()), Ok(())));
        assert!(matches!(newer.wait(), Ok(()) | Err(Error::Rejected(_))));
        finish_fair(&pool);
    });
}

#[test]
fn the_first_tenant_finds_the_plain_jobs_wherever_they_are() {
    check(2, || {
        let pool = pool(1, Queue::unbounded());
        let (gate, _first) = occupy(&pool);
        let queued = queue(pool.job());
        gate.open();
        let jobs = [queued, supply_with(pool.job().tenant("a"), || {}), supply(&pool)];
        assert_eq!(jobs.map(Job::wait), [Ok(()), Ok(()), Ok(())]);
        finish_fair(&pool);
    });
}

#[test]
fn a_parent_that_holds_the_budget_runs_its_child() {
    check(2, || {
        let pool = limited_pool();
        let handle = pool.clone();
        let child = move || {
            assert_eq!(
                supply_with(handle.job().weight(10), || {}).task.or_timeout(Duration::from_secs(1)).join().map(drop),
                Ok(())
            )
        };
        assert_eq!(supply_with(pool.job().weight(10), child).wait(), Ok(()));
        finish_fair(&pool);
    });
}
