//! Reading a backlog without waiting for its store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clipped;
use crate::backlog::{Monitor, Status};
use crate::console::snapshot::{BacklogState, BacklogStatus, DeadLetter};

const MOST_LETTERS: usize = 50;
/// The list is fetched again after this long even if the count is unchanged, since new letters may replace purged ones.
const LIST_LIFE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) struct WatchedBacklog {
    monitor: Monitor,
    list: Arc<Mutex<List>>,
}

#[derive(Default)]
struct List {
    letters: Vec<DeadLetter>,
    /// The number of dead letters at the last listing, and its time.
    listed: Option<(u64, Instant)>,
    fetching: Option<tokio::task::AbortHandle>,
}

impl WatchedBacklog {
    pub(super) fn new(monitor: Monitor) -> Self {
        Self { monitor, list: Arc::default() }
    }

    pub(super) fn read(&self) -> BacklogState {
        let status = self.monitor.latest().and_then(Result::ok);
        let shown = |Status { depth, claimed, dead, age, committed, .. }| BacklogStatus {
            depth,
            claimed,
            dead,
            committed,
            age_seconds: age.as_secs_f64(),
        };
        BacklogState {
            name: self.monitor.name().to_owned(),
            max_jobs: self.monitor.max_jobs(),
            status: status.map(shown),
            dead_letters: status.filter(|it| it.dead > 0).map(|it| self.letters(it.dead)).unwrap_or_default(),
        }
    }

    /// Returns the cached list. If that is out of date, it starts a fetch whose result a later snapshot shows.
    fn letters(&self, dead: u64) -> Vec<DeadLetter> {
        let mut list = self.list.lock();
        let is_current = list.listed.is_some_and(|(count, at)| count == dead && at.elapsed() < LIST_LIFE);
        if !is_current && list.fetching.as_ref().is_none_or(|task| task.is_finished()) {
            list.listed = Some((dead, Instant::now()));
            list.fetching = Some(tokio::spawn(self.clone().fetch()).abort_handle());
        }
        list.letters.clone()
    }

    async fn fetch(self) {
        let Ok(letters) = self.monitor.dead_letters(0, MOST_LETTERS).await else { return };
        let shown = |letter: &crate::backlog::DeadLetter| DeadLetter {
            id: letter.id,
            attempts: letter.attempts,
            bytes: letter.payload.len() as u64,
            error: clipped(&letter.error),
        };
        self.list.lock().letters = letters.iter().map(shown).collect();
    }
}
