//! The metrics and the log line follow the live settings.

use std::io::{self, Write};
use std::time::Duration;

use corepool::Registry;
use corepool::config::{FileSource, LiveConfig};
use corepool::observe::{Metrics, log_metrics};
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::metrics::value;
use crate::support::Journal;

struct App {
    file: NamedTempFile,
    registry: Registry,
    live: LiveConfig,
}

fn document(monitor: &str) -> String {
    format!(
        "corepool: {{application: shop, executors: [{{thread-pool-id: db}}], web: {{queue-capacity: 1}}, monitor: {{{monitor}}}}}"
    )
}

impl App {
    /// Only `edit` reloads, so that the counts are exact.
    async fn start(monitor: &str) -> Self {
        let (file, registry) = (NamedTempFile::new().unwrap(), Registry::new());
        std::fs::write(&file, document(monitor)).unwrap();
        let live = LiveConfig::watch(&registry, FileSource::new(file.path())).await.unwrap();
        live.stop();
        Self { file, registry, live }
    }

    async fn edit(&self, monitor: &str) -> bool {
        std::fs::write(&self.file, document(monitor)).unwrap();
        self.live.reload().await.is_ok()
    }
}

#[tokio::test]
async fn reloads_are_reported_even_with_the_monitor_off() {
    let app = App::start("enable: true").await;
    let metrics = Metrics::new(&app.registry).live_config(&app.live);
    let reloads = || {
        let text = metrics.to_string();
        let count = |outcome| value(&text, "config_reloads_total", outcome);
        let flag = |name| value(&text, name, "");
        [count("applied"), count("refused"), flag("config_last_reload_successful"), flag("config_source_up")]
    };
    assert_eq!(reloads(), [1.0, 0.0, 1.0, 1.0]);
    assert_eq!(value(&metrics.to_string(), "application_info", r#"application="shop""#), 1.0);

    assert!(!app.edit("enable: perhaps").await);
    assert_eq!(reloads(), [1.0, 1.0, 0.0, 1.0]);
    assert!(metrics.to_string().contains(r#"pool="db""#));

    assert!(app.edit("enable: false").await);
    assert_eq!(reloads(), [2.0, 1.0, 1.0, 1.0]);
    assert!(!metrics.to_string().contains(r#"pool="db""#));

    app.file.as_file().set_len(5 << 20).unwrap();
    app.live.reload().await.unwrap_err();
    assert_eq!(value(&metrics.to_string(), "config_source_up", ""), 0.0);
}

struct LogWriter(Journal<String>);

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_line_follows_the_monitor_section() {
    let log = Journal::new();
    let writer = log.clone();
    let _log = tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_writer(move || LogWriter(writer.clone())).finish(),
    );
    let lines = |part: &str| log.entries().into_iter().filter(|line| line.contains(part)).collect::<Vec<_>>();
    let lines_within = async |seconds| {
        let before = lines(r#"pool="db""#).len();
        sleep(Duration::from_secs(seconds)).await;
        lines(r#"pool="db""#).len() - before
    };

    let app = App::start("collect-type: log, collect-interval: 10").await;
    app.registry.pool("db").unwrap().job().name("report").supply_async(|| ()).await.unwrap();
    tokio::spawn(log_metrics(app.registry.clone(), app.live.clone()));
    assert_eq!(lines_within(35).await, 3);
    let line = &lines(r#"pool="db""#)[0];
    for part in [
        "corepool::metrics",
        "1 completed",
        r#"application="shop""#,
        file!(),
        r#"top_name="report""#,
        "adaptive=true limit=",
    ] {
        assert!(line.contains(part), "{part} is not in {line}");
    }
    assert_eq!(lines("web requests").len(), 3);

    for (monitor, seconds, expected) in [
        ("collect-type: log, collect-interval: 3600", 100, 0),
        // The hour is not waited out: a line is overdue at once, and then comes every 2 seconds.
        ("collect-type: log, collect-interval: 2", 5, 3),
        ("collect-type: log, collect-interval: 2, enable: false", 100, 0),
        ("collect-type: micrometer, collect-interval: 2", 100, 0),
    ] {
        let before = lines(r#"pool="db""#).len();
        assert!(app.edit(monitor).await);
        lines_within(seconds).await;
        assert_eq!(lines(r#"pool="db""#).len() - before, expected, "{monitor}");
    }
}
