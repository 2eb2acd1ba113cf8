//! The old and new values of settings, under the document's keys.
//!
//! They come from the settings in force, so a change from code is reported as one from a document is.

use crate::Settings;
use crate::config::{Difference, Keys};

pub(super) fn pool_changes(pool: &str, old: &Settings, new: &Settings) -> Vec<Difference> {
    differences(Some(pool), "", old, new)
}

#[cfg(feature = "web")]
pub(super) fn web_changes(old: &crate::web::LimitSettings, new: &crate::web::LimitSettings) -> Vec<Difference> {
    differences(None, "web.", old, new)
}

/// Whether this key is not among a pool's or web limit's own settings, so that its change shows only in the document.
pub(super) fn is_only_in_the_document(difference: &Difference) -> bool {
    let key = difference.key.trim_start_matches("web.");
    ["alarm.", "notify.", "prestart", "tenants.", "thread-pool-id"].iter().any(|start| key.starts_with(start))
}

fn differences<S: Keys + PartialEq>(pool: Option<&str>, section: &str, old: &S, new: &S) -> Vec<Difference> {
    if old == new {
        return Vec::new();
    }
    let pairs = old.keys().into_iter().zip(new.keys()).filter(|(old, new)| old != new);
    let difference =
        |((key, old), (_, new))| Difference { pool: pool.map(Into::into), key: format!("{section}{key}"), old, new };
    pairs.map(difference).collect()
}
