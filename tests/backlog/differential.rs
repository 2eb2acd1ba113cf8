//! Random calls get the same answers from both stores, which keep their jobs in quite different ways.

use std::time::Duration;

use corepool::backlog::Store;
use corepool::backlog::store::{Claim, Claimed, Limits, NewJob, Verdict};
use fastrand::Rng;

use crate::conformance::{claim, counts, settle};
use crate::place::Place;
use crate::support::HOUR;

/// Makes the calls that `seed` stands for, and describes each answer without its tokens.
async fn transcript(store: &dyn Store, seed: u64) -> Vec<String> {
    let (mut random, mut claims, mut lines) = (Rng::with_seed(seed), Vec::<Claim>::new(), Vec::new());
    let ids = |claims: Vec<Claim>| format!("stale {:?}", Vec::from_iter(claims.iter().map(|claim| claim.id)));
    for step in 0..300 {
        let most = [3, 20, 300][random.usize(..3)];
        let count = random.usize(..most);
        // The claims picked are mostly recent and consecutive, with gaps. Many are stale by now.
        let from = claims.len().saturating_sub(random.usize(..2 * most));
        let (gaps, span) = (random.u8(..3), if random.bool() { HOUR } else { Duration::ZERO });
        let chosen: Vec<_> = claims[from..].iter().copied().take(count).filter(|_| random.u8(..4) >= gaps).collect();
        lines.push(match random.u8(..10) {
            0 | 1 => {
                let has_keys = random.bool();
                let job = |n| NewJob {
                    payload: format!("{step}/{n}").repeat([0, 1, 2, 200][random.usize(..4)]).into(),
                    key: (has_keys && random.bool()).then(|| random.u16(..500).to_string()),
                };
                let limits = Limits { max_jobs: 1_500, key_retention: Duration::ZERO };
                format!("{:?}", store.append((0..count).map(job).collect(), limits).await)
            }
            2..=4 => {
                let jobs = store.claim(count, [0, 3_000, usize::MAX][random.usize(..3)], span).await.unwrap();
                claims.extend(jobs.iter().map(|job| job.claim));
                let tokenless = |job: Claimed| Claimed { claim: Claim { token: 0, ..job.claim }, ..job };
                format!("{:?}", Vec::from_iter(jobs.into_iter().map(tokenless)))
            }
            5 => ids(store.renew(chosen, span).await.unwrap()),
            6..=8 => {
                let others = [Verdict::Retry(span), Verdict::Bury("no".into()), Verdict::Release, Verdict::Isolate];
                let verdict = others.get(random.usize(..8)).unwrap_or(&Verdict::Acknowledge);
                ids(store.settle(chosen.into_iter().map(|claim| (claim, verdict.clone())).collect()).await.unwrap())
            }
            _ => {
                let letters = store.dead_letters(0, count).await.unwrap();
                let moved = store.retry_dead(letters.iter().map(|letter| letter.id).collect()).await;
                format!("{letters:?} {moved:?}")
            }
        });
        lines.push(format!("{:?}", counts(store).await));
    }
    settle(store, &claim(store, usize::MAX, HOUR).await, Verdict::Acknowledge).await;
    lines.push(format!("{:?}", counts(store).await));
    lines
}

#[tokio::test]
async fn both_stores_give_the_same_answers() {
    for seed in 0..3 {
        let (sqlite, redis) = (Place::sqlite(), Place::redis());
        let (sqlite, redis) = (sqlite.open().await, redis.open().await);
        let (expected, found) = tokio::join!(transcript(&*sqlite, seed), transcript(&*redis, seed));
        for (line, (expected, found)) in expected.iter().zip(&found).enumerate() {
            assert_eq!(found, expected, "seed {seed}, line {line}");
        }
    }
}
