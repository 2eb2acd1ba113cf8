//! Setting alarms up, and starting their thread.

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::watch;
use tokio::time::timeout;

use super::checker::Checker;
use super::outbox::{Outbox, Permit};
use super::{Alarms, Notice, Notifier};
use crate::Registry;
use crate::config::LiveConfig;
use crate::observe::identity;

/// Sets up [`Alarms`].
#[must_use = "nothing is watched until `start`"]
pub struct Builder {
    watched: Watched,
    notifiers: Vec<Arc<dyn Notifier>>,
    permit: Option<Permit>,
    period: Duration,
}

/// What is checked, and in whose name.
pub(super) struct Watched {
    pub(super) registry: Registry,
    pub(super) live: Option<LiveConfig>,
    #[cfg(feature = "web")]
    pub(super) request_limit: Option<crate::web::RequestLimit>,
    #[cfg(feature = "backlog")]
    pub(super) backlogs: Vec<crate::backlog::Monitor>,
    pub(super) application: String,
    pub(super) instance: String,
}

impl Builder {
    pub(super) fn new(registry: Registry) -> Self {
        let watched = Watched {
            registry,
            live: None,
            #[cfg(feature = "web")]
            request_limit: None,
            #[cfg(feature = "backlog")]
            backlogs: Vec::new(),
            application: identity::application(),
            instance: identity::instance(),
        };
        Self { watched, notifiers: Vec::new(), permit: None, period: Duration::from_secs(1) }
    }

    /// Takes thresholds, recipients, quiet periods and notifiers from live settings, and reports their
    /// changes and failed reloads. It also watches their web limit, unless another is given.
    pub fn follow(mut self, live: &LiveConfig) -> Self {
        #[cfg(feature = "web")]
        self.watched.request_limit.get_or_insert_with(|| live.request_limit());
        self.watched.live = Some(live.clone());
        self
    }

    /// Watches this limit as [`Subject::Web`](super::Subject::Web).
    #[cfg(feature = "web")]
    pub fn request_limit(mut self, limit: &crate::web::RequestLimit) -> Self {
        self.watched.request_limit = Some(limit.clone());
        self
    }

    /// Watches this backlog as [`Subject::Backlog`](super::Subject::Backlog).
    #[cfg(feature = "backlog")]
    pub fn backlog(mut self, backlog: crate::backlog::Monitor) -> Self {
        self.watched.backlogs.push(backlog);
        self
    }

    /// Adds a notifier. While neither code nor the document gives one, notices go to the [`Log`](super::Log).
    pub fn notifier(mut self, notifier: impl Notifier) -> Self {
        self.notifiers.push(Arc::new(notifier));
        self
    }

    /// Names the application, unless the document does. The default is the program's file name.
    pub fn application(mut self, name: impl Into<String>) -> Self {
        self.watched.application = name.into();
        self
    }

    /// Names this instance. The default is the host's name and the process id.
    pub fn instance(mut self, name: impl Into<String>) -> Self {
        self.watched.instance = name.into();
        self
    }

    /// The time between checks, at least a millisecond. The default is a second.
    pub fn check_every(mut self, period: Duration) -> Self {
        self.period = period.max(Duration::from_millis(1));
        self
    }

    /// Asks `permit` once before each notice is sent, so that a fleet can share one limit.
    ///
    /// If it panics or takes more than two seconds, the notice is sent.
    pub fn permit<F>(mut self, permit: impl Fn(Notice) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.permit = Some(Arc::new(move |notice| Box::pin(permit(notice))));
        self
    }

    /// Starts watching. It needs no runtime, and what happened earlier raises no alarm.
    ///
    /// # Errors
    ///
    /// The OS refuses a thread, or what that thread's runtime needs.
    pub fn start(self) -> io::Result<Alarms> {
        let Self { watched, notifiers, permit, period } = self;
        let (report, started) = mpsc::channel();
        // The runtime is built on its thread, since dropping one in async code would panic.
        thread::Builder::new().name("corepool-alarms".into()).spawn(move || {
            let runtime = match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(error))),
            };
            let checker = Checker::new(watched, Outbox::new(runtime.handle().clone(), notifiers, permit));
            let (checker, (stop, stopped)) = (Arc::new(Mutex::new(checker)), watch::channel(()));
            drop(report.send(Ok(Alarms { checker: checker.clone(), stop })));
            runtime.block_on(keep_checking(checker, period, stopped));
            runtime.shutdown_background();
        })?;
        started.recv().map_err(io::Error::other)?
    }
}

async fn keep_checking(checker: Arc<Mutex<Checker>>, period: Duration, mut stopped: watch::Receiver<()>) {
    loop {
        match timeout(period, stopped.changed()).await {
            Ok(Ok(())) => return,
            Ok(Err(_no_handle_left)) => break,
            Err(_elapsed) => checker.lock().check(),
        }
    }
    let checker = Arc::into_inner(checker).expect("every handle has gone");
    let outbox = checker.into_inner().outbox;
    outbox.emptied().await;
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("application", &self.watched.application)
            .field("instance", &self.watched.instance)
            .field("check_every", &self.period)
            .finish_non_exhaustive()
    }
}
