//! One result for many readers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, mem};

use super::chain::{self, promised};
use super::driver::run_woken_next;
use super::{Role, stage};
use crate::sync::Mutex;
use crate::task::{Error, Extras, JobRef, Poller, Reach, Sealed, Site, Stage, Task};
use crate::unwind;

/// A result that can be cloned and read any number of times. See [`share`](crate::StageExt::share).
///
/// Each clone is a stage of its own. A timeout or a cancellation ends that clone alone, and leaves
/// the source running for the others.
pub struct SharedTask<T> {
    source: Arc<Source<T>>,
    ticket: u64,
    copy: Task<T>,
}

struct Source<T> {
    site: Site,
    state: Mutex<State<T>>,
}

struct State<T> {
    result: Option<Result<T, Error>>,
    /// The stage that will store the result.
    feeder: Option<JobRef>,
    /// By ticket, so in the order in which they were made.
    copies: BTreeMap<u64, JobRef>,
    tickets: u64,
}

/// Lets a blocked `join` of a copy find the job behind it.
struct Feeder(Option<JobRef>);

impl Extras for Feeder {
    fn upstream(&self, reach: Reach, into: &mut Vec<JobRef>) {
        into.extend(self.0.iter().filter(|_| reach == Reach::Help).cloned());
    }
}

impl<T: Clone + Send + 'static> SharedTask<T> {
    pub(super) fn new(input: impl Stage<Value = T> + Send + 'static, site: Site) -> Self {
        let state = State { result: None, feeder: None, copies: BTreeMap::new(), tickets: 0 };
        let source = Arc::new(Source { site, state: Mutex::new(state) });
        let target = source.clone();
        let feeder = chain::after(Role::Relay, input, site, async move |_, result| {
            target.store(result);
            Ok(())
        });
        source.state.lock().feeder = feeder.job().cloned();
        Self::copy_of(source)
    }

    fn copy_of(source: Arc<Source<T>>) -> Self {
        let mut state = source.state.lock();
        let cell: JobRef = promised::<T, _>(Feeder(state.feeder.clone()), source.site);
        state.tickets += 1;
        let (ticket, result) = (state.tickets, state.result.clone());
        if result.is_none() {
            state.copies.insert(ticket, cell.clone());
        }
        drop(state);
        result.into_iter().for_each(|result| _ = cell.complete(result));
        Self { source, ticket, copy: Task::new(cell) }
    }
}

impl<T: Clone + Send + 'static> Source<T> {
    fn store(&self, result: Result<T, Error>) {
        let copy = || unwind::catch(|| result.clone()).unwrap_or_else(|panic| Err(Error::Panicked(panic)));
        let kept = copy();
        let mut state = self.state.lock();
        state.result = Some(kept);
        let copies = mem::take(&mut state.copies);
        drop(state);
        for cell in copies.into_values() {
            let result = copy();
            run_woken_next(|| _ = cell.complete(result));
        }
    }
}

impl<T: Clone + Send + 'static> Clone for SharedTask<T> {
    fn clone(&self) -> Self {
        Self::copy_of(self.source.clone())
    }
}

impl<T: 'static> Sealed<T> for SharedTask<T> {
    fn poll_stage(&mut self, poller: &mut Poller<'_>) -> Poll<Result<T, Error>> {
        self.copy.poll_stage(poller)
    }

    fn for_each_job(&self, visit: &mut dyn FnMut(&JobRef)) {
        self.copy.for_each_job(visit);
    }
}

stage!([T: 'static] SharedTask<T> => T);

impl<T> Drop for SharedTask<T> {
    fn drop(&mut self) {
        let _removed = self.source.state.lock().copies.remove(&self.ticket);
    }
}

impl<T> fmt::Debug for SharedTask<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTask").field("is_finished", &self.source.state.lock().result.is_some()).finish()
    }
}
