//! Group commit: the enqueues that arrive during one append share the next.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::desk::Storing;
use super::store::{Appended, Limits, NewJob, Store, StoreError};

/// A group takes no further request once it has this many jobs or bytes.
const GROUP_JOBS: usize = 4096;
const GROUP_BYTES: usize = 8 << 20;

type Answer = Result<Vec<Appended>, StoreError>;

struct Request {
    jobs: Vec<NewJob>,
    reply: oneshot::Sender<Answer>,
    /// Travels with the request, since the caller may stop waiting.
    storing: Option<Storing>,
}

impl Request {
    fn answer(self, answer: Answer) {
        drop(self.storing);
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
                await_company(&requests, last_group).await;
                let group = gather(first, &mut requests);
                last_group = group.len();
                commit(&*store, group, limits).await;
            }
        });
        Self(sender)
    }

    pub(super) async fn append(&self, jobs: Vec<NewJob>, storing: Option<Storing>) -> Answer {
        let (reply, answer) = oneshot::channel();
        drop(self.0.send(Request { jobs, reply, storing }).await);
        answer.await.unwrap_or_else(|_| Err(StoreError::unavailable("the backlog's runtime has shut down")))
    }
}

/// The callers that the last commit woke are likely to enqueue again. This lets them, for as long as they keep coming.
async fn await_company(requests: &mpsc::Receiver<Request>, last_group: usize) {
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
        // Callers that time out and try again would otherwise bury a slow store under copies.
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
            // Some of them may fit.
            Err(StoreError::Full) => {}
            Err(error) => return group.into_iter().for_each(|request| request.answer(Err(error.clone()))),
        }
    }
    let mut outage = None;
    for mut request in group {
        // Each call to a store that has stopped answering would take a whole timeout.
        let answer = match outage.clone() {
            Some(error) => Err(error),
            None => store.append(std::mem::take(&mut request.jobs), limits).await,
        };
        outage = answer.as_ref().err().filter(|error| !matches!(error, StoreError::Full)).cloned();
        request.answer(answer);
    }
}
