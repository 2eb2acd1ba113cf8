//! Metrics as a periodic log line.

use tokio::time::{Instant, sleep_until};

use super::advisors::Advisors;
use super::kinds;
use crate::config::{CollectType, LiveConfig};
use crate::{Pool, Registry};

/// Logs a line for each pool every `monitor.collect-interval`, while `monitor.collect-type` is `log`.
///
/// It follows edits of the `monitor` section at once. The lines are `INFO` events with the target
/// `corepool::metrics`. The future never ends: spawn it, and abort it to stop.
///
/// ```
/// # fn start(registry: corepool::Registry, live: corepool::config::LiveConfig) {
/// tokio::spawn(corepool::observe::log_metrics(registry.clone(), live.clone()));
/// # }
/// ```
pub async fn log_metrics(registry: Registry, live: LiveConfig) {
    let (mut events, mut advisors, mut last) = (live.subscribe(), Advisors::default(), Instant::now());
    // Starts the watching now, so that the first lines can have advice.
    advisors.latest(&registry.pools());
    loop {
        let config = live.config();
        let is_on = config.monitor.enable && config.monitor.collect_type == CollectType::Log;
        tokio::select! {
            () = sleep_until(last + config.monitor.collect_interval), if is_on => last = Instant::now(),
            _ = events.recv() => continue,
        }
        let (application, pools) = (config.application.as_deref(), registry.pools());
        for (pool, advice) in pools.iter().zip(advisors.latest(&pools)) {
            log_pool(application, pool, advice);
            tokio::task::coop::consume_budget().await;
        }
        #[cfg(feature = "web")]
        if config.web.is_some() {
            log_requests(application, &live.request_limit());
        }
    }
}

fn log_pool(application: Option<&str>, pool: &Pool, advice: Option<super::Advice>) {
    let (stats, settings) = (pool.stats(), pool.settings());
    let top_site = pool.call_sites().into_iter().next();
    let kinds: Vec<_> = stats.kinds.iter().map(kinds::describe).collect();
    tracing::info!(
        target: "corepool::metrics",
        application,
        pool = pool.name(),
        core = settings.get_core(),
        max = settings.get_max(),
        adaptive = settings.is_adaptive(),
        limit = stats.limit,
        kinds = (!kinds.is_empty()).then(|| tracing::field::display(kinds.join("; "))),
        queue_capacity = settings.get_queue().capacity(),
        oldest_wait = ?stats.oldest_wait,
        top_site = top_site.as_ref().and_then(|site| site.location).map(tracing::field::display),
        top_name = top_site.as_ref().and_then(|site| site.name.as_deref()),
        advice = advice.map(|advice| advice.to_string()),
        "{stats}"
    );
}

#[cfg(feature = "web")]
fn log_requests(application: Option<&str>, limit: &crate::web::RequestLimit) {
    let crate::web::LimitStats { in_flight, waiting, completed, rejected, timed_out, cancelled, .. } = limit.stats();
    let max = limit.settings().get_max_in_flight();
    tracing::info!(
        target: "corepool::metrics",
        application, in_flight, max, waiting, completed, rejected, timed_out, cancelled,
        "web requests"
    );
}
