//! The trait for delivering notices, and the notifier that logs them.

use std::time::Duration;
use std::{error, fmt};

use async_trait::async_trait;

use super::{Kind, Notice};

/// Delivers notices somewhere.
///
/// It is given one at a time, on the alarms' own thread and tokio runtime, which it must not block.
/// A slow one holds up neither pools nor other notifiers. A panic counts as a failure.
#[async_trait]
pub trait Notifier: Send + Sync + 'static {
    /// What to call it in the log and in [`Delivery`](super::Delivery). It must hold no secret.
    fn name(&self) -> &str;

    /// Delivers one notice, trying again if that is wise.
    async fn notify(&self, notice: &Notice) -> Result<(), NotifyError>;

    /// How long `notify` may take before it is dropped and counted as failed. The default is 30 seconds.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30)
    }
}

/// Why a notifier could not be made, or a notice was not delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotifyError(String);

impl NotifyError {
    /// Makes an error. The reason is logged, so it must hold no secret.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl fmt::Display for NotifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for NotifyError {}

/// Writes each notice as one `tracing` event of the target `corepool::alarms`: a warning for an alarm,
/// and otherwise information.
#[derive(Clone, Copy, Debug, Default)]
pub struct Log;

#[async_trait]
impl Notifier for Log {
    fn name(&self) -> &str {
        "log"
    }

    async fn notify(&self, notice: &Notice) -> Result<(), NotifyError> {
        let line = notice.lines().join(" | ");
        match notice.kind {
            Kind::Alarm(_) => tracing::warn!(target: "corepool::alarms", "{line}"),
            _ => tracing::info!(target: "corepool::alarms", "{line}"),
        }
        Ok(())
    }
}
