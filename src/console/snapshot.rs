//! One instance at one instant: all that a console knows of it, in its own process or as JSON.
//!
//! A field may be added if it has a default. Any other change needs a new `FORMAT`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::latency::Latency;
use crate::config::edit::Target;

pub(super) const FORMAT: u32 = 1;
pub(super) const MAX_POOLS: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) format: u32,
    pub(super) instance: String,
    /// Identifies the process. It differs after a restart, when the counters start again.
    pub(super) run: String,
    /// Rates are worked out from this, so neither network delay nor a change of the wall clock distorts them.
    pub(super) uptime_ms: u64,
    pub(super) settings: Option<SettingsState>,
    pub(super) pools: Vec<PoolState>,
    /// How many pools were left out because there are more than `MAX_POOLS`.
    pub(super) pools_omitted: u64,
    pub(super) backlogs: Vec<BacklogState>,
    /// The recent alarms, the newest first, or `None` if the instance runs no alarms.
    pub(super) alarms: Option<Vec<Alarm>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SettingsState {
    pub(super) version: String,
    /// Why the instance is not taking new settings, in words that quote nothing from the document.
    pub(super) trouble: Option<String>,
}

/// A pool, or a web limit in a pool's terms.
#[derive(Serialize, Deserialize)]
pub(super) struct PoolState {
    pub(super) target: Target,
    pub(super) is_shut_down: bool,
    pub(super) levels: Levels,
    pub(super) counts: Counts,
    pub(super) oldest_wait_ms: u64,
    pub(super) wait: Latency,
    pub(super) run: Latency,
    pub(super) settings: BTreeMap<String, String>,
    /// The settings that an edit of other keys must suit, or `None` if the document does not govern the pool.
    pub(super) constraints: Option<BTreeMap<String, String>>,
    pub(super) sites: Vec<Site>,
    pub(super) jobs: Vec<Job>,
    pub(super) advice: Option<Advice>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Levels {
    pub(super) active: u64,
    pub(super) threads: u64,
    pub(super) max: u64,
    /// How many jobs an adaptive pool would run at once. Other pools, and older instances, have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) limit: Option<u64>,
    pub(super) queued: u64,
    pub(super) capacity: Option<u64>,
}

impl Levels {
    pub(super) fn limit_in_force(&self) -> u64 {
        self.limit.unwrap_or(self.max)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) completed: u64,
    pub(super) failed: u64,
    /// Jobs that were refused, or given to the rejection policy.
    pub(super) rejected: u64,
    pub(super) timed_out: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Site {
    pub(super) place: String,
    pub(super) name: Option<String>,
    pub(super) running: u64,
    pub(super) pending: u64,
    pub(super) completed: u64,
    pub(super) rejected: u64,
    pub(super) wait_seconds: f64,
    pub(super) run_seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) place: String,
    pub(super) name: Option<String>,
    pub(super) thread: String,
    pub(super) seconds: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Advice {
    pub(super) max: u64,
    pub(super) reason: String,
    /// Whether the advice only explains an adaptive pool's limit, and suggests no size.
    #[serde(default)]
    pub(super) only_explains: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Alarm {
    pub(super) pool: Option<Target>,
    pub(super) backlog: Option<String>,
    pub(super) condition: String,
    pub(super) is_over: bool,
    pub(super) summary: String,
    pub(super) age_seconds: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BacklogState {
    pub(super) name: String,
    pub(super) max_jobs: u64,
    /// The status is `None` while the store does not answer.
    pub(super) status: Option<BacklogStatus>,
    pub(super) dead_letters: Vec<DeadLetter>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BacklogStatus {
    pub(super) depth: u64,
    pub(super) claimed: u64,
    pub(super) dead: u64,
    pub(super) committed: u64,
    pub(super) age_seconds: f64,
}

/// A dead letter without its payload, which stays in the store since it may hold personal data.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DeadLetter {
    pub(super) id: u64,
    pub(super) attempts: u32,
    pub(super) bytes: u64,
    pub(super) error: String,
}
