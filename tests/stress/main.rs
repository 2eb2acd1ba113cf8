//! Seeded random tests. `STRESS_SEED` picks the first seed, and `STRESS_SCALE` multiplies the number of rounds.

#[path = "../support/mod.rs"]
mod support;

mod chaos;
mod model;

use std::{env, panic};

fn from_env(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Runs `round` on consecutive seeds, and names the one that fails.
fn for_each_seed(rounds: u64, round: fn(u64)) {
    let first = from_env("STRESS_SEED").unwrap_or(1);
    for seed in (0..rounds * from_env("STRESS_SCALE").unwrap_or(1)).map(|offset| first.wrapping_add(offset)) {
        let outcome = panic::catch_unwind(|| support::without_hanging(move || round(seed)));
        assert!(outcome.is_ok(), "failed with STRESS_SEED={seed}");
    }
}
