//! What the documentation of `Store` promises, asked of both stores.

use std::sync::Arc;
use std::time::{Duration, Instant};

use corepool::backlog::store::Appended::{Duplicate, Stored};
use corepool::backlog::store::Verdict::{Acknowledge, Bury, Isolate, Release, Retry};
use corepool::backlog::store::{Claimed, Limits, NewJob, Verdict};
use corepool::backlog::{DeadLetter, Status, Store, StoreError};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::place::{Place, on_both_stores};
use crate::support::{HOUR, PATIENCE, ms};

on_both_stores! {
    a_new_store_is_empty,
    ids_rise_by_one_and_are_never_used_again,
    any_bytes_come_back_unchanged,
    a_batch_that_does_not_fit_stores_nothing,
    a_key_is_taken_while_unfinished_or_retained,
    claims_stop_at_the_count_and_at_the_bytes,
    a_lapsed_claim_is_good_until_it_is_taken_over,
    renewal_moves_the_end_of_a_lease,
    a_verdict_makes_its_claim_stale,
    jobs_that_come_back_go_first_in_order_of_id,
    a_retry_waits_out_its_delay,
    the_isolation_mark_lasts_until_another_verdict,
    the_committed_offset_stops_at_the_first_unfinished_job,
    dead_letters_are_listed_retried_and_purged,
    waiting_ends_when_another_process_or_time_frees_a_job,
    waiting_does_not_spin_when_nothing_is_claimable,
    large_calls_and_extreme_numbers_work,
    rivals_never_get_the_same_job,
}

pub const ROOMY: Limits = Limits { max_jobs: u64::MAX, key_retention: HOUR };
const LAPSED: Duration = Duration::ZERO;

pub fn job(payload: impl Into<Vec<u8>>) -> NewJob {
    NewJob { payload: payload.into(), key: None }
}

pub fn keyed(key: &str) -> NewJob {
    NewJob { payload: key.into(), key: Some(key.into()) }
}

pub async fn append(store: &dyn Store, count: usize) {
    store.append((0..count).map(|n| job(n.to_string())).collect(), ROOMY).await.unwrap();
}

pub async fn claim(store: &dyn Store, count: usize, lease: Duration) -> Vec<Claimed> {
    store.claim(count, usize::MAX, lease).await.unwrap()
}

#[track_caller]
pub fn only<T: std::fmt::Debug>(mut items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "{items:?}");
    items.remove(0)
}

pub async fn settle(store: &dyn Store, jobs: &[Claimed], verdict: Verdict) {
    assert_eq!(store.settle(jobs.iter().map(|job| (job.claim, verdict.clone())).collect()).await.unwrap(), []);
}

pub fn ids(jobs: &[Claimed]) -> Vec<u64> {
    jobs.iter().map(|job| job.claim.id).collect()
}

/// The status without the age, which is never the same twice.
pub async fn counts(store: &dyn Store) -> Status {
    Status { age: Duration::ZERO, ..store.status().await.unwrap() }
}

/// Claims as a consumer does. The waits are too long to end by themselves.
async fn next_job(store: Arc<dyn Store>) -> Claimed {
    let look = async {
        loop {
            store.wait(HOUR).await.unwrap();
            if let Some(job) = claim(&*store, 1, HOUR).await.pop() {
                return job;
            }
        }
    };
    timeout(PATIENCE / 4, look).await.expect("the wait did not end")
}

/// Lets 3,000 jobs with short-lived keys pass 300 that never finish.
pub async fn pass_stuck_jobs(store: &dyn Store) {
    let forgetful = Limits { key_retention: Duration::ZERO, ..ROOMY };
    let stuck = || (0..300).map(|n| keyed(&format!("stuck {n}"))).collect();
    store.append(stuck(), forgetful).await.unwrap();
    settle(store, &claim(store, 300, HOUR).await, Retry(HOUR)).await;
    for batch in 0..100 {
        store.append((0..30).map(|n| keyed(&format!("{batch}/{n}"))).collect(), forgetful).await.unwrap();
        settle(store, &claim(store, 30, HOUR).await, Acknowledge).await;
        // Stores count whole milliseconds.
        tokio::time::sleep(ms(1)).await;
    }
    assert_eq!(store.append(stuck(), forgetful).await.unwrap(), Vec::from_iter((1..=300).map(Duplicate)));
}

async fn a_new_store_is_empty(place: Place) {
    let store = &*place.open().await;
    assert_eq!(store.append(vec![], ROOMY).await.unwrap(), []);
    assert_eq!(claim(store, 10, HOUR).await, []);
    assert_eq!(store.renew(vec![], HOUR).await.unwrap(), []);
    assert_eq!(store.settle(vec![]).await.unwrap(), []);
    assert_eq!(store.dead_letters(0, 10).await.unwrap(), []);
    assert_eq!((store.retry_dead(vec![]).await.unwrap(), store.purge_dead(vec![]).await.unwrap()), (0, 0));
    assert_eq!(store.status().await.unwrap(), Status { committed: 1, next_id: 1, ..Status::default() });
}

async fn ids_rise_by_one_and_are_never_used_again(place: Place) {
    let store = place.open().await;
    assert_eq!(store.append(vec![job("a"), job("b")], ROOMY).await.unwrap(), [Stored(1), Stored(2)]);
    settle(&*store, &claim(&*store, 2, HOUR).await, Acknowledge).await;
    drop(store);
    assert_eq!(place.open().await.append(vec![job("c")], ROOMY).await.unwrap(), [Stored(3)]);
}

async fn any_bytes_come_back_unchanged(place: Place) {
    let store = &*place.open().await;
    let payloads = [vec![], (0..=255).collect(), b"12".to_vec(), vec![7; 2 << 20]];
    store.append(payloads.iter().cloned().map(job).collect(), ROOMY).await.unwrap();
    let claimed = claim(store, 10, HOUR).await;
    assert!(claimed.iter().map(|job| &job.payload).eq(&payloads));

    settle(store, &claimed, Bury("naïve\0\r\n".into())).await;
    let letters = store.dead_letters(0, 10).await.unwrap();
    assert!(letters.iter().map(|letter| &letter.payload).eq(&payloads));
    assert_eq!(letters[0].error, "naïve\0\r\n");
    store.retry_dead(ids(&claimed)).await.unwrap();
    assert!(claim(store, 10, HOUR).await.iter().map(|job| &job.payload).eq(&payloads));
}

async fn a_batch_that_does_not_fit_stores_nothing(place: Place) {
    let (store, three) = (&*place.open().await, Limits { max_jobs: 3, ..ROOMY });
    store.append(vec![keyed("a"), keyed("b")], three).await.unwrap();
    settle(store, &claim(store, 1, HOUR).await, Bury("a dead letter takes room too".into())).await;

    assert!(matches!(store.append(vec![keyed("c"), keyed("d")], three).await, Err(StoreError::Full)));
    assert_eq!(store.append(vec![keyed("b"), keyed("d")], three).await.unwrap(), [Duplicate(2), Stored(3)]);
    assert_eq!(store.append(vec![keyed("d")], three).await.unwrap(), [Duplicate(3)]);
    store.purge_dead(vec![1]).await.unwrap();
    assert_eq!(store.append(vec![keyed("c")], three).await.unwrap(), [Stored(4)]);
}

async fn a_key_is_taken_while_unfinished_or_retained(place: Place) {
    let (store, forgetful) = (&*place.open().await, Limits { key_retention: Duration::ZERO, ..ROOMY });
    let batch = vec![keyed(""), job(""), keyed(""), job("")];
    assert_eq!(store.append(batch, forgetful).await.unwrap(), [Stored(1), Stored(2), Duplicate(1), Stored(3)]);
    let claimed = claim(store, 3, HOUR).await;
    assert_eq!(store.append(vec![keyed("")], forgetful).await.unwrap(), [Duplicate(1)]);
    settle(store, &claimed, Acknowledge).await;
    assert_eq!(store.append(vec![keyed("")], forgetful).await.unwrap(), [Stored(4)]);

    store.append(vec![keyed("kept")], ROOMY).await.unwrap();
    settle(store, &claim(store, 2, HOUR).await, Acknowledge).await;
    assert_eq!(place.open().await.append(vec![keyed("kept")], ROOMY).await.unwrap(), [Duplicate(5)]);
}

async fn claims_stop_at_the_count_and_at_the_bytes(place: Place) {
    let store = &*place.open().await;
    store.append([10, 10, 10, 100, 1, 1, 1].map(|size| job(vec![0; size])).into(), ROOMY).await.unwrap();
    // The second round is of jobs that were handed out before.
    for _round in 0..2 {
        let mut all = Vec::new();
        for (max_jobs, max_bytes, expected) in [(0, 9, &[][..]), (9, 20, &[1, 2]), (9, 11, &[3, 4]), (2, 99, &[5, 6])] {
            let claimed = store.claim(max_jobs, max_bytes, HOUR).await.unwrap();
            assert_eq!(ids(&claimed), expected);
            all.extend(claimed);
        }
        settle(store, &all, Release).await;
    }
}

async fn a_lapsed_claim_is_good_until_it_is_taken_over(place: Place) {
    let (store, rival) = (&*place.open().await, &*place.open().await);
    append(store, 3).await;
    let old = claim(store, 3, LAPSED).await;
    assert!(old.iter().all(|job| job.attempt == 1 && !job.lapsed && !job.isolated));
    assert_eq!(counts(store).await.claimed, 0);

    let new = only(claim(rival, 1, HOUR).await);
    assert_eq!((new.claim.id, new.attempt, new.failures, new.lapsed), (1, 2, 0, true));
    assert_eq!(store.renew(vec![old[0].claim, old[1].claim], HOUR).await.unwrap(), [old[0].claim]);
    for verdict in [Acknowledge, Retry(LAPSED), Bury("late".into()), Release, Isolate] {
        assert_eq!(store.settle(vec![(old[0].claim, verdict)]).await.unwrap(), [old[0].claim]);
    }
    settle(store, &old[2..], Acknowledge).await;

    assert_eq!(claim(rival, 3, HOUR).await, []);
    assert_eq!(counts(store).await, Status { depth: 2, claimed: 2, committed: 1, next_id: 4, ..Status::default() });
    settle(rival, &[new], Acknowledge).await;
}

async fn renewal_moves_the_end_of_a_lease(place: Place) {
    let store = &*place.open().await;
    append(store, 1).await;
    let first = only(claim(store, 1, LAPSED).await);
    assert_eq!(store.renew(vec![first.claim], HOUR).await.unwrap(), []);
    assert_eq!(claim(store, 1, HOUR).await, []);
    assert_eq!(store.renew(vec![first.claim], LAPSED).await.unwrap(), []);
    assert_eq!(only(claim(store, 1, HOUR).await).attempt, 2, "a renewal is no attempt");
}

async fn a_verdict_makes_its_claim_stale(place: Place) {
    let store = &*place.open().await;
    append(store, 4).await;
    let claims: Vec<_> = claim(store, 4, HOUR).await.iter().map(|job| job.claim).collect();
    let verdicts = claims.iter().copied().zip([Acknowledge, Retry(HOUR), Bury("no".into()), Release]);
    let again = || claims.iter().map(|&claim| (claim, Acknowledge));
    assert_eq!(store.settle(verdicts.chain(again()).collect()).await.unwrap(), claims);
    assert_eq!(store.settle(again().collect()).await.unwrap(), claims);
    assert_eq!(store.renew(claims.clone(), HOUR).await.unwrap(), claims);

    // The released job has its old attempt again, but not its old token.
    assert_eq!(only(claim(store, 4, HOUR).await).attempt, 1);
    assert_eq!(store.settle(again().collect()).await.unwrap(), claims);
    assert_eq!(counts(store).await, Status { depth: 2, claimed: 1, dead: 1, committed: 2, next_id: 5, age: LAPSED });
}

async fn jobs_that_come_back_go_first_in_order_of_id(place: Place) {
    let store = &*place.open().await;
    append(store, 13).await;
    let held = claim(store, 11, HOUR).await;
    settle(store, &held[10..], Release).await;
    store.renew(vec![held[9].claim], LAPSED).await.unwrap();
    settle(store, &held[8..9], Retry(LAPSED)).await;
    settle(store, &held[1..2], Release).await;

    let seen: Vec<_> = claim(store, 5, HOUR).await.iter().map(|job| (job.claim.id, job.attempt, job.lapsed)).collect();
    assert_eq!(seen, [(2, 1, false), (9, 2, false), (10, 2, true), (11, 1, false), (12, 1, false)]);
}

async fn a_retry_waits_out_its_delay(place: Place) {
    let store = place.open().await;
    append(&*store, 2).await;
    let held = claim(&*store, 2, LAPSED).await;
    settle(&*store, &held[..1], Retry(HOUR)).await;
    let start = Instant::now();
    settle(&*store, &held[1..], Retry(ms(300))).await;

    let retried = next_job(store.clone()).await;
    assert_eq!((retried.claim.id, retried.attempt, retried.failures, retried.lapsed), (2, 2, 1, false));
    // Stores count whole milliseconds.
    assert!(start.elapsed() >= ms(298));
    let age = store.status().await.unwrap().age;
    assert!(ms(298) <= age && age < HOUR, "{age:?}");
}

async fn the_isolation_mark_lasts_until_another_verdict(place: Place) {
    let store = &*place.open().await;
    append(store, 1).await;
    for verdict in [Release, Retry(LAPSED)] {
        let first = claim(store, 1, HOUR).await;
        assert!(!first[0].isolated);
        settle(store, &first, Isolate).await;
        assert_eq!(claim(store, 1, HOUR).await, []);
        assert_eq!(store.renew(vec![first[0].claim], LAPSED).await.unwrap(), []);
        assert!(only(claim(store, 1, LAPSED).await).isolated);
        let third = claim(store, 1, HOUR).await;
        assert!(third[0].isolated);
        settle(store, &third, verdict).await;
    }
    assert!(!only(claim(store, 1, HOUR).await).isolated);
}

async fn the_committed_offset_stops_at_the_first_unfinished_job(place: Place) {
    let store = place.open().await;
    append(&*store, 5).await;
    let held = claim(&*store, 4, LAPSED).await;
    settle(&*store, &held[..1], Bury("finished too".into())).await;
    settle(&*store, &held[2..], Acknowledge).await;
    drop(store);

    let store = &*place.open().await;
    assert_eq!(counts(store).await, Status { depth: 2, dead: 1, committed: 2, next_id: 6, ..Status::default() });
    let rest = claim(store, 5, HOUR).await;
    assert_eq!(ids(&rest), [2, 5]);
    settle(store, &rest, Acknowledge).await;
    assert_eq!(store.status().await.unwrap(), Status { dead: 1, committed: 6, next_id: 6, ..Status::default() });
}

async fn dead_letters_are_listed_retried_and_purged(place: Place) {
    let store = &*place.open().await;
    append(store, 12).await;
    claim(store, 11, LAPSED).await;
    settle(store, &claim(store, 11, HOUR).await, Bury("no signal".into())).await;
    let letter = |id: u64| {
        let payload = (id - 1).to_string().into();
        DeadLetter { id, payload, attempts: 2, error: "no signal".into() }
    };
    assert_eq!(store.dead_letters(8, 2).await.unwrap(), [letter(9), letter(10)]);
    assert_eq!(store.dead_letters(0, 0).await.unwrap(), []);

    assert_eq!(store.retry_dead(vec![3, 12, 99, 1, 3]).await.unwrap(), 2);
    assert_eq!(store.purge_dead(vec![1, 2, 2, 12, 4, 5, 6, 7, 8, 9, 10]).await.unwrap(), 8);
    assert_eq!(store.dead_letters(0, 99).await.unwrap(), [letter(11)]);
    let seen: Vec<_> =
        claim(store, 9, HOUR).await.into_iter().map(|job| (job.claim.id, job.attempt, job.payload)).collect();
    assert_eq!(seen, [(12, 1, b"11".into()), (13, 1, b"2".into()), (14, 1, b"0".into())]);
}

async fn waiting_ends_when_another_process_or_time_frees_a_job(place: Place) {
    let (store, other) = (place.open().await, &*place.open().await);
    // Each waiter gets a moment in which to end too early.
    #[expect(clippy::async_yields_async, reason = "the caller frees a job before it awaits the waiter")]
    let waiter = async || {
        let mut waiter = tokio::spawn(next_job(store.clone()));
        assert!(timeout(ms(100), &mut waiter).await.is_err());
        waiter
    };

    let (next, ()) = (waiter().await, append(other, 1).await);
    let held = next.await.unwrap();
    let (next, ()) = (waiter().await, settle(other, &[held], Release).await);
    let held = next.await.unwrap();
    let (next, ()) = (waiter().await, settle(other, &[held], Retry(ms(50))).await);
    let held = next.await.unwrap();
    let (next, _) = (waiter().await, other.renew(vec![held.claim], ms(50)).await.unwrap());
    settle(other, &[next.await.unwrap()], Bury("for now".into())).await;
    let (next, _) = (waiter().await, other.retry_dead(vec![1]).await.unwrap());
    assert_eq!(next.await.unwrap().claim.id, 2);

    append(other, 1).await;
    for _call in 0..2 {
        timeout(PATIENCE / 4, store.wait(HOUR)).await.expect("a job is claimable already").unwrap();
    }
}

async fn waiting_does_not_spin_when_nothing_is_claimable(place: Place) {
    let store = &*place.open().await;
    append(store, 2).await;
    settle(store, &claim(store, 2, HOUR).await[..1], Retry(HOUR)).await;
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < ms(300) {
        timeout(PATIENCE / 4, store.wait(ms(100))).await.expect("the timeout was ignored").unwrap();
        calls += 1;
    }
    assert!(calls <= 6, "{calls} calls");
}

async fn large_calls_and_extreme_numbers_work(place: Place) {
    let store = &*place.open().await;
    let jobs = (0..10_000).map(|n| keyed(&n.to_string())).collect();
    store.append(jobs, Limits { max_jobs: u64::MAX, key_retention: Duration::MAX }).await.unwrap();
    let all = claim(store, usize::MAX, Duration::MAX).await;
    assert!(ids(&all).into_iter().eq(1..=10_000));
    assert_eq!(store.renew(all.iter().map(|job| job.claim).collect(), Duration::MAX).await.unwrap(), []);
    settle(store, &all[..1], Retry(Duration::MAX)).await;
    settle(store, &all[1..], Bury(String::new())).await;

    assert_eq!(claim(store, 1, HOUR).await, []);
    store.wait(Duration::ZERO).await.unwrap();
    assert_eq!(store.dead_letters(0, usize::MAX).await.unwrap().len(), 9_999);
    assert_eq!(store.dead_letters(u64::MAX, 1).await.unwrap(), []);
    assert_eq!(store.purge_dead(vec![u64::MAX]).await.unwrap(), 0);
    assert_eq!(store.retry_dead(ids(&all)).await.unwrap(), 9_999);
}

async fn rivals_never_get_the_same_job(place: Place) {
    let mut rivals = JoinSet::new();
    for _rival in 0..4 {
        let address = place.address();
        rivals.spawn(async move {
            let (store, mut taken) = (&*crate::place::open(&address).await, Vec::new());
            for _round in 0..25 {
                append(store, 10).await;
                let claimed = claim(store, 10, HOUR).await;
                settle(store, &claimed, Acknowledge).await;
                taken.extend(ids(&claimed));
            }
            taken
        });
    }
    let mut taken = rivals.join_all().await.concat();
    taken.sort_unstable();
    assert!(taken.into_iter().eq(1..=1000));
}
