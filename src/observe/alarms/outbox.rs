//! The bounded line between the checks and the notifiers.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OnceCell, broadcast};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Log, Notice, Notifier, NotifyError, Webhook, lock};
use crate::config::{Platform, PlatformConfig};

/// How many notices are remembered, and how far a notifier may fall behind.
const KEPT: usize = 256;
const PERMIT_TIME_LIMIT: Duration = Duration::from_secs(2);

pub(super) type Permit = Arc<dyn Fn(Notice) -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync>;

/// How one notifier has fared. See [`Alarms::deliveries`](super::Alarms::deliveries).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Its [name](Notifier::name).
    pub notifier: String,
    /// Notices delivered.
    pub sent: u64,
    /// Notices that it could not deliver.
    pub failed: u64,
    /// Notices that it missed by falling 256 behind. They are counted when it takes the next one.
    pub dropped: u64,
    /// Notices that the [permit](super::Builder::permit) refused.
    pub withheld: u64,
    /// The latest failure.
    pub last_error: Option<NotifyError>,
}

pub(super) struct Outbox {
    runtime: Handle,
    /// A receiver that lags loses the oldest, which is the bound on memory.
    line: broadcast::Sender<Arc<Letter>>,
    recent: VecDeque<Arc<Letter>>,
    permit: Option<Permit>,
    outlets: Vec<(Origin, Outlet)>,
}

#[derive(PartialEq)]
enum Origin {
    Code,
    Document(PlatformConfig),
    Fallback,
}

struct Letter {
    notice: Notice,
    /// The first notifier to get here asks for all of them.
    is_permitted: OnceCell<bool>,
}

struct Outlet {
    delivery: Arc<Mutex<Delivery>>,
    /// Dropping it ends the task.
    _task: JoinSet<()>,
}

impl Outbox {
    pub(super) fn new(runtime: Handle, notifiers: Vec<Arc<dyn Notifier>>, permit: Option<Permit>) -> Self {
        let line = broadcast::Sender::new(KEPT);
        let mut outbox = Self { runtime, line, recent: VecDeque::new(), permit, outlets: Vec::new() };
        notifiers.into_iter().for_each(|notifier| outbox.open(Origin::Code, notifier));
        outbox.set_platforms(&[]);
        outbox
    }

    /// An entry that is unchanged keeps its counts and its place in the line.
    pub(super) fn set_platforms(&mut self, platforms: &[PlatformConfig]) {
        let is_kept = |(origin, _): &(Origin, Outlet)| match origin {
            Origin::Code => true,
            Origin::Document(platform) => platforms.contains(platform),
            Origin::Fallback => platforms.is_empty(),
        };
        self.outlets.retain(is_kept);
        for platform in platforms {
            let origin = Origin::Document(platform.clone());
            if self.outlets.iter().all(|(other, _)| *other != origin) {
                self.open(origin, notifier_for(platform));
            }
        }
        if self.outlets.is_empty() {
            self.open(Origin::Fallback, Arc::new(Log));
        }
    }

    fn open(&mut self, origin: Origin, notifier: Arc<dyn Notifier>) {
        let delivery = Arc::new(Mutex::new(Delivery { notifier: notifier.name().to_owned(), ..Delivery::default() }));
        let mut task = JoinSet::new();
        task.spawn_on(serve(notifier, self.line.subscribe(), self.permit.clone(), delivery.clone()), &self.runtime);
        self.outlets.push((origin, Outlet { delivery, _task: task }));
    }

    pub(super) fn post(&mut self, notice: Notice) {
        let letter = Arc::new(Letter { notice, is_permitted: OnceCell::new() });
        self.recent.truncate(KEPT - 1);
        self.recent.push_front(letter.clone());
        let _nobody_listens_after_stop = self.line.send(letter);
    }

    pub(super) fn recent(&self) -> Vec<Notice> {
        self.recent.iter().map(|letter| letter.notice.clone()).collect()
    }

    pub(super) fn deliveries(&self) -> Vec<Delivery> {
        self.outlets.iter().map(|(_, outlet)| lock(&outlet.delivery).clone()).collect()
    }
}

async fn serve(
    notifier: Arc<dyn Notifier>,
    mut line: broadcast::Receiver<Arc<Letter>>,
    permit: Option<Permit>,
    delivery: Arc<Mutex<Delivery>>,
) {
    let name = notifier.name();
    loop {
        let letter = match line.recv().await {
            Ok(letter) => letter,
            Err(RecvError::Lagged(missed)) => {
                tracing::warn!(notifier = name, "{missed} notices were dropped: they came too fast to deliver");
                lock(&delivery).dropped += missed;
                continue;
            }
            Err(RecvError::Closed) => return,
        };
        if let Some(permit) = &permit
            && !*letter.is_permitted.get_or_init(|| ask(permit.clone(), letter.notice.clone())).await
        {
            lock(&delivery).withheld += 1;
            continue;
        }
        let (sender, sent) = (notifier.clone(), letter.clone());
        match contained(notifier.time_limit(), async move { sender.notify(&sent.notice).await }).await.flatten() {
            Ok(()) => lock(&delivery).sent += 1,
            Err(error) => {
                tracing::warn!(notifier = name, %error, "not delivered: {}", letter.notice.lines().join(" | "));
                let mut delivery = lock(&delivery);
                delivery.failed += 1;
                delivery.last_error = Some(error);
            }
        }
    }
}

/// A broken limiter must not silence the alarms.
async fn ask(permit: Permit, notice: Notice) -> bool {
    let answer = contained(PERMIT_TIME_LIMIT, async move { permit(notice).await }).await;
    answer.inspect_err(|error| tracing::warn!(%error, "the permit failed, so the notice is sent")).unwrap_or(true)
}

/// Runs a user's future in a task of its own, so that neither a panic nor a hang goes further.
async fn contained<T: Send + 'static>(
    limit: Duration,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, NotifyError> {
    match JoinSet::from_iter([timeout(limit, work)]).join_next().await {
        Some(Ok(Ok(output))) => Ok(output),
        Some(Ok(Err(_))) => Err(NotifyError::new(format!("it took more than {limit:?}"))),
        _ => Err(NotifyError::new("it panicked")),
    }
}

fn notifier_for(platform: &PlatformConfig) -> Arc<dyn Notifier> {
    let make = match platform.platform {
        Platform::Log => return Arc::new(Log),
        Platform::DingTalk => Webhook::dingtalk,
        Platform::WeCom => Webhook::wecom,
        Platform::Feishu => Webhook::feishu,
        Platform::Slack => Webhook::slack,
        Platform::Webhook => Webhook::json,
    };
    match make(platform.url.as_ref().map_or("", |url| url.expose())) {
        Ok(webhook) => Arc::new(platform.secret.iter().map(|secret| secret.expose()).fold(webhook, Webhook::secret)),
        Err(error) => {
            tracing::error!(platform = ?platform.platform, %error, "a notifier cannot be used");
            Arc::new(Unusable(error))
        }
    }
}

/// Stands in for a document's notifier that could not be made, so that its failures are counted.
struct Unusable(NotifyError);

#[async_trait]
impl Notifier for Unusable {
    fn name(&self) -> &str {
        "unusable"
    }

    async fn notify(&self, _: &Notice) -> Result<(), NotifyError> {
        Err(self.0.clone())
    }
}
