//! Who changed what, in a file that each write replaces whole.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::edit::Target;
use crate::config::{Error, FileSource, Source};

const FORMAT: u32 = 1;
const RECORDS_KEPT: usize = 1000;
/// A write is tried this often, since other consoles may be writing the same file.
const TRIES: usize = 8;

pub(super) struct History {
    file: FileSource,
    /// Makes this console's writes take turns, so that they can conflict only with other consoles'.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    format: u32,
    records: R,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: u64,
    /// Seconds since 1970.
    pub(super) at: u64,
    pub(super) user: String,
    pub(super) service: String,
    pub(super) target: Target,
    pub(super) changes: Vec<Change>,
    /// The record that this one undoes.
    pub(super) reverts: Option<u64>,
    /// A record is written before its change, so that a crash cannot hide one. It is confirmed after.
    pub(super) is_confirmed: bool,
}

/// One key's old and new value. `None` means that the document does not have the key.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) key: String,
    pub(super) old: Option<String>,
    pub(super) new: Option<String>,
}

impl History {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { file: FileSource::new(path), turn: tokio::sync::Mutex::default() }
    }

    /// Reads the records, the oldest first.
    pub(super) async fn records(&self) -> Result<Vec<Record>, Error> {
        Ok(self.load().await?.0)
    }

    /// Appends a record, and returns the id that it was given.
    pub(super) async fn add(&self, record: &Record) -> Result<u64, Error> {
        self.change(|records| {
            let id = records.last().map_or(1, |last| last.id.saturating_add(1));
            records.push(Record { id, ..record.clone() });
            records.drain(..records.len().saturating_sub(RECORDS_KEPT));
            id
        })
        .await
    }

    pub(super) async fn confirm(&self, id: u64) -> Result<(), Error> {
        self.change(|records| records.iter_mut().filter(|it| it.id == id).for_each(|it| it.is_confirmed = true)).await
    }

    pub(super) async fn withdraw(&self, id: u64) -> Result<(), Error> {
        self.change(|records| records.retain(|record| record.id != id)).await
    }

    async fn load(&self) -> Result<(Vec<Record>, Option<String>), Error> {
        let Some(file) = self.file.read().await? else { return Ok((Vec::new(), None)) };
        if file.text().trim().is_empty() {
            return Ok((Vec::new(), Some(file.version().to_owned())));
        }
        let unusable = |why: String| Error::Source(format!("{} {why}; it is left as it is", self.file));
        let damaged = |error| unusable(format!("is damaged: {error}"));
        let Stored { format, records: serde::de::IgnoredAny } = serde_json::from_str(file.text()).map_err(damaged)?;
        if format != FORMAT {
            return Err(unusable(format!("has format {format}, and this build reads {FORMAT}")));
        }
        let Stored { records, .. } = serde_json::from_str(file.text()).map_err(damaged)?;
        Ok((records, Some(file.version().to_owned())))
    }

    async fn change<T>(&self, change: impl Fn(&mut Vec<Record>) -> T) -> Result<T, Error> {
        let _turn = self.turn.lock().await;
        for _ in 0..TRIES {
            let (mut records, version) = self.load().await?;
            let result = change(&mut records);
            let text = serde_json::to_string(&Stored { format: FORMAT, records }).expect("records are plain data");
            match self.file.publish(&text, version.as_deref()).await {
                Err(Error::Conflict) => {}
                written => return written.map(|()| result),
            }
        }
        Err(Error::Conflict)
    }
}
