//! What this process logs.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};

/// Everything logged by this process. tracing caches whether a log line is wanted, so this is
/// installed before anything can log.
pub static LOG: LazyLock<Log> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_ansi(false).with_writer(|| LOG.clone()).init();
    Log::default()
});

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn contains(&self, text: &str) -> bool {
        !self.lines_with(text).is_empty()
    }

    pub fn lines_with(&self, text: &str) -> Vec<String> {
        let log = self.0.lock().unwrap();
        String::from_utf8_lossy(&log).lines().filter(|line| line.contains(text)).map(Into::into).collect()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
