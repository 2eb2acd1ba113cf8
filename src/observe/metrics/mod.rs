//! Prometheus metrics, read from the pools at each scrape.

#[cfg(feature = "backlog")]
mod backlogs;
mod kinds;
mod pools;
#[cfg(feature = "config")]
mod reloads;
#[cfg(feature = "web")]
mod requests;
mod sites;
mod table;
mod tenants;

use std::fmt;
use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::routing::{MethodRouter, get};
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};

use super::advisors::Advisors;
use crate::Registry;

/// The Prometheus metrics of a [`Registry`]'s pools, those added later included.
///
/// Nothing runs between scrapes. Serve it with [`handler`](Self::handler), or register it as a
/// [`Collector`] in a `prometheus_client` registry of your own. `docs/metrics.md` lists the series.
///
/// ```
/// use corepool::{Pool, Registry, observe::Metrics};
///
/// let registry = Registry::new();
/// registry.insert(Pool::builder("mail").max(4).build()?)?;
/// let metrics = Metrics::new(&registry);
///
/// assert!(metrics.to_string().contains(r#"corepool_max_threads{pool="mail"} 4"#));
/// let app: axum::Router = axum::Router::new().route("/metrics", metrics.handler());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    registry: Registry,
    advisors: Arc<Mutex<Advisors>>,
    #[cfg(feature = "config")]
    live: Option<crate::config::LiveConfig>,
    #[cfg(feature = "web")]
    request_limit: Option<crate::web::RequestLimit>,
    #[cfg(feature = "backlog")]
    backlogs: Vec<crate::backlog::Monitor>,
}

impl Metrics {
    /// Reports the pools in `registry`, and their call sites.
    pub fn new(registry: &Registry) -> Self {
        Self {
            registry: registry.clone(),
            advisors: Arc::default(),
            #[cfg(feature = "config")]
            live: None,
            #[cfg(feature = "web")]
            request_limit: None,
            #[cfg(feature = "backlog")]
            backlogs: Vec::new(),
        }
    }

    /// Also reports how reloads go, and only that while `monitor.enable` is false.
    ///
    /// With the feature `web` it reports the settings' request limit too, unless another is given.
    #[cfg(feature = "config")]
    #[must_use]
    pub fn live_config(self, live: &crate::config::LiveConfig) -> Self {
        Self {
            live: Some(live.clone()),
            #[cfg(feature = "web")]
            request_limit: self.request_limit.or_else(|| Some(live.request_limit())),
            ..self
        }
    }

    /// Also reports this web layer, in place of any given before.
    #[cfg(feature = "web")]
    #[must_use]
    pub fn request_limit(self, limit: &crate::web::RequestLimit) -> Self {
        Self { request_limit: Some(limit.clone()), ..self }
    }

    /// Also reports this backlog, in place of any of the same name.
    #[cfg(feature = "backlog")]
    #[must_use]
    pub fn backlog(mut self, backlog: crate::backlog::Monitor) -> Self {
        self.backlogs.retain(|other| other.name() != backlog.name());
        self.backlogs.push(backlog);
        self
    }

    /// An axum route that answers `GET` with the metrics. It asks for no login.
    ///
    /// The text is written on a blocking thread of tokio's, so a full pool does not delay it.
    pub fn handler<S: Clone + Send + Sync + 'static>(&self) -> MethodRouter<S> {
        let metrics = self.clone();
        get(async move || match tokio::task::spawn_blocking(move || metrics.to_string()).await {
            Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        })
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        #[cfg(feature = "config")]
        if let Some(live) = &self.live {
            reloads::encode(&mut encoder, live)?;
            if !live.config().monitor.enable {
                return Ok(());
            }
        }
        #[cfg(feature = "web")]
        if let Some(limit) = &self.request_limit {
            requests::encode(&mut encoder, limit)?;
        }
        #[cfg(feature = "backlog")]
        backlogs::encode(&mut encoder, &self.backlogs)?;
        let pools = self.registry.pools();
        let advice = self.advisors.lock().latest(&pools);
        let readings: Vec<_> = pools.iter().map(pools::Reading::of).collect();
        pools::encode(&mut encoder, &readings, &advice)?;
        kinds::encode(&mut encoder, &readings)?;
        tenants::encode(&mut encoder, &readings)?;
        sites::encode(&mut encoder, &readings)
    }
}

/// One scrape, in Prometheus's text format 0.0.4, for servers other than axum.
impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut registry = prometheus_client::registry::Registry::default();
        registry.register_collector(Box::new(self.clone()));
        prometheus_text::encode(f, &registry)
    }
}

#[cfg(all(doctest, feature = "config", feature = "web"))]
#[doc = include_str!("../../../docs/metrics.md")]
struct Manual;
