//! What operators see: the command, the metrics and the alarms.

use std::process::Stdio;
use std::sync::Arc;

use corepool::Registry;
use corepool::backlog::{Backlog, Store};
use corepool::observe::Metrics;
use corepool::observe::alarms::{Alarms, Condition, Kind, Subject};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::engine::{builder, noting, one_worker};
use crate::place::{Place, on_both_stores};
use crate::support::ms;
use crate::switch::Switch;

on_both_stores!(
    the_command_lists_retries_and_purges,
    the_command_follows_a_backlog_until_it_is_empty,
    metrics_and_alarms_show_depth_age_and_dead_letters,
);

/// Whether it succeeded, and all that it printed.
async fn corepool(store: &str, arguments: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_corepool"));
    command.arg("backlog").args(arguments.split(' ')).env("COREPOOL_BACKLOG", store);
    if store.contains("://") {
        command.args(["--name", "sms"]);
    }
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Buries jobs 1 to `count`, and gives a backlog that only enqueues.
async fn with_dead_letters(store: impl Store + Clone, count: u32) -> Backlog<u32> {
    let backlog = builder(store.clone()).attempts(1).start(&one_worker(), |_, _| Err("no\n\x1b[2Jsignal")).unwrap();
    backlog.enqueue_all((1..=count).collect()).await.unwrap();
    backlog.drained().await;
    backlog.shutdown().await.unwrap();
    builder(store).max_jobs(u64::from(count) + 3).producer().unwrap()
}

async fn the_command_lists_retries_and_purges(place: Place) {
    let backlog = with_dead_letters(place.open().await, 250).await;
    let run = async |arguments| corepool(&place.address(), arguments).await;

    let (_, table) = run("list").await;
    assert!(table.starts_with("ID          ATTEMPTS  ERROR\n1           1         no  [2Jsignal\n"), "{table}");
    assert_eq!(table.lines().count(), 251);
    let first: Value = serde_json::from_str(run("list --json").await.1.lines().next().unwrap()).unwrap();
    assert_eq!(first, json!({"id": 1, "attempts": 1, "error": "no\n\x1b[2Jsignal", "payload": "1"}));

    assert!(!run("purge").await.0, "it must be told which");
    assert_eq!(run("purge --id 1,2").await, (true, "2 purged\n".into()));
    assert_eq!(run("retry --id 2,3").await, (false, "1 retried\nerror: no dead letter has 1 of the ids\n".into()));
    let (_, status) = run("status").await;
    assert!(status.contains("unfinished        1\n") && status.contains("dead letters      247\n"), "{status}");
    assert_eq!(run("retry --all").await, (true, "247 retried\n".into()));
    assert_eq!(backlog.status().await.unwrap().depth, 248);
}

async fn the_command_follows_a_backlog_until_it_is_empty(place: Place) {
    let (backlog, _) = noting(builder(place.open().await), &one_worker(), |_| std::thread::sleep(ms(5)));
    backlog.enqueue_all((1..=100).collect()).await.unwrap();
    let (_, status) = corepool(&place.address(), "status --watch --json").await;
    let expected = json!({"depth": 0, "claimed": 0, "age_seconds": 0.0, "dead": 0, "committed": 101, "next_id": 101});
    assert_eq!(serde_json::from_str::<Value>(&status).unwrap(), expected);
}

#[tokio::test]
async fn the_command_shows_no_password_and_creates_no_file() {
    // A server of the test's own, which hangs up on everyone.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    for url in [
        format!("redis://:hunter2@{address}"),
        format!("redis://:hunter2@{address}x"),
        format!("redis:/:hunter2@{address}"),
    ] {
        let (succeeded, text) = corepool(&url, "status").await;
        assert!(!succeeded && text.starts_with("error: ") && !text.contains("hunter2"), "{text}");
        assert!(!corepool(&url, "status --help").await.1.contains("hunter2"));
    }
    let directory = tempfile::tempdir().unwrap();
    assert!(!corepool(directory.path().join("typo.db").to_str().unwrap(), "status").await.0);
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
}

async fn metrics_and_alarms_show_depth_age_and_dead_letters(place: Place) {
    let store = Switch::around(place.open().await);
    let backlog = with_dead_letters(Arc::clone(&store), 2).await;
    backlog.enqueue_all(vec![3, 4, 5]).await.unwrap();
    while backlog.status().await.unwrap().age < ms(2) {}

    let metrics = Metrics::new(&Registry::new()).backlog(backlog.monitor());
    let value = |name: &str| -> Option<f64> {
        let series = format!("corepool_backlog_{name}{{backlog=\"sms\"}} ");
        metrics.to_string().lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
    };
    assert_eq!(["jobs", "dead_letters", "max_jobs", "store_up"].map(value), [3.0, 2.0, 5.0, 1.0].map(Some));
    assert!(value("age_seconds") >= Some(0.002));

    let alarms = Alarms::builder(&Registry::new()).backlog(backlog.monitor()).start().unwrap();
    alarms.configure(Subject::Backlog("sms".into()), |alarm, _| alarm.wait_threshold = Some(ms(1)));
    let is_raised = |condition| alarms.recent().iter().any(|notice| notice.kind == Kind::Alarm(condition));
    alarms.check();
    assert_eq!([Condition::QueueFill, Condition::LongWait, Condition::DeadLetters].map(is_raised), [true; 3]);
    assert_eq!(json!(alarms.recent()[0])["backlog"], "sms");

    assert!(!is_raised(Condition::StoreDown));
    store.set_down(true);
    backlog.status().await.unwrap_err();
    alarms.check();
    assert!(is_raised(Condition::StoreDown));
    assert_eq!(["jobs", "store_up"].map(value), [None, Some(0.0)]);
    alarms.stop();
}
