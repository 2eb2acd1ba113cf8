//! What the processes on one database tell each other, through an empty file beside it.
//!
//! Touching the file says that there may be work, and a shared lock on it says that a consumer lives.
//! Both only save time. Without them, a consumer finds work when its wait times out, and a dead consumer's jobs when
//! their leases end.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub(super) struct LockFile {
    path: PathBuf,
    file: File,
    has_joined: AtomicBool,
    watcher: OnceLock<Option<RecommendedWatcher>>,
    pub(super) work_signal: Arc<Notify>,
}

impl LockFile {
    pub(super) fn open(database: &Path) -> io::Result<Self> {
        let path = super::file::beside(&database.canonicalize()?, "-lock");
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        // This fails if another user owns the file, but that user's process has then set the permissions.
        drop(file.set_permissions(database.metadata()?.permissions()));
        Ok(Self {
            path,
            file,
            has_joined: AtomicBool::new(false),
            watcher: OnceLock::new(),
            work_signal: Arc::default(),
        })
    }

    pub(super) fn notify(&self) {
        self.work_signal.notify_waiters();
        drop(self.file.set_modified(SystemTime::now()));
    }

    /// Starts watching the file for other processes' notifications. Returns whether it was watched before this call.
    pub(super) fn listen(&self) -> bool {
        let was_listening = self.watcher.get().is_some_and(Option::is_some);
        let watch = || {
            let work_signal = Arc::clone(&self.work_signal);
            let mut watcher = notify::recommended_watcher(move |_| work_signal.notify_waiters())?;
            watcher.watch(&self.path, RecursiveMode::NonRecursive).map(|()| watcher)
        };
        let warn = |error: &notify::Error| tracing::warn!(%error, "cannot watch the backlog's file; polling instead");
        self.watcher.get_or_init(|| watch().inspect_err(warn).ok());
        was_listening
    }

    /// Registers as a consumer. Returns true if it had not yet, and no other is alive.
    ///
    /// The caller holds the database's write lock, so no two processes are in here at once.
    pub(super) fn join_as_only_consumer(&self) -> bool {
        if self.has_joined.swap(true, Ordering::Relaxed) {
            return false;
        }
        let is_alone = self.file.try_lock().is_ok() && self.file.unlock().is_ok();
        self.file.try_lock_shared().is_ok() && is_alone
    }
}
