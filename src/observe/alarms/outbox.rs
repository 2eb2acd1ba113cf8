//! The bounded line between the checks and the notifiers.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Log, Notice, Notifier, NotifyError, Webhook};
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
    /// Notices that it missed by falling 256 behind.
    pub dropped: u64,
    /// Notices that the [permit](super::Builder::permit) refused.
    pub withheld: u64,
    /// The latest failure.
    pub last_error: Option<NotifyError>,
}

pub(super) struct Outbox {
    runtime: Handle,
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
    line: watch::Sender<Line>,
    /// Dropping it ends the task.
    _task: JoinSet<()>,
}

/// One notifier's work.
#[derive(Default)]
struct Line {
    waiting: VecDeque<Arc<Letter>>,
    is_sending: bool,
    delivery: Delivery,
}

impl Line {
    /// One check's notices are kept whole, however many pools it covers: a quick notifier loses none.
    fn add(&mut self, letters: &[Arc<Letter>]) {
        self.waiting.extend(letters.iter().cloned());
        let excess = self.waiting.len().saturating_sub(KEPT.max(letters.len()));
        if excess > 0 {
            self.waiting.drain(..excess);
            self.delivery.dropped += excess as u64;
            let notifier = &self.delivery.notifier;
            tracing::warn!(notifier, "{excess} notices were dropped: they came too fast to deliver");
        }
    }

    fn take_next(&mut self) -> Option<Arc<Letter>> {
        self.waiting.pop_front().inspect(|_| self.is_sending = true)
    }
}

impl Outbox {
    pub(super) fn new(runtime: Handle, notifiers: Vec<Arc<dyn Notifier>>, permit: Option<Permit>) -> Self {
        let mut outbox = Self { runtime, recent: VecDeque::new(), permit, outlets: Vec::new() };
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
        let delivery = Delivery { notifier: notifier.name().to_owned(), ..Delivery::default() };
        let (line, mut task) = (watch::Sender::new(Line { delivery, ..Line::default() }), JoinSet::new());
        task.spawn_on(serve(notifier, line.clone(), self.permit.clone()), &self.runtime);
        self.outlets.push((origin, Outlet { line, _task: task }));
    }

    /// Posts all that one check has to say.
    pub(super) fn post(&mut self, notices: Vec<Notice>) {
        if notices.is_empty() {
            return;
        }
        let seal = |notice| Arc::new(Letter { notice, is_permitted: OnceCell::new() });
        let letters: Vec<_> = notices.into_iter().map(seal).collect();
        for (_, outlet) in &self.outlets {
            outlet.line.send_modify(|line| line.add(&letters));
        }
        letters.into_iter().for_each(|letter| self.recent.push_front(letter));
        self.recent.truncate(KEPT);
    }

    /// Ends once no notifier has anything left to deliver.
    pub(super) fn emptied(&self) -> impl Future<Output = ()> + use<> {
        let lines: Vec<_> = self.outlets.iter().map(|(_, outlet)| outlet.line.subscribe()).collect();
        async {
            for mut line in lines {
                // An error means that the notifier has left the settings.
                let _ = line.wait_for(|line| line.waiting.is_empty() && !line.is_sending).await;
            }
        }
    }

    pub(super) fn recent(&self) -> Vec<Notice> {
        self.recent.iter().map(|letter| letter.notice.clone()).collect()
    }

    pub(super) fn deliveries(&self) -> Vec<Delivery> {
        self.outlets.iter().map(|(_, outlet)| outlet.line.borrow().delivery.clone()).collect()
    }
}

async fn serve(notifier: Arc<dyn Notifier>, line: watch::Sender<Line>, permit: Option<Permit>) {
    let mut changes = line.subscribe();
    while changes.wait_for(|line| !line.waiting.is_empty()).await.is_ok() {
        let mut next = None;
        line.send_modify(|line| next = line.take_next());
        let Some(letter) = next else { continue };
        let outcome = deliver(&notifier, letter, permit.as_ref()).await;
        line.send_modify(|Line { is_sending, delivery, .. }| {
            *is_sending = false;
            match outcome {
                None => delivery.withheld += 1,
                Some(Ok(())) => delivery.sent += 1,
                Some(Err(error)) => (delivery.failed, delivery.last_error) = (delivery.failed + 1, Some(error)),
            }
        });
    }
}

/// Gives `None` if the permit refuses it.
async fn deliver(
    notifier: &Arc<dyn Notifier>,
    letter: Arc<Letter>,
    permit: Option<&Permit>,
) -> Option<Result<(), NotifyError>> {
    if let Some(permit) = permit
        && !*letter.is_permitted.get_or_init(|| ask(permit.clone(), letter.notice.clone())).await
    {
        return None;
    }
    let (sender, sent) = (notifier.clone(), letter.clone());
    let outcome = contained(notifier.time_limit(), async move { sender.notify(&sent.notice).await }).await.flatten();
    if let Err(error) = &outcome {
        tracing::warn!(notifier = notifier.name(), %error, "not delivered: {}", letter.notice.lines().join(" | "));
    }
    Some(outcome)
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
