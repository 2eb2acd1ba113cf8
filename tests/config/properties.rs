//! Seeded random documents.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::time::Duration;

use corepool::config::Config;
use corepool::{Error, Pool, Task};
use fastrand::Rng;

use crate::support::{PATIENCE, background, settled};
use crate::{Rig, SAMPLE, pools};

const IDS: [&str; 3] = ["a", "b", "c"];

/// About one in five is invalid.
fn random_entry(rng: &mut Rng, id: &str) -> String {
    let optional: [(&str, &[&str]); 10] = [
        ("adaptive", &["true", "false"]),
        ("core-pool-size", &["0", "1", "1", "2"]),
        ("keep-alive-time", &["0", "1ms", "60"]),
        ("allow-core-thread-time-out", &["true", "false"]),
        ("work-queue", &["ArrayBlockingQueue", "SynchronousQueue", "LinkedTransferQueue", "PriorityBlockingQueue"]),
        ("queue-capacity", &["0", "1", "8", "100", "unbounded"]),
        ("eager", &["true", "false"]),
        ("priority-ageing", &["1ms"]),
        ("rejected-handler", &["AbortPolicy", "CallerRunsPolicy", "DiscardPolicy", "DiscardOldestPolicy"]),
        ("prestart", &["true", "false"]),
    ];
    let mut entry = format!("{id}, maximum-pool-size: {}", rng.usize(1..=4));
    for (key, values) in optional {
        if rng.bool() {
            entry += &format!(", {key}: {}", values[rng.usize(..values.len())]);
        }
    }
    entry
}

fn random_document(rng: &mut Rng) -> String {
    let absent = rng.usize(..2 * IDS.len());
    let ids = IDS.iter().enumerate().filter(|(index, _)| *index != absent);
    pools(&ids.map(|(_, id)| random_entry(rng, id)).collect::<Vec<_>>())
}

/// Submits batches until told to stop, checks each job's fate, and returns how many ran.
fn produce(pool: &Pool, is_over: &AtomicBool) -> u64 {
    let mut ran = 0;
    while !is_over.load(SeqCst) {
        let runs: [_; 32] = std::array::from_fn(|_| Arc::new(AtomicU8::new(0)));
        let job = |runs: Arc<AtomicU8>| {
            move || {
                std::thread::sleep(Duration::from_micros(20));
                runs.fetch_add(1, SeqCst)
            }
        };
        let tasks: Vec<Task<_>> = runs.iter().map(|runs| pool.supply_async(job(runs.clone()))).collect();
        for (task, runs) in tasks.into_iter().zip(runs) {
            let expected = match task.or_timeout(PATIENCE).join() {
                Ok(_) => 1,
                Err(Error::Rejected(_) | Error::Discarded) => 0,
                Err(error) => panic!("a job was lost: {error}"),
            };
            assert_eq!(runs.load(SeqCst), expected);
            ran += u64::from(expected);
        }
        // Rejections return at once, and would leave the reloads no time on a small machine.
        std::thread::sleep(Duration::from_millis(1));
    }
    ran
}

#[tokio::test]
async fn ten_thousand_reloads_under_load_lose_and_repeat_no_job() {
    let rig = Rig::new(&pools(&IDS)).await;
    let (handles, is_over) = (IDS.map(|id| rig.pool(id)), Arc::new(AtomicBool::new(false)));
    let producers = handles.clone().map(|pool| {
        let is_over = is_over.clone();
        background(move || produce(&pool, &is_over))
    });

    let mut rng = Rng::with_seed(5);
    while rig.live.status().applied <= 10_000 {
        let before = handles.each_ref().map(Pool::settings);
        match rig.load(&random_document(&mut rng)).await {
            Ok(()) => {
                rig.live.config().pools.iter().for_each(|it| assert_eq!(rig.pool(&it.id).settings(), it.settings()))
            }
            Err(_) => assert_eq!(handles.each_ref().map(Pool::settings), before),
        }
    }
    is_over.store(true, SeqCst);

    assert!(rig.live.status().refused > 100);
    for (pool, producer) in handles.iter().zip(producers) {
        let (ran, stats) = (producer.finish(), settled(pool));
        println!("{}: {stats}", pool.name());
        assert!(ran > 100, "there was no load");
        assert_eq!(
            (stats.completed + stats.ran_on_caller, stats.submitted),
            (ran, ran + stats.rejected + stats.discarded)
        );
    }
}

#[test]
fn serialized_settings_read_back_as_the_same_pools() {
    let mut rng = Rng::with_seed(6);
    let valid = std::iter::repeat_with(|| Config::parse(&random_document(&mut rng))).flatten();
    for config in valid.take(200) {
        let json = serde_json::json!({ "corepool": config });
        let again = Config::parse(&json.to_string()).unwrap();
        assert_eq!(serde_json::json!(again), json["corepool"]);
        for (pool, same) in config.pools.iter().zip(&again.pools) {
            assert_eq!(pool.settings().get_queue(), same.settings().get_queue());
        }
    }
}

#[test]
fn differences_are_symmetric_and_empty_only_between_equals() {
    let mut rng = Rng::with_seed(7);
    let configs: Vec<_> = (0..200).flat_map(|_| Config::parse(&random_document(&mut rng))).collect();
    for pair in configs.windows(2) {
        let there: Vec<_> = pair[0].differences(&pair[1]).into_iter().map(|it| (it.key, it.old, it.new)).collect();
        let back: Vec<_> = pair[1].differences(&pair[0]).into_iter().map(|it| (it.key, it.new, it.old)).collect();
        assert_eq!((there.is_empty(), &there), (pair[0] == pair[1], &back));
        assert_eq!(pair[0].differences(&pair[0]), []);
    }
}

#[test]
fn a_damaged_document_is_valid_or_refused_without_its_secret() {
    let mut rng = Rng::with_seed(8);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut text: Vec<char> = SAMPLE.chars().collect();
        for _ in 0..rng.usize(1..=3) {
            let at = rng.usize(..text.len());
            let end = text.len().min(at + rng.usize(..3));
            text.splice(
                at..end,
                rng.choice(":-#&*!|>[]{},'\"$ \n\t0池".chars().collect::<Vec<_>>()).filter(|_| rng.bool()),
            );
        }
        let shown = match Config::parse(&String::from_iter(text)) {
            Ok(config) => {
                assert!(config.pools.iter().all(|pool| pool.settings().validate().is_ok()));
                format!("{config:?}")
            }
            Err(error) => {
                refused += 1;
                error.to_string()
            }
        };
        assert!(!shown.contains("not-a-real-one"), "{shown}");
    }
    assert!((1000..3000).contains(&refused), "{refused}");
}
