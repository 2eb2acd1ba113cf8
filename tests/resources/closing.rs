//! How many instances stay open, and when they close.

use std::time::{Duration, Instant};
use std::{hint, thread};

use corepool::{Error, Pool, Settings, all_of};

use crate::support::{Gate, HOUR, Journal, PATIENCE, eventually, ms, on_drop, stats_when};
use crate::{Database, File, count, counts, pool_of, query, run};

/// More workers than computing jobs may use.
fn many() -> usize {
    2 * thread::available_parallelism().unwrap().get() + 6
}

/// Makes `workers` workers open a connection each, with jobs named "query".
fn open_on(workers: usize, database: &Database) {
    let gate = Gate::new();
    let tasks = Vec::from_iter((0..workers).map(|_| {
        let (handle, wait) = (database.clone(), gate.waiter());
        database.pool().job().name("query").try_supply_async(move || handle.with(|db| (wait(), count(db)).1))
    }));
    gate.wait_for(workers);
    assert_eq!(counts(database.pool()).0, workers);
    gate.open();
    all_of(tasks).join().unwrap();
}

#[test]
fn an_adaptive_pool_needs_a_stated_ceiling_and_keeps_it() {
    let (file, pool) = (File::new(), Pool::builder("database").build().unwrap());
    let error = file.builder(&pool).build().unwrap_err();
    assert!(error.setting() == "max" && error.to_string().contains("`.max(n).adaptive()`"), "{error}");
    assert_eq!(pool.validate(&Settings::default()), Ok(()));

    pool.reconfigure(|settings| settings.max(4).adaptive()).unwrap();
    let _database = file.on(&pool);
    assert_eq!(pool.reconfigure(|_| Settings::default()), Err(error));
    assert_eq!(pool.settings().get_max(), 4);
}

#[cfg(feature = "config")]
#[tokio::test]
async fn a_document_that_drops_the_ceiling_is_refused() {
    use corepool::config::{FileSource, LiveConfig};

    let (file, registry) = (File::new(), corepool::Registry::new());
    let path = file.0.path().join("pools.yaml");
    let write = |keys| std::fs::write(&path, format!("corepool: {{ executors: [{{ thread-pool-id: db, {keys} }}] }}"));
    write("adaptive: true, maximum-pool-size: 4").unwrap();
    let live = LiveConfig::watch(&registry, FileSource::new(&path)).await.unwrap();
    let database = file.on(&registry.pool("db").unwrap());

    write("adaptive: true").unwrap();
    let error = live.reload().await.unwrap_err();
    assert!(error.to_string().contains("needs a stated ceiling"), "{error}");
    assert_eq!(database.pool().settings().get_max(), 4);
}

// Elsewhere the pool cannot tell that jobs compute.
#[cfg(target_os = "linux")]
#[test]
fn connections_follow_a_falling_limit_while_their_workers_stay() {
    let (file, workers) = (File::new(), many());
    let pool = Pool::builder("database").core(workers).max(workers).keep_alive(HOUR).adaptive().build().unwrap();
    let database = file.on(&pool);
    open_on(workers, &database);

    let compute = |_: &mut _| {
        let start = Instant::now();
        while start.elapsed() < ms(2) {
            hint::spin_loop();
        }
        Ok::<_, Error>(())
    };
    eventually("the surplus closes", || {
        let jobs = [(); 4].map(|()| database.clone());
        all_of(jobs.map(|it| pool.job().name("query").try_supply_async(move || it.with(compute)))).join().unwrap();
        let stats = pool.stats();
        stats.limit < workers && stats.open_resources <= stats.limit
    });
    assert_eq!((pool.stats().pool_size, counts(&pool).3), (workers, 0));
}

#[test]
fn an_idle_adaptive_pool_keeps_one_and_a_fixed_pool_all() {
    let file = File::new();
    let [fixed, adaptive] = [Settings::fixed, Settings::adaptive].map(|sizing| {
        let settings = sizing(Settings::default().core(4).max(4).keep_alive(ms(1)));
        let database = file.on(&Pool::builder("database").settings(settings).build().unwrap());
        open_on(4, &database);
        database
    });
    stats_when(adaptive.pool(), |stats| stats.open_resources == 1);
    assert_eq!(counts(fixed.pool()).0, 4);

    fixed.pool().reconfigure(Settings::adaptive).unwrap();
    stats_when(fixed.pool(), |stats| stats.open_resources == 1);
    assert_eq!(counts(adaptive.pool()).0, 1);
}

#[test]
fn a_lowered_max_closes_the_surplus() {
    let (file, pool) = (File::new(), pool_of(4));
    let database = file.on(&pool);
    open_on(4, &database);
    pool.reconfigure(|settings| settings.core(1).max(1)).unwrap();
    stats_when(&pool, |stats| stats.open_resources == 1);
}

#[test]
fn an_old_one_closes_on_an_idle_worker_and_is_replaced_on_a_busy_one() {
    let (file, pool) = (File::new(), pool_of(1));
    let database = file.builder(&pool).max_lifetime(ms(20)).build().unwrap();
    run(&database, "").unwrap();
    stats_when(&pool, |stats| stats.open_resources == 0);

    let job = move || eventually("it is replaced", || database.with(count).is_ok() && counts(database.pool()).1 > 3);
    pool.supply_async(job).join().unwrap();
    assert_eq!(counts(&pool).3, 0);
}

#[test]
fn dropping_the_last_handle_closes_them() {
    let (file, pool) = (File::new(), pool_of(2));
    open_on(2, &file.on(&pool));
    assert_eq!(stats_when(&pool, |stats| stats.open_resources == 0).pool_size, 2);
}

#[test]
fn a_worker_closes_its_own_before_the_stop_hook_with_a_runtime_that_works() {
    let events = Journal::new();
    let (hook, closed) = (events.clone(), events.clone());
    let pool = Pool::builder("database").max(1).on_thread_stop(move || hook.push("stop")).build().unwrap();
    let open = move || {
        let closed = closed.clone();
        Ok::<_, Error>(on_drop(move || {
            futures::executor::block_on(tokio::time::sleep(ms(1)));
            closed.push("close");
        }))
    };
    let resource = pool.resource(open, |_| true).build().unwrap();
    query(&resource, |_| Ok(())).join().unwrap();
    assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
    assert_eq!((events.entries(), counts(&pool)), (vec!["close", "stop"], (0, 1, 0, 0)));
}

#[test]
fn a_slow_close_strands_no_job() {
    for sizing in [Settings::fixed, Settings::adaptive] {
        let (pool, gate) = (pool_of(2), Gate::new());
        pool.reconfigure(sizing).unwrap();
        let wait = gate.waiter();
        let open = move || Ok::<_, Error>(on_drop(wait.clone()));
        let resource = pool.resource(open, |_| true).max_lifetime(Duration::ZERO).build().unwrap();
        query(&resource, |_| Ok(())).join().unwrap();
        gate.wait_for(1);
        assert_eq!(pool.supply_async(|| 7).or_timeout(PATIENCE / 2).join(), Ok(7));
        assert_eq!(counts(&pool).0, 1);
        gate.open();
    }
}
