//! The thread that owns the connection. Writes that arrive during one commit share the next.

use std::iter;
use std::sync::mpsc;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::file::{Failure, check_format};
use super::lock_file::LockFile;
use super::tables::Tables;
use crate::backlog::StoreError;

const MAX_GROUP: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) trait Call: Send {
    fn access(&self) -> Access;
    /// Does the call's work inside a transaction. It may be called again after a rollback.
    fn run(&mut self, tables: &mut Tables<'_>) -> rusqlite::Result<()>;
    fn finish(self: Box<Self>, committed: Result<(), StoreError>);
}

struct Pending<F, T> {
    access: Access,
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T, StoreError>>,
}

pub(super) fn call<T, F>(access: Access, work: F, reply: oneshot::Sender<Result<T, StoreError>>) -> Box<dyn Call>
where
    T: Send + 'static,
    F: Fn(&mut Tables<'_>) -> rusqlite::Result<T> + Send + 'static,
{
    Box::new(Pending { access, work, value: None, reply })
}

impl<T: Send, F: Fn(&mut Tables<'_>) -> rusqlite::Result<T> + Send> Call for Pending<F, T> {
    fn access(&self) -> Access {
        self.access
    }

    fn run(&mut self, tables: &mut Tables<'_>) -> rusqlite::Result<()> {
        self.value = Some((self.work)(tables)?);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<(), StoreError>) {
        let Self { value, reply, .. } = *self;
        if let Some(answer) = committed.map(|()| value).transpose() {
            drop(reply.send(answer));
        }
    }
}

/// Serves calls until every sender is gone.
pub(super) fn serve(mut connection: Connection, lock_file: &LockFile, calls: &mpsc::Receiver<Box<dyn Call>>) {
    while let Ok(first) = calls.recv() {
        let group = iter::once(first).chain(calls.try_iter()).take(MAX_GROUP);
        let (reads, writes) = group.partition(|call| call.access() == Access::Read);
        commit(&mut connection, lock_file, TransactionBehavior::Deferred, reads);
        commit(&mut connection, lock_file, TransactionBehavior::Immediate, writes);
    }
}

fn commit(connection: &mut Connection, lock_file: &LockFile, lock: TransactionBehavior, mut group: Vec<Box<dyn Call>>) {
    if group.is_empty() {
        return;
    }
    let mut has_lock = false;
    let outcome = (|| -> Result<bool, Failure> {
        let transaction = connection.transaction_with_behavior(lock)?;
        has_lock = true;
        check_format(&transaction)?;
        let mut tables = Tables::load(&transaction)?;
        group.iter_mut().try_for_each(|call| call.run(&mut tables))?;
        let wakes_consumers = tables.save()?;
        transaction.commit()?;
        Ok(wakes_consumers)
    })();
    match outcome {
        Ok(wakes_consumers) => {
            group.into_iter().for_each(|call| call.finish(Ok(())));
            if wakes_consumers {
                lock_file.notify();
            }
        }
        Err(failure) => {
            if has_lock && matches!(lock, TransactionBehavior::Immediate) {
                // The disk may be full. A checkpoint empties the write-ahead log, which can then be reused without
                // growing.
                drop(connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
            }
            if has_lock && group.len() > 1 {
                // Each call is retried alone, so that an append that does not fit cannot fail the acknowledgements that
                // make room.
                group.into_iter().for_each(|call| commit(connection, lock_file, lock, vec![call]));
            } else {
                let error = StoreError::from(failure);
                group.into_iter().for_each(|call| call.finish(Err(error.clone())));
            }
        }
    }
}
