//! The old and new values of settings, under the document's keys.
//!
//! They come from the settings in force, so a change from code is reported as one from a document is.

use std::time::Duration;

use crate::config::Difference;
use crate::{Rejection, Settings};

type Entry = (&'static str, Option<String>);

pub(super) fn pool_changes(pool: &str, old: &Settings, new: &Settings) -> Vec<Difference> {
    differences(Some(pool), old, new, |settings| {
        let queue = settings.get_queue();
        let policy = match settings.get_rejection() {
            Rejection::Custom(_) => "custom".into(),
            policy => format!("{policy:?}Policy"),
        };
        vec![
            entry("core-pool-size", settings.get_core()),
            entry("maximum-pool-size", settings.get_max()),
            ("keep-alive-time", Some(span(settings.get_keep_alive()))),
            entry("allow-core-thread-time-out", settings.get_core_timeout()),
            entry("queue-capacity", queue.capacity().map_or("unbounded".into(), |jobs| jobs.to_string())),
            entry("eager", queue.is_eager()),
            entry("priority", queue.is_by_priority()),
            ("priority-ageing", queue.ageing().map(span)),
            entry("rejected-handler", policy),
            entry("max-waiting", settings.get_max_waiting()),
            ("max-wait", settings.get_max_wait().map(span)),
            ("stack-size", settings.get_stack_size().map(|bytes| bytes.to_string())),
        ]
    })
}

#[cfg(feature = "web")]
pub(super) fn web_changes(old: &crate::web::LimitSettings, new: &crate::web::LimitSettings) -> Vec<Difference> {
    differences(None, old, new, |settings| {
        vec![
            entry("web.maximum-pool-size", settings.get_max_in_flight()),
            entry("web.queue-capacity", settings.get_max_waiting()),
            ("web.max-wait", settings.get_max_wait().map(span)),
            ("web.retry-after", Some(span(settings.get_retry_after()))),
        ]
    })
}

/// Whether only the document can tell of this change to a pool or the web limit.
pub(super) fn is_only_in_the_document(difference: &Difference) -> bool {
    let key = difference.key.trim_start_matches("web.");
    ["alarm.", "notify.", "prestart", "thread-pool-id"].iter().any(|start| key.starts_with(start))
}

fn differences<S: PartialEq>(pool: Option<&str>, old: &S, new: &S, entries: fn(&S) -> Vec<Entry>) -> Vec<Difference> {
    if old == new {
        return Vec::new();
    }
    let pairs = entries(old).into_iter().zip(entries(new)).filter(|(old, new)| old != new);
    pairs.map(|((key, old), (_, new))| Difference { pool: pool.map(Into::into), key: key.into(), old, new }).collect()
}

fn entry(key: &'static str, value: impl ToString) -> Entry {
    (key, Some(value.to_string()))
}

fn span(time: Duration) -> String {
    humantime::format_duration(time).to_string()
}
