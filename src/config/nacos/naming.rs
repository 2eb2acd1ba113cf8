//! Keeping this instance listed in the naming service.

use std::net::SocketAddr;
use std::time::Duration;

use reqwest::Method;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::NacosSource;
use super::client::{Dialect, Reply};
use crate::config::Error;

const BEAT: Duration = Duration::from_secs(5);
/// The instance registers again after this many heartbeats. If r-nacos has forgotten it, a heartbeat lists it again but
/// without its metadata.
const BEATS_PER_REGISTRATION: u32 = 6;
const V1_INSTANCE: &str = "/v1/ns/instance";
const V3_INSTANCE: &str = "/v3/client/ns/instance";
const V1_BEAT_TAKEN: i64 = 10200;

/// An instance's entry in the naming service. Dropping it removes the entry, without waiting.
#[derive(Debug)]
#[must_use = "dropping it deregisters the instance"]
pub struct Registration {
    keep: oneshot::Sender<()>,
    heartbeats: JoinHandle<Result<(), Error>>,
}

impl Registration {
    /// Removes the entry, and waits for the server's answer.
    ///
    /// # Errors
    ///
    /// The server did not confirm it. It then drops the entry by itself, after about 30 seconds.
    pub async fn deregister(self) -> Result<(), Error> {
        drop(self.keep);
        self.heartbeats.await.unwrap_or_else(|_| Err(Error::Source("the runtime that sent the beats has ended".into())))
    }
}

impl NacosSource {
    /// Lists `address` as an instance of `service`, in this source's namespace and group.
    ///
    /// A task of the current runtime keeps it listed, also after the server has restarted.
    ///
    /// # Errors
    ///
    /// The address is `0.0.0.0` or `::`, which nobody could connect to, or the server does not take it.
    pub async fn register(
        &self,
        service: &str,
        address: SocketAddr,
        metadata: &[(&str, &str)],
    ) -> Result<Registration, Error> {
        if address.ip().is_unspecified() {
            return Err(Error::Source(format!("cannot register {address}: give the address that others connect to")));
        }
        let mut key = vec![
            ("serviceName", service.to_owned()),
            ("groupName", self.group.clone()),
            ("ip", address.ip().to_string()),
            ("port", address.port().to_string()),
        ];
        key.extend(self.namespace.clone().map(|id| ("namespaceId", id)));
        let metadata = serde_json::Value::from_iter(metadata.iter().copied()).to_string();
        let instance = Instance { nacos: self.clone(), key, metadata };
        instance.register().await?;
        let (keep, dropped) = oneshot::channel();
        Ok(Registration { keep, heartbeats: tokio::spawn(instance.stay_until(dropped)) })
    }
}

struct Instance {
    nacos: NacosSource,
    key: Vec<(&'static str, String)>,
    metadata: String,
}

impl Instance {
    async fn stay_until(self, mut dropped: oneshot::Receiver<()>) -> Result<(), Error> {
        let mut beats_left = BEATS_PER_REGISTRATION;
        while tokio::time::timeout(BEAT, &mut dropped).await.is_err() {
            if beats_left > 0 && self.beat().await == Ok(true) {
                beats_left -= 1;
            } else if let Err(error) = self.register().await {
                tracing::warn!("this instance is not registered, and will try again: {error}");
                beats_left = 0;
            } else {
                beats_left = BEATS_PER_REGISTRATION;
            }
        }
        self.change(Method::DELETE, &[], "a deregistration").await
    }

    async fn register(&self) -> Result<(), Error> {
        self.change(Method::POST, &[("metadata", &self.metadata)], "a registration").await
    }

    /// Sends a heartbeat, and returns whether the server knows the instance.
    async fn beat(&self) -> Result<bool, Error> {
        Ok(match self.nacos.dialect().await? {
            Dialect::V1 => self.call(Method::PUT, "/v1/ns/instance/beat", &[]).await?.code() == Some(V1_BEAT_TAKEN),
            Dialect::V3 => self.call(Method::POST, V3_INSTANCE, &[("heartBeat", "true")]).await?.is_success("ok"),
        })
    }

    async fn change(&self, method: Method, more: &[(&str, &str)], what: &str) -> Result<(), Error> {
        let path = if self.nacos.dialect().await? == Dialect::V1 { V1_INSTANCE } else { V3_INSTANCE };
        let reply = self.call(method, path, more).await?;
        if reply.is_success("ok") { Ok(()) } else { Err(self.nacos.client.refusal(what, &reply)) }
    }

    async fn call(&self, method: Method, path: &str, more: &[(&str, &str)]) -> Result<Reply, Error> {
        let client = &self.nacos.client;
        client.send(client.request(method, path).query(&self.key).query(more)).await
    }
}
