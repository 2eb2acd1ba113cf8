//! Real queries that a timeout stops. Run with `--nocapture` to see how soon.

use std::sync::mpsc;
use std::time::Instant;

use corepool::{Error, Queue, on_cancel};
use postgres::NoTls;
use postgres::error::SqlState;
use rusqlite::{Connection, ErrorCode};

use crate::postgres_server::PostgresServer;
use crate::support::*;

const ROUNDS: usize = 20;

/// Times `query` out once it `is_running`, again and again, and checks each outcome.
fn time_out<C: Send + 'static, T: Send + 'static>(
    database: &str,
    connect: impl Fn() -> C,
    query: impl Fn(&mut C) -> T + Clone + Send + 'static,
    mut is_running: impl FnMut() -> bool,
    check: impl Fn(&mut C, T),
) {
    let (pool, timeout, mut delays) = (fixed_pool(1, Queue::unbounded()), ms(10), Vec::new());
    for _ in 0..ROUNDS {
        let (mut connection, query, (report, reports)) = (connect(), query.clone(), mpsc::channel());
        let task = pool.supply_async(move || report.send((query(&mut connection), Instant::now(), connection)).is_ok());
        eventually("the query runs", &mut is_running);
        let expiry = Instant::now() + timeout;
        assert_eq!(task.or_timeout(timeout).join(), Err(Error::TimedOut));
        let (outcome, stopped, mut connection) = reports.recv_timeout(PATIENCE).expect("the query was not stopped");
        check(&mut connection, outcome);
        delays.push(stopped - expiry);
    }
    delays.sort();
    println!(
        "{database} stopped {:?} after the timeout (median), and at worst {:?}",
        delays[ROUNDS / 2],
        delays[ROUNDS - 1]
    );
}

#[test]
fn a_timeout_interrupts_a_sqlite_query() {
    const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i = 1";
    let (first_row, first_rows) = mpsc::channel();
    let query = move |db: &mut Connection| {
        let handle = db.get_interrupt_handle();
        let _guard = on_cancel(move || handle.interrupt());
        let mut statement = db.prepare(ENDLESS)?;
        statement.query_map([], |_| Ok(first_row.send(()).is_ok()))?.collect::<Result<Vec<_>, _>>()
    };
    let is_running = || first_rows.try_recv().is_ok();
    time_out(
        "SQLite",
        || Connection::open_in_memory().unwrap(),
        query,
        is_running,
        |db, outcome| {
            assert_eq!(outcome.unwrap_err().sqlite_error_code(), Some(ErrorCode::OperationInterrupted));
            assert_eq!(db.query_row("SELECT 7", [], |row| row.get(0)), Ok(7));
        },
    );
}

#[test]
fn a_timeout_interrupts_a_postgres_query() {
    let server = PostgresServer::start();
    let query = |db: &mut postgres::Client| {
        let token = db.cancel_token();
        let _guard = on_cancel(move || token.cancel_query(NoTls).unwrap());
        db.batch_execute("SELECT pg_sleep(3600)")
    };
    let mut observer = server.connect();
    let is_running =
        || !observer.query("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'", &[]).unwrap().is_empty();
    // The server acts on a request to cancel in its own time, and may do so twice, so no connection is used again.
    time_out(
        "PostgreSQL",
        || server.connect(),
        query,
        is_running,
        |_, outcome| {
            assert_eq!(outcome.unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
        },
    );
}
