//! What becomes of a job that has ended.

use crate::backlog::builder::Settings;
use crate::backlog::desk::{Ending, Work};
use crate::backlog::store::Verdict;

const MAX_ERROR_CHARS: usize = 2000;

pub(super) fn judge(settings: &Settings, &Work { source, attempt, failures, .. }: &Work, ending: Ending) -> Verdict {
    let backlog = &*settings.name;
    let id = source.id();
    let bury = |error: String| Verdict::Bury(error.chars().take(MAX_ERROR_CHARS).collect());
    match ending {
        Ending::Done => Verdict::Acknowledge,
        // Not by `attempt`: the crashes in that may have been another job's doing.
        Ending::Failed(error) if failures + 1 < settings.attempts => {
            tracing::warn!(backlog, id, attempt, error, "a job failed, and will be tried again");
            Verdict::Retry(settings.retry_delay(failures))
        }
        Ending::Failed(error) => {
            tracing::error!(backlog, id, attempt, error, "a job failed, and is now a dead letter");
            bury(error)
        }
        Ending::Undecodable(error) => {
            tracing::error!(backlog, id, error, "a job is now a dead letter");
            bury(error)
        }
    }
}
