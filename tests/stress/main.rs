//! Seeded random tests. `STRESS_SEED` picks the first seed, and `STRESS_SCALE` multiplies the number of rounds.

#[path = "../support/mod.rs"]
mod support;

mod model;

use std::panic;

use support::number_from_env;

/// Runs `round` on consecutive seeds, and names the one that fails.
fn for_each_seed(rounds: u64, round: fn(u64)) {
    let first = number_from_env("STRESS_SEED").unwrap_or(1);
    for seed in (0..rounds * number_from_env("STRESS_SCALE").unwrap_or(1)).map(|offset| first.wrapping_add(offset)) {
        let outcome = panic::catch_unwind(|| support::without_hanging(move || round(seed)));
        assert!(outcome.is_ok(), "failed with STRESS_SEED={seed}");
    }
}
