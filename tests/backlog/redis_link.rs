//! The way to Redis: TLS, and replies that get lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use corepool::backlog::store::Appended::Duplicate;
use corepool::backlog::store::Verdict::Acknowledge;
use corepool::backlog::{RedisStore, Store, StoreError};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::conformance::{ROOMY, append, claim, counts, keyed, settle};
use crate::engine::{builder, noting, one_worker};
use crate::redis_server::{RedisServer, store_at};
use crate::support::{HOUR, eventually, eventually_async};

/// An authority's certificate, and a certificate and key for 127.0.0.1 that it has signed.
fn certificates() -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    [authority.pem(), certificate.pem(), key.serialize_pem()]
}

#[tokio::test]
async fn jobs_flow_over_tls_only_between_those_who_trust_each_other() {
    let (directory, [authority, certificate, key]) = (tempfile::tempdir().unwrap(), certificates());
    let mut settings = Vec::new();
    for (name, pem) in [("ca-cert", &authority), ("cert", &certificate), ("key", &key)] {
        let path = directory.path().join(name);
        std::fs::write(&path, pem).unwrap();
        settings.extend([format!("--tls-{name}-file"), path.to_str().unwrap().to_owned()]);
    }
    let mut server = RedisServer::start_with_tls(&Vec::from_iter(settings.iter().map(String::as_str)));
    let anonymous = store_at(&format!("rediss://127.0.0.1:{}", server.port)).root_certificates(authority);
    let trusted = anonymous.clone().client_certificate(certificate, key);

    let (consumer, started) = noting(builder(trusted.clone().open().await.unwrap()), &one_worker(), drop);
    for job in 1..=2 {
        builder(trusted.clone().open().await.unwrap()).producer().unwrap().enqueue(job).await.unwrap();
        consumer.drained().await;
        server.restart();
    }
    assert_eq!(started.entries(), [1, 2]);

    let [stranger, ..] = certificates();
    let error = trusted.root_certificates(stranger).open().await.unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
    assert!(matches!(anonymous.open().await, Err(StoreError::Unavailable(_))));
    let error = RedisStore::builder(server.url(), "sms").root_certificates("").open().await.unwrap_err();
    assert!(error.to_string().contains("rediss://"), "{error}");
}

/// Gives a URL that leads to `server`, and a flag that makes it hang up in place of the next reply to a script.
async fn lossy_way_to(server: &RedisServer) -> (String, Arc<AtomicBool>) {
    let (listener, loses) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicBool::new(false)));
    let (url, port, flag) = (format!("redis://{}", listener.local_addr().unwrap()), server.port, Arc::clone(&loses));
    let relay = async move |mut client: TcpStream, loses: Arc<AtomicBool>| {
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        let (mut request, mut reply, mut is_script) = ([0; 4096], [0; 4096], false);
        loop {
            tokio::select! {
                Ok(length @ 1..) = client.read(&mut request) => {
                    is_script = request[..length].windows(7).any(|word| word == b"EVALSHA");
                    server.write_all(&request[..length]).await?;
                }
                Ok(length @ 1..) = server.read(&mut reply) => {
                    if is_script && loses.swap(false, SeqCst) {
                        return Ok(());
                    }
                    client.write_all(&reply[..length]).await?;
                }
                else => return std::io::Result::Ok(()),
            }
        }
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let loses = Arc::clone(&loses);
            tokio::spawn(async move { relay(client, loses).await });
        }
    });
    (url, flag)
}

#[tokio::test]
async fn calls_whose_replies_were_lost_can_be_made_again() {
    let server = RedisServer::start(&[]);
    let (url, loses_a_reply) = lossy_way_to(&server).await;
    let store = &store_at(&url).open().await.unwrap();

    loses_a_reply.store(true, SeqCst);
    store.append(vec![keyed("a")], ROOMY).await.unwrap_err();
    assert_eq!(store.append(vec![keyed("a")], ROOMY).await.unwrap(), [Duplicate(1)]);
    append(store, 3).await;
    let first = claim(store, 1, HOUR).await;

    // The jobs must neither wait out the lease, nor be overtaken, nor lose an attempt.
    for _lost_claim in 0..2 {
        loses_a_reply.store(true, SeqCst);
        store.claim(2, usize::MAX, HOUR).await.unwrap_err();
    }
    let rest = claim(store, 9, HOUR).await;
    assert_eq!(Vec::from_iter(rest.iter().map(|job| (job.claim.id, job.attempt))), [(2, 1), (3, 1), (4, 1)]);

    loses_a_reply.store(true, SeqCst);
    store.settle(vec![(first[0].claim, Acknowledge)]).await.unwrap_err();
    assert_eq!(store.settle(vec![(first[0].claim, Acknowledge)]).await.unwrap(), [first[0].claim]);
    settle(store, &rest, Acknowledge).await;
    assert_eq!(counts(store).await.committed, 5);
}

#[test]
fn a_runtime_that_ends_during_a_claim_leaves_no_job_claimed() {
    let new_runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (server, runtime) = (RedisServer::start(&[]), new_runtime());
    let store = Arc::new(runtime.block_on(store_at(&server.url()).open()).unwrap());
    runtime.block_on(append(&*store, 2));

    // The server takes the claim in, and makes it once nobody is left to read the reply.
    server.command::<()>(&["CLIENT", "PAUSE", "3600000", "WRITE"]);
    let is_held_back = || !server.command::<String>(&["INFO", "clients"]).contains("blocked_clients:0");
    let _backlog = runtime.block_on(async {
        let (backlog, _) = noting(builder(Arc::clone(&store)).lease(HOUR), &one_worker(), drop);
        eventually_async("the claim is sent", is_held_back).await;
        backlog
    });
    server.command::<()>(&["CLIENT", "UNPAUSE"]);
    eventually("the claim is made", || server.command(&["EXISTS", "corepool:{sms}:leases"]));
    drop(runtime);

    let jobs = new_runtime().block_on(async { claim(&store_at(&server.url()).open().await.unwrap(), 9, HOUR).await });
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| (job.claim.id, job.attempt))), [(1, 1), (2, 1)]);
}
