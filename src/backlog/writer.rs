//! Group commit: the enqueues that arrive during one append share the next.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::ready_queue::AppendGuard;
use super::store::{Appended, Limits, NewJob, Store, StoreError};

/// A group takes no further request once it has this many jobs or bytes.
const GROUP_JOBS: usize = 4096;
const GROUP_BYTES: usize = 8 << 20;

type Answer = Result<Vec<Appended>, StoreError>;

struct Request {
    jobs: Vec<NewJob>,
    reply: oneshot::Sender<Answer>,
    /// Marks the append as in flight. The request owns it, since the caller may stop waiting before the append ends.
    append_guard: Option<AppendGuard>,
}

impl Request {
    fn answer(self, answer: Answer) {
        drop(self.append_guard);
        drop(self.reply.send(answer));
    }
}

pub(super) struct Writer(mpsc::Sender<Request>);

impl Writer {
    pub(super) fn spawn(runtime: &Handle, store: Arc<dyn Store>, limits: Limits) -> Self {
        let (sender, mut requests) = mpsc::channel(GROUP_JOBS);
        runtime.spawn(async move {
            let mut last_group = 0;
            while let Some(first) = requests.recv().await {
                wait_for_more_requests(&requests, last_group).await;
                let group = gather(first, &mut requests);
                last_group = group.len();
                commit(&*store, group, limits).await;
            }
        });
        Self(sender)
    }

    pub(super) async fn append(&self, jobs: Vec<NewJob>, append_guard: Option<AppendGuard>) -> Answer {
        let (reply, answer) = oneshot::channel();
        drop(self.0.send(Request { jobs, reply, append_guard }).await);
        answer.await.unwrap_or_else(|_| Err(StoreError::unavailable("the backlog's runtime has shut down")))
    }
}

/// The callers that the last commit woke are likely to enqueue again. This yields to them for as long as requests keep
/// arriving, so that they share the next commit.
async fn wait_for_more_requests(requests: &mpsc::Receiver<Request>, last_group: usize) {
    while requests.len() + 1 < last_group {
        let before = requests.len();
        tokio::task::yield_now().await;
        if requests.len() == before {
            return;
        }
    }
}

fn gather(first: Request, requests: &mut mpsc::Receiver<Request>) -> Vec<Request> {
    let (mut group, mut jobs, mut bytes) = (Vec::new(), 0, 0);
    let mut next = Some(first);
    while let Some(request) = next {
        // Abandoned requests are skipped, or callers that time out and retry would flood a slow store with copies.
        if !request.reply.is_closed() {
            jobs += request.jobs.len();
            bytes += request.jobs.iter().map(|job| job.payload.len()).sum::<usize>();
            group.push(request);
        }
        next = if jobs < GROUP_JOBS && bytes < GROUP_BYTES { requests.try_recv().ok() } else { None };
    }
    group
}

async fn commit(store: &dyn Store, group: Vec<Request>, limits: Limits) {
    if group.len() > 1 {
        match store.append(group.iter().flat_map(|request| request.jobs.iter().cloned()).collect(), limits).await {
            Ok(appended) => {
                let mut appended = appended.into_iter();
                for request in group {
                    let share = appended.by_ref().take(request.jobs.len()).collect();
                    request.answer(Ok(share));
                }
                return;
            }
            // The whole group does not fit, but some of its requests may, so they are tried one by one.
            Err(StoreError::Full) => {}
            Err(error) => return group.into_iter().for_each(|request| request.answer(Err(error.clone()))),
        }
    }
    let mut outage = None;
    for mut request in group {
        // After an outage the remaining requests fail at once, since each call would take a whole timeout.
        let answer = match outage.clone() {
            Some(error) => Err(error),
            None => store.append(std::mem::take(&mut request.jobs), limits).await,
        };
        outage = answer.as_ref().err().filter(|error| !matches!(error, StoreError::Full)).cloned();
        request.answer(answer);
    }
}
