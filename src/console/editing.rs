//! Reviewing and saving a change to one pool's settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::history::{Change, History, Record};
use super::watch::{Origin, PoolView, ServiceView};
use crate::config::edit::{Changes, Entry, Target, Written};
use crate::config::{Document, Error, Fault};

/// A save is tried this often, since others may be changing other parts of the document.
const TRIES: u32 = 4;
/// Nacos may serve the old document for a moment after a publish.
const PAUSE: Duration = Duration::from_millis(100);

/// Why a change was not made, in words that quote nothing from the rest of the document.
pub(super) enum Refusal {
    ReadOnly(&'static str),
    Invalid(Vec<Fault>),
    /// Somebody else has made these changes in the meantime.
    Conflict(Vec<Change>),
    Failed(&'static str),
}

/// The settings of one pool, in the document that its instances follow.
#[derive(Clone)]
pub(super) struct Subject {
    service: String,
    target: Target,
    origin: Origin,
    /// The settings that the pool's instances have from code or variables, and that an edit must not contradict.
    constraints: BTreeSet<BTreeMap<String, String>>,
}

#[derive(Clone)]
pub(super) struct Proposal {
    /// The values that the form began with. The proposal conflicts if any of them has changed since.
    pub(super) seen: Changes,
    pub(super) changes: Changes,
    pub(super) reverts: Option<u64>,
}

impl Subject {
    pub(super) fn of(service: &ServiceView, pool: &PoolView) -> Result<Self, Refusal> {
        let origin = service.origin.clone().ok_or(Refusal::ReadOnly(
            "The console does not know where this service keeps its settings, so it cannot change them.",
        ))?;
        let constraints = pool.members.iter().map(|member| member.state().constraints.clone()).collect::<Option<_>>();
        let constraints = constraints.ok_or(Refusal::ReadOnly(
            "The application sets this up in code, after or apart from its live settings, so they cannot change it.",
        ))?;
        Ok(Self { service: service.id.clone(), target: pool.target.clone(), origin, constraints })
    }

    /// What the document has under each key.
    pub(super) async fn written(&self) -> Result<BTreeMap<&'static str, Written>, Refusal> {
        let read =
            |subject: &Self, entry: Entry| Ok(subject.target.keys().iter().map(|key| (*key, entry.get(key))).collect());
        self.with_entry(self.document().await?, read).await
    }

    /// Validates and drafts the changes without publishing them, and gives the warnings.
    pub(super) async fn review(&self, changes: Changes) -> Result<Vec<Fault>, Refusal> {
        self.with_entry(self.document().await?, move |subject, entry| Ok(subject.draft(&entry, &changes)?.1)).await
    }

    async fn document(&self) -> Result<Document, Refusal> {
        let document = self.origin.source().read().await;
        let document = document.map_err(failed("The settings cannot be read. The console's log says why."))?;
        document.ok_or(Refusal::Failed("The settings document does not exist."))
    }

    /// Runs `work` on the pool's entry on a blocking thread, since parsing a large document takes a while.
    async fn with_entry<T: Send + 'static>(
        &self,
        document: Document,
        work: impl FnOnce(&Self, Entry) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let subject = self.clone();
        let work = move || work(&subject, Entry::read(document.text(), subject.target.clone()).map_err(invalid)?);
        tokio::task::spawn_blocking(work).await.map_err(failed("The settings cannot be edited here."))?
    }

    /// Validates the changes for every instance, and returns the new text and the warnings.
    fn draft(&self, entry: &Entry, changes: &Changes) -> Result<(String, Vec<Fault>), Refusal> {
        let mut warnings = Vec::new();
        for assumed in &self.constraints {
            warnings = entry.check(changes, assumed).map_err(invalid)?;
        }
        Ok((entry.rewrite(changes).map_err(invalid)?, warnings))
    }
}

pub(super) struct Editor {
    pub(super) history: History,
    /// Some servers ignore the expected version, so this console's own edits of a document take turns.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Editor {
    pub(super) fn new(history: History) -> Arc<Self> {
        Arc::new(Self { history, turns: Mutex::default() })
    }

    fn turn_at(&self, origin: &Origin) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        turns.entry(origin.source().to_string()).or_default().clone()
    }

    /// Saves a proposal, and returns the id of its record in the history. It finishes even if the browser disconnects.
    pub(super) async fn save(
        self: Arc<Self>,
        subject: Subject,
        proposal: Proposal,
        user: String,
    ) -> Result<u64, Refusal> {
        let saving = tokio::spawn(async move {
            let (_turn, proposal) = (self.turn_at(&subject.origin).lock_owned().await, Arc::new(proposal));
            for pauses in 0..TRIES {
                tokio::time::sleep(PAUSE * pauses).await;
                if let Some(id) = self.try_once(&subject, proposal.clone(), &user).await? {
                    return Ok(id);
                }
            }
            Err(Refusal::Failed("The settings keep changing, so nothing was saved. Try again."))
        });
        saving.await.map_err(failed("The change was cut short. Look at the history."))?
    }

    /// Records and publishes the change. It returns `None` if the document changed between reading and publishing.
    async fn try_once(&self, subject: &Subject, proposal: Arc<Proposal>, user: &str) -> Result<Option<u64>, Refusal> {
        let (document, reverts) = (subject.document().await?, proposal.reverts);
        let prepare = move |subject: &Subject, entry: Entry| {
            let theirs = differences(&proposal.seen, |key| entry.get(key).value().map(str::to_owned));
            if !theirs.is_empty() {
                return Err(Refusal::Conflict(theirs));
            }
            Ok((subject.draft(&entry, &proposal.changes)?.0, proposal.differences()))
        };
        let (text, changes) = subject.with_entry(document.clone(), prepare).await?;
        let record = Record {
            id: 0,
            at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            user: user.to_owned(),
            service: subject.service.clone(),
            target: subject.target.clone(),
            changes,
            reverts,
            is_confirmed: false,
        };
        let unrecorded = failed("The history cannot be written, so nothing was changed. The console's log says why.");
        let id = self.history.add(&record).await.map_err(unrecorded)?;
        let published = subject.origin.publish(&text, document.version()).await;
        // A server may still act on a request whose reply was lost, so not even reading again would tell.
        let is_in_doubt = matches!(published, Err(Error::Source(_))) && subject.origin.source().path().is_none();
        let closing = match &published {
            Ok(()) => self.history.confirm(id).await,
            Err(_) if is_in_doubt => Ok(()),
            Err(_) => self.history.withdraw(id).await,
        };
        if let Err(error) = closing {
            tracing::warn!("change {id} stays unconfirmed in the console's history: {error}");
        }
        match published {
            Ok(()) => {
                tracing::info!(user, service = subject.service, "the console made change {id} to {:?}", subject.target);
                Ok(Some(id))
            }
            Err(Error::Conflict) => Ok(None),
            Err(error @ Error::Invalid(_)) => Err(failed(
                "The settings would be refused, for a fault outside this form. The console's log says which.",
            )(error)),
            Err(error) if is_in_doubt => Err(failed(
                "The change was not confirmed, and may or may not take effect. The console's log says why.",
            )(error)),
            Err(error) => Err(failed("The settings cannot be written. The console's log says why.")(error)),
        }
    }
}

impl Proposal {
    pub(super) fn undoing(record: &Record) -> Self {
        let side =
            |of: fn(&Change) -> &Option<String>| record.changes.iter().map(move |it| (it.key.clone(), of(it).clone()));
        Self { seen: side(|it| &it.new).collect(), changes: side(|it| &it.old).collect(), reverts: Some(record.id) }
    }

    pub(super) fn differences(&self) -> Vec<Change> {
        differences(&self.seen, |key| self.changes.get(key).unwrap_or(&self.seen[key]).clone())
    }
}

fn differences(old: &Changes, new: impl Fn(&str) -> Option<String>) -> Vec<Change> {
    let all = old.iter().map(|(key, old)| Change { key: key.clone(), old: old.clone(), new: new(key) });
    all.filter(|change| change.old != change.new).collect()
}

/// Shows an error's faults to the user. Use it only for the errors of an [`Entry`], which quote no secret.
fn invalid(error: Error) -> Refusal {
    match error {
        Error::Invalid(faults) => Refusal::Invalid(faults),
        other => failed("The settings cannot be edited here.")(other),
    }
}

/// Shows `words` to the user. The cause goes to the log only, since it may hold a path, an address or a line of the
/// document.
fn failed<E: std::fmt::Display>(words: &'static str) -> impl Fn(E) -> Refusal {
    move |cause| {
        tracing::warn!("the console cannot edit settings: {cause}");
        Refusal::Failed(words)
    }
}
