//! Reading, watching and publishing one document.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use reqwest::{Method, RequestBuilder, StatusCode};
use tokio::time::Instant;

use super::client::{Client, Dialect, Reply, TIMEOUT};
use crate::config::source::version_of;
use crate::config::{Config, Document, Error, NacosApi, NacosConfig, Secret, Source};

const LONG_POLL: Duration = Duration::from_secs(30);
/// The least time between polls. v3 has no long poll, and a server may answer v1's long poll at once.
const POLL: Duration = Duration::from_secs(1);
const V3_NOT_FOUND: i64 = 20004;

/// A document in Nacos. Clones share a connection and a login.
///
/// Nacos 2.3 and later make [`publish`](Source::publish) atomic. Older servers and r-nacos ignore the
/// expected version. It is then compared here, just before publishing, which leaves a short race.
#[derive(Clone)]
pub struct NacosSource {
    pub(super) client: Arc<Client>,
    /// This is `None` for the default namespace, whose id differs between versions and even between calls.
    pub(super) namespace: Option<String>,
    pub(super) group: String,
    data_id: String,
}

/// Describes a [`NacosSource`].
#[must_use = "a builder does nothing until `build`"]
pub struct Builder {
    server: String,
    data_id: String,
    namespace: String,
    group: String,
    login: Option<(String, Secret)>,
    api: NacosApi,
}

impl Builder {
    /// The namespace's id, not its display name. The default is `public`.
    pub fn namespace(self, id: impl Into<String>) -> Self {
        Self { namespace: id.into(), ..self }
    }

    /// The group. The default is `DEFAULT_GROUP`.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: group.into(), ..self }
    }

    /// Logs in as this user, and renews the token before it expires.
    pub fn login(self, username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some((username.into(), Secret(password.into()))), ..self }
    }

    /// The HTTP interface. The default is to ask the server.
    pub fn api(self, api: NacosApi) -> Self {
        Self { api, ..self }
    }

    /// Makes the source. It does not connect yet.
    ///
    /// # Errors
    ///
    /// The address is malformed, or the data id or group is empty.
    pub fn build(self) -> Result<NacosSource, Error> {
        if self.data_id.is_empty() || self.group.is_empty() {
            return Err(Error::Source("Nacos needs a data id and a group".into()));
        }
        Ok(NacosSource {
            client: Arc::new(Client::new(&self.server, self.api, self.login)?),
            namespace: unless_default(&self.namespace),
            group: self.group,
            data_id: self.data_id,
        })
    }
}

fn unless_default(namespace: &str) -> Option<String> {
    (!matches!(namespace, "" | "public")).then(|| namespace.to_owned())
}

/// The address is left out, since it has not yet been checked for credentials.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("group", &self.group).field("data_id", &self.data_id).finish_non_exhaustive()
    }
}

impl NacosSource {
    /// Describes the document `data_id` on `server`, which is `host:port` or a URL. The context path
    /// is `/nacos` unless the URL has one.
    pub fn builder(server: impl Into<String>, data_id: impl Into<String>) -> Builder {
        Builder {
            server: server.into(),
            data_id: data_id.into(),
            namespace: String::new(),
            group: NacosConfig::DEFAULT_GROUP.into(),
            login: None,
            api: NacosApi::Auto,
        }
    }

    /// The document that the `nacos` section of a local file points to.
    ///
    /// # Errors
    ///
    /// The section lacks `server-addr` or `data-id`, or the address is malformed.
    pub fn from_config(config: &Config) -> Result<Self, Error> {
        let Some(NacosConfig {
            server_addr: Some(server),
            data_id: Some(data_id),
            namespace,
            group,
            username,
            password,
            api,
        }) = config.nacos.clone()
        else {
            return Err(Error::Source("the settings need `nacos.server-addr` and `nacos.data-id`".into()));
        };
        Builder { server, data_id, namespace, group, login: username.zip(password), api }.build()
    }

    /// Another document on the same server, with the same connection and login.
    #[must_use]
    pub fn sibling(&self, namespace: &str, group: &str, data_id: &str) -> Self {
        let (group, data_id) = (group.to_owned(), data_id.to_owned());
        Self { client: self.client.clone(), namespace: unless_default(namespace), group, data_id }
    }

    /// The document's data id.
    pub fn data_id(&self) -> &str {
        &self.data_id
    }

    pub(super) async fn dialect(&self) -> Result<Dialect, Error> {
        self.client.dialect(|| self.read_request(Dialect::V3)).await
    }

    fn key(&self, dialect: Dialect) -> Vec<(&str, &str)> {
        let (group, namespace) = match dialect {
            Dialect::V1 => ("group", "tenant"),
            Dialect::V3 => ("groupName", "namespaceId"),
        };
        let mut key = vec![("dataId", &*self.data_id), (group, &*self.group)];
        key.extend(self.namespace.as_deref().map(|id| (namespace, id)));
        key
    }

    fn read_request(&self, dialect: Dialect) -> RequestBuilder {
        let path = if dialect == Dialect::V1 { "/v1/cs/configs" } else { "/v3/client/cs/config" };
        self.client.request(Method::GET, path).query(&self.key(dialect))
    }

    /// Reads the document, and retries after HTTP 409, which means that it is being written.
    async fn fetch(&self, dialect: Dialect) -> Result<Reply, Error> {
        let attempt = || async {
            match self.client.send(self.read_request(dialect)).await {
                Ok(reply) if reply.status == StatusCode::CONFLICT => Err(reply),
                settled => Ok(settled),
            }
        };
        attempt.retry(ConstantBuilder::new().with_delay(POLL / 5)).await.unwrap_or_else(Ok)
    }

    /// Waits until the version differs from `seen` or the long poll ends, and returns whether it differs.
    async fn long_poll(&self, seen: Option<&str>) -> Result<bool, Error> {
        let tenant = self.namespace.as_ref().map(|id| format!("\x02{id}")).unwrap_or_default();
        let entry = format!("{}\x02{}\x02{}{tenant}\x01", self.data_id, self.group, seen.unwrap_or_default());
        let request = self.client.request(Method::POST, "/v1/cs/configs/listener").timeout(LONG_POLL + TIMEOUT);
        let request = request.header("Long-Pulling-Timeout", LONG_POLL.as_millis().to_string());
        let reply = self.client.send(request.form(&[("Listening-Configs", entry)])).await?;
        match reply.status {
            StatusCode::OK => Ok(!reply.body.trim_ascii().is_empty()),
            _ => Err(self.client.refusal("a listener", &reply)),
        }
    }
}

#[async_trait]
impl Source for NacosSource {
    async fn read(&self) -> Result<Option<Document>, Error> {
        let dialect = self.dialect().await?;
        let reply = self.fetch(dialect).await?;
        let json = if dialect == Dialect::V3 { reply.json() } else { serde_json::Value::Null };
        let (content, md5) = match (dialect, reply.status, json["data"]["content"].as_str()) {
            (Dialect::V1, StatusCode::OK, _) => (&*reply.body, reply.content_md5.as_deref()),
            (Dialect::V3, StatusCode::OK, Some(content)) => (content.as_bytes(), json["data"]["md5"].as_str()),
            // Any other 404 means that there is no such interface.
            (Dialect::V1, StatusCode::NOT_FOUND, _) if reply.says("config data not exist") => return Ok(None),
            (Dialect::V3, ..) if json["code"] == V3_NOT_FOUND => return Ok(None),
            _ => return Err(self.client.refusal("a read", &reply)),
        };
        Ok(Some(md5.into_iter().fold(Document::new(content)?, Document::with_version)))
    }

    async fn watch(&self, seen: Option<&str>) -> Result<Option<Document>, Error> {
        loop {
            let next_round = Instant::now() + POLL;
            if self.dialect().await? == Dialect::V3 || self.long_poll(seen).await? {
                let document = self.read().await?;
                if version_of(&document) != seen {
                    return Ok(document);
                }
            }
            tokio::time::sleep_until(next_round).await;
        }
    }

    async fn publish(&self, text: &str, expected: Option<&str>) -> Result<(), Error> {
        crate::config::check_size(text.len())?;
        if version_of(&self.read().await?) != expected {
            return Err(Error::Conflict);
        }
        let dialect = self.dialect().await?;
        let path = if dialect == Dialect::V1 { "/v1/cs/configs" } else { "/v3/admin/cs/config" };
        let form = [self.key(dialect), vec![("content", text), ("type", "yaml")]].concat();
        // A blank `casMd5` would overwrite any document. All zeros matches none, so it can only create one.
        let cas_md5 = expected.unwrap_or("00000000000000000000000000000000");
        let reply =
            self.client.send(self.client.request(Method::POST, path).header("casMd5", cas_md5).form(&form)).await?;
        if reply.is_success("true") {
            Ok(())
        } else if reply.says("Cas publish fail") {
            Err(Error::Conflict)
        } else {
            Err(self.client.refusal("a publish", &reply))
        }
    }
}

impl fmt::Display for NacosSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_deref().unwrap_or("public");
        write!(f, "{namespace}/{}/{} at {}", self.group, self.data_id, self.client.base)
    }
}

impl fmt::Debug for NacosSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NacosSource").field(&format_args!("{self}")).finish()
    }
}
