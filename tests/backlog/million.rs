//! The memory of a process that drains a long backlog.

#![cfg(target_os = "linux")]

use crate::child::{Child, Event, Role};
use crate::conformance::{ROOMY, job};
use crate::place::{Place, on_both_stores};

on_both_stores!(a_million_jobs_drain_in_flat_memory);

const JOBS: u64 = 1_000_000;
const BATCH: u64 = 5_000;

async fn a_million_jobs_drain_in_flat_memory(place: Place) {
    let store = place.open().await;
    let batch = vec![job(format!("\"{}\"", "x".repeat(62))); BATCH as usize];
    for _batch in 0..JOBS / BATCH {
        store.append(batch.clone(), ROOMY).await.unwrap();
    }

    let (events, code) = Child::spawn(&place, Role::Measure { every: JOBS / 10 }).finish().await;
    assert_eq!(code, Some(0));
    let [Event::Memory { peak_kib: early, .. }, .., Event::Memory { jobs, id_sum, peak_kib: late }] = events[..] else {
        panic!("too few reports: {events:?}");
    };
    assert_eq!((jobs, id_sum), (JOBS, JOBS * (JOBS + 1) / 2));
    assert_eq!(store.status().await.unwrap().committed, JOBS + 1);
    println!("the peak was {early} KiB after a tenth of the jobs, and {late} KiB after all");
    // Keeping one word for each job would add 7 MiB, and loading the payloads 61.
    assert!(late - early < 6 << 10 && late < 56 << 10, "{events:?}");
}
