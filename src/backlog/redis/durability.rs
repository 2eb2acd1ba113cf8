//! Tells whether a Redis server is set up to keep the writes that it acknowledges.

use std::collections::HashMap;

use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, RedisResult};

const SETTINGS: [&str; 5] = ["appendonly", "appendfsync", "no-appendfsync-on-rewrite", "maxmemory", "maxmemory-policy"];
const OPT_IN: &str = "or accept the risk with `RedisStoreBuilder::allow_data_loss`";

/// Returns the settings to change, in words, or `None` if the server keeps its writes.
pub(super) async fn unsafe_settings(connection: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    let mut settings = HashMap::new();
    // Redis 6.2 takes one name at a time.
    for name in SETTINGS {
        match redis::cmd("CONFIG").arg("GET").arg(name).query_async::<HashMap<String, String>>(connection).await {
            Ok(reply) => settings.extend(reply),
            Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => break,
            Err(error) if error.kind() == ErrorKind::UnexpectedReturnType => break,
            Err(error) => return Err(error),
        }
    }
    let [Some(append_only), Some(fsync), Some(pauses_fsync), Some(max_memory), Some(eviction)] =
        SETTINGS.map(|name| settings.get(name))
    else {
        return Ok(Some(format!("this Redis does not show whether it keeps its writes: allow `CONFIG GET`, {OPT_IN}")));
    };

    let changes = [
        (append_only != "yes", "`appendonly yes`"),
        (fsync != "always", "`appendfsync always`"),
        (pauses_fsync != "no", "`no-appendfsync-on-rewrite no`"),
        // The `volatile-` policies evict only keys that expire, and ours do not.
        (max_memory != "0" && eviction.starts_with("allkeys-"), "`maxmemory-policy noeviction`"),
    ];
    let changes: Vec<_> = changes.into_iter().filter_map(|(is_needed, change)| is_needed.then_some(change)).collect();
    Ok((!changes.is_empty())
        .then(|| format!("this Redis can lose jobs that it has acknowledged: set {}, {OPT_IN}", changes.join(" and "))))
}
