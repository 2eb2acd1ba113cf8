//! Shutting down a registry's pools together.

use corepool::{Pool, Registry};

use crate::support::*;

fn registry_of<const N: usize>(names: [&str; N]) -> (Registry, [Pool; N]) {
    let (registry, pools) = (Registry::new(), names.map(|name| Pool::builder(name).max(1).build().unwrap()));
    pools.iter().for_each(|pool| registry.insert(pool.clone()).unwrap());
    (registry, pools)
}

#[tokio::test]
async fn all_the_pools_drain_at_once() {
    let (registry, [first, second]) = registry_of(["first", "second"]);
    let waiter = first.supply_async(move || second.await_termination_blocking(PATIENCE));
    let reports = registry.shutdown_gracefully(std::time::Duration::MAX).await;
    assert_eq!((waiter.await, reports.values().filter(|report| report.terminated).count()), (Ok(true), 2));
}

#[tokio::test]
async fn each_stuck_pool_reports_what_it_left() {
    let (registry, pools) = registry_of(["first", "second"]);
    let _gates = pools.each_ref().map(|pool| occupy(pool, 1));
    pools[1].execute(|| ()).unwrap();
    let reports = registry.shutdown_gracefully(ms(10)).await;
    let left = ["first", "second"].map(|name| (reports[name].running.len(), reports[name].unstarted.len()));
    assert_eq!(left, [(1, 0), (1, 1)]);
}
