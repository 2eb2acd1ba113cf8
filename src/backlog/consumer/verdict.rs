//! Decides whether a job that has ended is acknowledged, retried or made a dead letter.

use crate::backlog::builder::Settings;
use crate::backlog::ready_queue::{Outcome, Work};
use crate::backlog::store::Verdict;

const MAX_ERROR_CHARS: usize = 2000;

pub(super) fn verdict_for(
    settings: &Settings,
    &Work { source, attempt, failures, .. }: &Work,
    outcome: Outcome,
) -> Verdict {
    let backlog = &*settings.name;
    let id = source.id();
    let bury = |error: String| Verdict::Bury(error.chars().take(MAX_ERROR_CHARS).collect());
    match outcome {
        Outcome::Done => Verdict::Acknowledge,
        // This counts failures, not attempts: attempts include crashes, which another job may have caused.
        Outcome::Failed(error) if failures + 1 < settings.attempts => {
            tracing::warn!(backlog, id, attempt, error, "a job failed, and will be tried again");
            Verdict::Retry(settings.retry_delay(failures))
        }
        Outcome::Failed(error) => {
            tracing::error!(backlog, id, attempt, error, "a job failed, and is now a dead letter");
            bury(error)
        }
        Outcome::Undecodable(error) => {
            tracing::error!(backlog, id, error, "a job is now a dead letter");
            bury(error)
        }
    }
}
