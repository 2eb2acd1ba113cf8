//! One call serves every way of running a job.

use std::rc::Rc;
use std::thread;

use corepool::{Error, StageExt, all_of};
use rusqlite::Connection;

use crate::support::{Gate, PATIENCE, ms};
use crate::{File, count, counts, pool_of, query, run};

#[test]
fn it_opens_on_first_use_and_is_kept() {
    let (file, pool) = (File::new(), pool_of(1));
    let database = file.on(&pool);
    pool.supply_async(|| ()).join().unwrap();
    assert_eq!(counts(&pool), (0, 0, 0, 0));

    // Only the connection that made a temporary table can see it.
    run(&database, "CREATE TEMP TABLE mine (id)").unwrap();
    run(&database, "INSERT INTO mine VALUES (1)").unwrap();
    assert_eq!(counts(&pool), (1, 1, 0, 0));
}

#[test]
fn each_worker_has_its_own_and_it_need_not_be_send() {
    let (pool, gate) = (pool_of(3), Gate::new());
    let open = || Connection::open_in_memory().map(|db| Rc::new((db, thread::current().id())));
    let resource = pool.resource(open, |it| it.0.is_autocommit()).build().unwrap();
    let at_home = |it: &mut Rc<(Connection, _)>| Ok(it.1 == thread::current().id());
    let held = [(); 3].map(|()| gate.waiter()).map(|wait| query(&resource, move |it| (wait(), at_home(it)).1));
    gate.wait_for(3);
    gate.open();
    let tasks = Vec::from_iter(held.into_iter().chain((0..97).map(|_| query(&resource, at_home))));
    assert_eq!((all_of(tasks).join(), counts(&pool)), (Ok(vec![true; 100]), (3, 3, 0, 0)));
}

#[test]
fn resources_of_one_type_on_one_pool_stay_apart() {
    let (files, pool) = ([File::new(), File::new()], pool_of(1));
    let [first, second] = files.each_ref().map(|file| file.on(&pool));
    run(&first, "INSERT INTO items VALUES (1)").unwrap();
    let both =
        pool.try_supply_async(move || first.with(|one| second.with(|two| Ok::<_, Error>([count(one), count(two)]))));
    assert_eq!(both.join().unwrap(), [Ok(1), Ok(0)]);
}

#[test]
fn it_serves_maps_groups_and_stages() {
    let (file, pool) = (File::new(), pool_of(2));
    let database = file.on(&pool);
    let handle = database.clone();
    let insert = move |id: i64| handle.with(|db| db.execute("INSERT INTO items VALUES (?)", [id]));
    assert_eq!(Vec::from_iter(pool.map_blocking(0..20, insert)), vec![Ok(Ok(1)); 20]);

    let jobs = [(); 5].map(|()| database.clone()).map(|database| move || database.with(count));
    assert_eq!(pool.invoke_all(jobs, PATIENCE).join(), Ok(vec![Ok(20); 5]));

    let twice = query(&database, count).then_apply_async(&pool, move |first| database.with(count).map(|it| it + first));
    assert_eq!(twice.join(), Ok(Ok(40)));
    assert!(counts(&pool).1 <= 2, "{:?}", counts(&pool));
}

#[test]
fn a_job_that_times_out_leaves_no_transaction() {
    let (file, pool, gate) = (File::new(), pool_of(1), Gate::new());
    let (database, wait) = (file.on(&pool), gate.waiter());
    let slow = query(&database, move |db| db.execute_batch("BEGIN; INSERT INTO items VALUES (1)").map(|()| wait()));
    gate.wait_for(1);
    assert_eq!(slow.or_timeout(ms(1)).join(), Err(Error::TimedOut));
    gate.open();
    assert_eq!(query(&database, count).join(), Ok(0));
}

#[test]
fn outside_its_pools_jobs_it_opens_nothing() {
    let (file, pool) = (File::new(), pool_of(1));
    let database = file.on(&pool);
    let here = database.with(count);
    let on_another_pool = pool_of(1).try_supply_async(move || database.with(count)).join();
    for result in [here, on_another_pool] {
        assert_eq!(result.unwrap_err().to_string(), r#"a resource of pool "database" was used outside its jobs"#);
    }
    assert_eq!(counts(&pool), (0, 0, 0, 0));
}

#[cfg(feature = "web")]
#[tokio::test]
async fn it_serves_blocking_handlers() {
    use axum::extract::{Request, State};
    use axum::{Router, body, routing::get};
    use tower::ServiceExt;

    fn items(State(database): State<crate::Database>) -> Result<String, Error> {
        Ok(database.with(count)?.to_string())
    }
    let (file, pool) = (File::new(), pool_of(1));
    let app = Router::new().route("/", get(corepool::web::blocking(&pool, items))).with_state(file.on(&pool));
    for _ in 0..2 {
        let response = app.clone().oneshot(Request::new(body::Body::empty())).await.unwrap();
        assert_eq!(body::to_bytes(response.into_body(), 10).await.unwrap(), "0");
    }
    assert_eq!(counts(&pool), (1, 1, 0, 0));
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn it_serves_backlog_handlers() {
    use corepool::backlog::{Backlog, Delivery, SqliteStore};

    let (file, pool) = (File::new(), pool_of(1));
    let (database, store) = (file.on(&pool), SqliteStore::open(file.0.path().join("backlog.db")).await.unwrap());
    let handle = database.clone();
    let insert =
        move |id: i64, _: Delivery| handle.with(|db| db.execute("INSERT INTO items VALUES (?)", [id]).map(drop));
    let backlog = Backlog::builder("items", store).start(&pool, insert).unwrap();
    backlog.enqueue_all((0..20).collect()).await.unwrap();
    backlog.drained().await;
    backlog.shutdown().await.unwrap();
    assert_eq!((query(&database, count).await, counts(&pool)), (Ok(20), (1, 1, 0, 0)));
}
