//! Times the reload of a file of 1,000 pools, each of which changes: reading, parsing, validating and applying.
//!
//! `cargo bench --features config --bench reload [-- POOLS]`

use std::error::Error;
use std::fs;
use std::time::{Duration, Instant};

use corepool::Registry;
use corepool::config::{FileSource, LiveConfig};

const ROUNDS: usize = 31;
const BUDGET_PER_POOL: Duration = Duration::from_micros(100);

fn document(pools: usize, max: usize) -> String {
    let entry = |id| {
        format!(
            "
    - thread-pool-id: pool-{id}
      core-pool-size: 4
      maximum-pool-size: {max}
      keep-alive-time: 60
      work-queue: LinkedBlockingQueue
      queue-capacity: {max}00
      rejected-handler: CallerRunsPolicy
      allow-core-thread-time-out: false
      notify:
        receives: ops,db
        interval: 5
      alarm:
        enable: true
        queue-threshold: 75
        active-threshold: 90"
        )
    };
    format!("corepool:\n  executors:{}\n", (0..pools).map(entry).collect::<String>())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pools = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1000);
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("pools.yaml");
    fs::write(&path, document(pools, 8))?;

    let registry = Registry::new();
    let start = Instant::now();
    let live = LiveConfig::watch(&registry, FileSource::new(&path)).await?;
    println!("{pools} pools in {} kB: started in {:.1?}", fs::metadata(&path)?.len() / 1000, start.elapsed());
    live.stop();

    let mut times = Vec::new();
    for max in (9..).take(ROUNDS) {
        fs::write(&path, document(pools, max))?;
        let start = Instant::now();
        live.reload().await?;
        times.push(start.elapsed());
        assert_eq!(registry.pools().iter().filter(|pool| pool.settings().get_max() == max).count(), pools);
    }
    times.sort();
    let median = times[ROUNDS / 2];
    println!("reload: median {median:.1?}, best {:.1?}, worst {:.1?} of {ROUNDS}", times[0], times[ROUNDS - 1]);
    if !cfg!(debug_assertions) && median > BUDGET_PER_POOL * pools.max(1000) as u32 {
        return Err("above the budget of 100 ms for 1,000 pools".into());
    }
    Ok(())
}
