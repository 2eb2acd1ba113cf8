//! Where a service's settings are kept, and which version they are at.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::{Error, LiveConfig, Source};

const RETRY: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(in crate::console) enum Origin {
    /// This process itself follows the settings.
    Own(LiveConfig),
    Other(Arc<dyn Source>),
}

impl Origin {
    pub(in crate::console) fn source(&self) -> &dyn Source {
        match self {
            Self::Own(live) => live.source(),
            Self::Other(source) => &**source,
        }
    }

    pub(in crate::console) async fn publish(&self, text: &str, expected: &str) -> Result<(), Error> {
        match self {
            Self::Own(live) => live.publish(text, Some(expected)).await,
            Self::Other(source) => source.publish(text, Some(expected)).await,
        }
    }
}

/// Watches an origin in a task, to know the version that its instances should have.
pub(super) struct VersionWatcher {
    pub(super) origin: Origin,
    version: watch::Receiver<Option<String>>,
    _ends_with_this: JoinSet<()>,
}

impl VersionWatcher {
    pub(super) fn start(origin: Origin) -> Self {
        let ((sender, version), mut task, watched) = (watch::channel(None), JoinSet::new(), origin.clone());
        task.spawn(async move {
            loop {
                let seen = sender.borrow().clone();
                let news = watched.source().watch(seen.as_deref()).await;
                let has_failed = news.is_err();
                sender.send_replace(news.ok().flatten().map(|document| document.version().to_owned()));
                if has_failed {
                    tokio::time::sleep(RETRY).await;
                }
            }
        });
        Self { origin, version, _ends_with_this: task }
    }

    /// The document's version, or `None` while it is missing or cannot be read.
    pub(super) fn version(&self) -> Option<String> {
        self.version.borrow().clone()
    }
}
