//! Opening the database: its format, and the settings that make it durable.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::backlog::StoreError;

const FORMAT: u32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"cpbl");

/// The pause between tries for the lock. SQLite's own pauses grow to 100 ms, which lets a busy process starve the
/// others.
const BUSY_PAUSE: Duration = Duration::from_micros(500);
const BUSY_PAUSES: i32 = 20_000;

/// An error on SQLite's thread. It is private, so that no type of rusqlite's is in the API.
pub(super) enum Failure {
    Sqlite(rusqlite::Error),
    Store(StoreError),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Sqlite(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => not_a_backlog(),
            Failure::Sqlite(error) => Self::unavailable(error),
            Failure::Store(error) => error,
        }
    }
}

fn not_a_backlog() -> StoreError {
    StoreError::Unsuitable("the file is not a corepool backlog: choose another path".to_owned())
}

/// The path of a file that goes with the database.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// `path` must be absolute, or SQLite could take it for a URI or `:memory:`.
pub(super) fn open(path: &Path, may_create: bool) -> Result<Connection, Failure> {
    let (is_new, has_log) = (!path.exists(), beside(path, "-wal").exists());
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, may_create);
    let mut connection = Connection::open_with_flags(path, flags)?;
    if is_new {
        keep_private(path).map_err(|error| Failure::Store(StoreError::unavailable(error)))?;
    }
    connection.busy_handler(Some(pause))?;

    // The file may turn out not to be a backlog. Closing it must then not checkpoint its write-ahead log into it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let needs_schema = is_blank(&connection)?;
    if needs_schema && !may_create {
        return Err(Failure::Store(not_a_backlog()));
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    // Without `fullfsync`, macOS leaves a commit in the drive's cache.
    connection
        .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 8388608")?;
    if needs_schema {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have created the schema since the check above.
        if is_blank(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    // SQLite does not call the busy handler for every lock that this needs.
    for pauses in 0.. {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && pause(pauses * 100) => {}
            outcome => {
                outcome?;
                break;
            }
        }
    }
    Ok(connection)
}

fn pause(pauses: i32) -> bool {
    thread::sleep(BUSY_PAUSE);
    pauses < BUSY_PAUSES
}

/// Whether the database is empty. One that is neither that nor a backlog of this format is an error.
fn is_blank(connection: &Connection) -> Result<bool, Failure> {
    let query = "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id";
    match connection.query_row(query, [], |row| <(i32, u32)>::try_from(row))? {
        (0, 0) => Ok(true),
        (APPLICATION_ID, _) => check_format(connection).map(|()| false),
        _ => Err(Failure::Store(not_a_backlog())),
    }
}

/// Checks the format's version. It runs in every transaction, since a newer program may upgrade the file while this one
/// has it open.
pub(super) fn check_format(connection: &Connection) -> Result<(), Failure> {
    match connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))? {
        FORMAT => Ok(()),
        0 => Err(Failure::Store(not_a_backlog())),
        found => Err(Failure::Store(StoreError::NewerFormat { found, supported: FORMAT })),
    }
}

/// Lets only the owner read the file, since jobs may hold personal data. SQLite gives its other files the same mode.
fn keep_private(path: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    path.metadata().map(drop)
}
