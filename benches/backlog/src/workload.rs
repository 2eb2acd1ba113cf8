//! What both contestants do. Each is a program: `PROGRAM STORE LOCATION WORKLOAD [TUNING...]` prints the seconds taken.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sms {
    pub to: String,
    pub text: String,
}

fn sms(number: usize) -> Sms {
    Sms { to: format!("+1555{number:07}"), text: "Your parcel is on its way and should reach you tomorrow.".into() }
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub jobs: usize,
    /// Tasks that enqueue at once. Each awaits one call before it makes the next.
    pub producers: usize,
    /// Jobs in a call.
    pub batch: usize,
    /// Whether jobs run meanwhile, and the clock stops only when the last is acknowledged.
    pub is_end_to_end: bool,
}

pub const WORKLOADS: [Workload; 5] = [
    Workload { name: "enqueue, 1 caller", jobs: 500, producers: 1, batch: 1, is_end_to_end: false },
    Workload { name: "enqueue, 64 callers", jobs: 3_200, producers: 64, batch: 1, is_end_to_end: false },
    Workload { name: "enqueue, batches of 1,000", jobs: 30_000, producers: 1, batch: 1_000, is_end_to_end: false },
    Workload { name: "end to end, 64 callers", jobs: 3_200, producers: 64, batch: 1, is_end_to_end: true },
    Workload { name: "end to end, batches of 1,000", jobs: 30_000, producers: 1, batch: 1_000, is_end_to_end: true },
];

impl Workload {
    pub fn named(name: &str) -> Self {
        WORKLOADS.into_iter().find(|workload| workload.name == name).expect("no such workload")
    }

    /// Times the producers and then `finish`. `enqueue` must not return before its jobs are durable.
    pub async fn time<F>(
        self,
        enqueue: impl Fn(Vec<Sms>) -> F + Clone + Send + 'static,
        finish: impl Future,
    ) -> Duration
    where
        F: Future<Output = ()> + Send,
    {
        let start = Instant::now();
        let mut producers = tokio::task::JoinSet::new();
        let share = self.jobs / self.producers;
        for producer in 0..self.producers {
            let enqueue = enqueue.clone();
            producers.spawn(async move {
                for first in (producer * share..(producer + 1) * share).step_by(self.batch) {
                    enqueue((first..first + self.batch).map(sms).collect()).await;
                }
            });
        }
        producers.join_all().await;
        finish.await;
        start.elapsed()
    }
}
