//! What only the Redis store has to get right.

use std::time::Duration;

use corepool::backlog::store::Appended::{Duplicate, Stored};
use corepool::backlog::store::Verdict::{Acknowledge, Bury, Release};
use corepool::backlog::store::{Claim, Limits};
use corepool::backlog::{DeadLetter, RedisStore, Status, Store, StoreError};

use crate::conformance::{ROOMY, append, claim, counts, ids, job, keyed, only, pass_stuck_jobs, settle};
use crate::redis_server::{RedisServer, store_at};
use crate::support::{HOUR, eventually, ms};

const JOBS: &str = "corepool:{sms}:jobs";

async fn open(server: &RedisServer) -> RedisStore {
    store_at(&server.url()).open().await.unwrap()
}

#[track_caller]
fn advice<T: std::fmt::Debug>(result: Result<T, StoreError>) -> String {
    match result {
        Err(StoreError::Unsuitable(advice)) => advice,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// The first call after a restart may be the one that finds the old connection dead.
async fn reconnect(store: &RedisStore) {
    let _ = store.status().await;
}

fn keys(server: &RedisServer) -> Vec<String> {
    let mut keys: Vec<String> = server.command(&["KEYS", "*"]);
    keys.sort();
    keys
}

#[tokio::test]
async fn a_server_that_can_lose_writes_is_refused_unless_the_user_opts_in() {
    for (settings, change) in [
        (&["--appendonly", "no"][..], "set `appendonly yes`,"),
        (&["--appendfsync", "everysec"], "set `appendfsync always`,"),
        (&["--no-appendfsync-on-rewrite", "yes"], "set `no-appendfsync-on-rewrite no`,"),
        (&["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"], "set `maxmemory-policy noeviction`,"),
        (&["--rename-command", "CONFIG", ""], "allow `CONFIG GET`,"),
        (&["--user", "default", "on", "nopass", "~*", "+@all", "-config"], "allow `CONFIG GET`,"),
    ] {
        let server = RedisServer::start(settings);
        let advice = advice(store_at(&server.url()).open().await);
        assert!(advice.contains(change) && advice.contains("allow_data_loss"), "{advice}");
        assert_eq!(keys(&server), [""; 0]);
        append(&store_at(&server.url()).allow_data_loss().open().await.unwrap(), 1).await;
    }
    open(&RedisServer::start(&["--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru"])).await;
}

#[tokio::test]
async fn a_server_that_comes_back_unsafe_is_refused_until_it_is_mended() {
    let mut server = RedisServer::start(&[]);
    let store = open(&server).await;
    server.settings = vec!["--appendfsync".into(), "no".into()];
    server.restart();
    reconnect(&store).await;
    assert!(advice(store.append(vec![job("a")], ROOMY).await).contains("appendfsync always"));
    server.command::<()>(&["CONFIG", "SET", "appendfsync", "always"]);
    assert_eq!(store.append(vec![job("a")], ROOMY).await.unwrap(), [Stored(1)]);
}

#[tokio::test]
async fn jobs_claims_and_attempts_survive_a_killed_server() {
    let mut server = RedisServer::start(&[]);
    let store = &open(&server).await;
    append(store, 4).await;
    let held = claim(store, 3, HOUR).await;
    settle(store, &held[..1], Acknowledge).await;
    store.renew(vec![held[1].claim], Duration::ZERO).await.unwrap();
    assert_eq!(only(claim(store, 1, Duration::ZERO).await).attempt, 2);

    server.kill();
    assert!(matches!(store.append(vec![job("lost")], ROOMY).await, Err(StoreError::Unavailable(_))));
    server.restart();
    let seen: Vec<_> = claim(store, 9, HOUR).await.iter().map(|job| (job.claim.id, job.attempt)).collect();
    assert_eq!(seen, [(2, 3), (4, 1)]);
    settle(store, &held[2..], Acknowledge).await;
}

#[tokio::test]
async fn a_server_that_does_not_answer_is_an_error() {
    let server = RedisServer::start(&[]);
    server.command::<()>(&["CLIENT", "PAUSE", "3600000"]);
    let error = store_at(&server.url()).timeout(ms(100)).open().await.unwrap_err();
    assert!(error.to_string().contains("did not answer"), "{error}");
}

#[tokio::test]
async fn a_connection_closed_while_idle_costs_no_error() {
    let server = RedisServer::start(&["--timeout", "1"]);
    let store = open(&server).await;
    eventually("the server hangs up", || server.command::<String>(&["CLIENT", "LIST"]).lines().count() == 1);
    append(&store, 1).await;
}

#[tokio::test]
async fn at_maxmemory_appends_fail_whole_and_draining_goes_on() {
    let server = RedisServer::start(&[]);
    let store = &open(&server).await;
    store.append(vec![keyed("old"), job(""), job("")], ROOMY).await.unwrap();
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let is_refused = async |limits| {
        let error = store.append(vec![keyed("a"), job("b")], limits).await.unwrap_err();
        assert!(matches!(error, StoreError::Unavailable(_)) && error.to_string().contains("maxmemory"), "{error}");
    };
    is_refused(ROOMY).await;

    let held = claim(store, 9, HOUR).await;
    assert_eq!(ids(&held), [1, 2, 3]);
    assert_eq!(store.renew(vec![held[0].claim], HOUR).await.unwrap(), []);
    settle(store, &held[..1], Bury("no".into())).await;
    settle(store, &held[1..], Acknowledge).await;
    assert_eq!(store.purge_dead(vec![1]).await.unwrap(), 1);
    is_refused(Limits { key_retention: Duration::ZERO, ..ROOMY }).await;
    assert!(!server.command::<bool>(&["EXISTS", "corepool:{sms}:keys"]), "old keys may be what fills the memory");
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(store.append(vec![keyed("a")], ROOMY).await.unwrap(), [Stored(4)]);
}

#[tokio::test]
async fn finished_jobs_and_old_keys_leave_nothing_behind() {
    let (server, forgetful) = (RedisServer::start(&[]), Limits { key_retention: Duration::ZERO, ..ROOMY });
    let store = &open(&server).await;
    store.append((0..50).map(|n| keyed(&n.to_string())).collect(), forgetful).await.unwrap();
    settle(store, &claim(store, 50, HOUR).await, Release).await;
    settle(store, &claim(store, 5, HOUR).await, Bury("no".into())).await;
    store.purge_dead((1..=5).collect()).await.unwrap();
    settle(store, &claim(store, 50, HOUR).await, Acknowledge).await;
    store.append(vec![job("frees the keys")], forgetful).await.unwrap();
    settle(store, &claim(store, 1, HOUR).await, Acknowledge).await;

    assert_eq!(keys(&server), [JOBS, "corepool:{sms}:meta", "corepool:{sms}:signal"]);
    assert_eq!(server.command::<u64>(&["XLEN", JOBS]), 0);
    assert_eq!(server.command::<u64>(&["XLEN", "corepool:{sms}:signal"]), 1);
    assert_eq!(server.command::<Vec<redis::Value>>(&["XPENDING", JOBS, "workers", "-", "+", "9"]), []);
}

#[tokio::test]
async fn stuck_jobs_keep_only_their_own_keys() {
    let server = RedisServer::start(&[]);
    pass_stuck_jobs(&open(&server).await).await;
    let keys: u64 = server.command(&["HLEN", "corepool:{sms}:keys"]);
    assert!(keys < 600, "{keys} keys");
}

#[tokio::test]
async fn a_slow_job_keeps_only_its_own_entry() {
    let server = RedisServer::start(&[]);
    let store = &open(&server).await;
    append(store, 1_000).await;
    for _alone in 0..1_100 {
        append(store, 1).await;
    }
    let mut held = claim(store, usize::MAX, HOUR).await;
    let slow = held.remove(500);
    settle(store, &held, Acknowledge).await;
    assert_eq!(server.command::<u64>(&["XLEN", JOBS]), 1);
    settle(store, &[slow], Acknowledge).await;
    assert_eq!(server.command::<u64>(&["XLEN", JOBS]), 0);
}

#[tokio::test]
async fn work_goes_on_after_entries_the_group_or_everything_is_deleted() {
    let server = RedisServer::start(&[]);
    let store = &open(&server).await;
    append(store, 1).await;
    append(store, 2).await;
    let old = claim(store, 2, Duration::ZERO).await;
    server.command::<()>(&["XDEL", JOBS, "1-1"]);
    assert_eq!(ids(&claim(store, 9, Duration::ZERO).await), [2, 3]);
    server.command::<()>(&["XGROUP", "DESTROY", JOBS, "workers"]);
    let held = claim(store, 9, HOUR).await;
    assert_eq!(ids(&held), [2, 3]);
    settle(store, &held, Acknowledge).await;
    assert_eq!(server.command::<u64>(&["XLEN", JOBS]), 0);
    append(store, 2).await;
    server.command::<()>(&["DEL", JOBS]);
    assert_eq!((claim(store, 9, HOUR).await, counts(store).await.depth), (vec![], 0));

    server.command::<()>(&["FLUSHALL"]);
    append(store, 1).await;
    assert_eq!(ids(&claim(store, 9, HOUR).await), [1]);
    assert_eq!(store.settle(vec![(old[0].claim, Acknowledge)]).await.unwrap(), [old[0].claim]);
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let server = RedisServer::start(&[]);
    let store = &open(&server).await;
    append(store, 1).await;
    assert_eq!(server.command::<u32>(&["HINCRBY", "corepool:{sms}:meta", "format", "1"]), 2);
    let contents = || keys(&server).iter().map(|key| server.command(&["DUMP", key])).collect::<Vec<Vec<u8>>>();
    let before = contents();

    for error in [
        store_at(&server.url()).open().await.unwrap_err(),
        store.append(vec![job("a")], ROOMY).await.unwrap_err(),
        store.claim(1, 1, HOUR).await.unwrap_err(),
    ] {
        assert!(matches!(error, StoreError::NewerFormat { found: 2, supported: 1 }), "{error}");
    }
    assert_eq!(contents(), before);
}

#[tokio::test]
async fn format_1_is_still_read() {
    let server = RedisServer::start(&[]);
    for line in include_str!("fixtures/format-1.redis").lines().filter(|line| !line.starts_with('#')) {
        let line = line.replace("\\0", "\0").replace("\\3", "\x03").replace("\\6", "\x06").replace("\\7", "\x07");
        server.command::<()>(&line.split('\t').collect::<Vec<_>>());
    }
    let store = &open(&server).await;
    assert_eq!(counts(store).await, Status { depth: 5, claimed: 1, dead: 1, committed: 3, next_id: 8, age: ms(0) });
    let letter = DeadLetter { id: 2, payload: b"buried".into(), attempts: 3, error: "unreachable".into() };
    assert_eq!(store.dead_letters(0, 9).await.unwrap(), [letter]);
    let forever = Limits { key_retention: Duration::MAX, ..ROOMY };
    assert_eq!(store.append(vec![keyed("order-1")], forever).await.unwrap(), [Duplicate(1)]);

    let seen = claim(store, 9, HOUR).await;
    let seen: Vec<_> =
        seen.iter().map(|job| (&job.payload[..], job.attempt, job.failures, job.lapsed, job.isolated)).collect();
    let expected: [(&[u8], _, _, _, _); 4] = [
        (b"crashed", 3, 0, true, true),
        (b"failed", 2, 1, false, false),
        (b"due", 2, 1, false, false),
        (b"new", 1, 0, false, false),
    ];
    assert_eq!(seen, expected);
    assert_eq!(store.settle(vec![(Claim { id: 4, token: 1700000000000002 }, Acknowledge)]).await.unwrap(), []);
}

#[tokio::test]
async fn any_node_of_a_cluster_leads_to_the_backlog() {
    let nodes = [(); 2].map(|()| RedisServer::start(&["--cluster-enabled", "yes"]));
    let slots: Vec<_> = (0..16384).map(|slot| slot.to_string()).collect();
    nodes[0].command::<()>(&["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(|s| &**s)).collect::<Vec<_>>());
    nodes[1].command::<()>(&["CLUSTER", "MEET", "127.0.0.1", &nodes[0].port.to_string()]);
    let is_up = |node: &RedisServer| node.command::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok");
    eventually("the cluster forms", || nodes.iter().all(is_up));

    let store = &open(&nodes[1]).await;
    store.wait(ms(100)).await.unwrap();
    store.append(vec![keyed("a")], ROOMY).await.unwrap();
    settle(store, &claim(store, 1, HOUR).await, Bury("no".into())).await;
    assert_eq!(store.retry_dead(vec![1]).await.unwrap(), 1);
    assert_eq!(nodes[0].command::<u64>(&["XLEN", JOBS]), 1);
    for name in ["", "a}b", "{a"] {
        assert!(advice(RedisStore::open(nodes[0].url(), name).await).contains("braces"));
    }
}

#[tokio::test]
async fn the_password_shows_nowhere() {
    let mut server = RedisServer::start(&["--requirepass", "hunter2"]);
    let quoting = RedisServer::start(&["--rename-command", "AUTH", "", "--rename-command", "HELLO", ""]);
    let with = |server: &RedisServer, password| server.url().replace("://", &format!("://:{password}@"));
    let builder = store_at(&with(&server, "hunter2"));
    let store = builder.clone().open().await.unwrap();
    append(&store, 1).await;

    let mut errors = Vec::new();
    for url in [
        with(&server, "hunter2-is-wrong"),
        with(&server, "hunter2/unescaped"),
        with(&server, "hunter2") + "/hunter2",
        with(&server, "hunter2") + "?protocol=hunter2",
        with(&quoting, "hunter2"),
        with(&quoting, "hunter2") + "?protocol=3",
    ] {
        errors.push(store_at(&url).open().await.unwrap_err());
    }
    server.kill();
    errors.push(store.status().await.unwrap_err());
    let shown =
        format!("{builder:?} {store:?} {errors:?} {:?}", errors.iter().map(|e| e.to_string()).collect::<Vec<_>>());
    assert!(!shown.contains("hunter2"), "{shown}");
}
