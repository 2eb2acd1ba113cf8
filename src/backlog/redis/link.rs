//! A connection that is made again when it breaks, and checked each time that it is made.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, RedisError, RedisResult};
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, timeout};

use super::{FORMAT, durability};
use crate::backlog::StoreError;

/// A connection that has been unused for this long is pinged first, because a write that fails may have arrived and
/// so cannot be sent again.
const IDLE: Duration = Duration::from_millis(100);
/// After this long unused, a connection's runtime is taken to have ended.
const ABANDONED: Duration = Duration::from_secs(60);

/// A connection works only while the runtime that made it does, so each runtime has its own, with its last use.
type Connections = HashMap<runtime::Id, (MultiplexedConnection, Instant)>;

/// Where a backlog lives, and what is asked of that server.
#[derive(Clone)]
pub(super) struct Server {
    pub client: Client,
    /// Any one of the backlog's keys. In a cluster it is used to find the node that owns them.
    pub key: String,
    pub allows_data_loss: bool,
    pub timeout: Duration,
}

/// The `redis` crate's connection manager is not used, since it would reconnect without checking durability again.
pub(super) struct Link {
    server: Server,
    /// This is never locked across an await: a caller that stalls there would hold up the others.
    connections: Mutex<Connections>,
}

impl Link {
    pub fn new(server: Server) -> Self {
        Self { server, connections: Mutex::default() }
    }

    /// Sends a request, once, and gives up after the server's timeout plus `blocks_for`.
    pub async fn send<T, F>(
        &self,
        blocks_for: Duration,
        request: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let runtime = Handle::current().id();
        let attempt =
            async { request(self.connection(runtime).await?).await.map_err(|error| self.server.explain(&error)) };
        let result = timeout(self.server.timeout.saturating_add(blocks_for), attempt).await;
        let result = result.unwrap_or_else(|_| Err(StoreError::unavailable("Redis did not answer in time")));
        // A new connection also finds the new primary after a failover.
        if let Err(StoreError::Unavailable(_)) = result {
            self.connections().remove(&runtime);
        }
        result
    }

    fn connections(&self) -> MutexGuard<'_, Connections> {
        self.connections.lock()
    }

    async fn connection(&self, runtime: runtime::Id) -> Result<MultiplexedConnection, StoreError> {
        let kept = self.connections().get(&runtime).cloned();
        if let Some((mut connection, last_use)) = kept
            && (last_use.elapsed() < IDLE || redis::cmd("PING").exec_async(&mut connection).await.is_ok())
        {
            self.connections().entry(runtime).and_modify(|(_, last_use)| *last_use = Instant::now());
            return Ok(connection);
        }
        let connection = self.server.connect().await?;
        let mut connections = self.connections();
        connections.retain(|_, (_, last_use)| last_use.elapsed() < ABANDONED);
        connections.insert(runtime, (connection.clone(), Instant::now()));
        Ok(connection)
    }
}

impl Server {
    async fn connect(&self) -> Result<MultiplexedConnection, StoreError> {
        let mut connection = self.connect_to_owner().await.map_err(|error| self.explain(&error))?;
        if !self.allows_data_loss
            && let Some(advice) =
                durability::unsafe_settings(&mut connection).await.map_err(|error| self.explain(&error))?
        {
            return Err(StoreError::Unsuitable(advice));
        }
        Ok(connection)
    }

    /// All keys share a slot, so one connection to the node that owns it is all that a cluster needs.
    async fn connect_to_owner(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        let Err(error) = redis::cmd("EXISTS").arg(&self.key).exec_async(&mut connection).await else {
            return Ok(connection);
        };
        let owner = error.redirect_node().and_then(|(address, _slot)| address.rsplit_once(':'));
        let Some((new_host, Ok(new_port))) = owner.map(|(host, port)| (host, port.parse())) else { return Err(error) };

        let info = self.client.get_connection_info().clone();
        let mut address = info.addr().clone();
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) = &mut address else {
            return Err(error);
        };
        *port = new_port;
        // A redirect with an empty host means another port on the same host.
        if !new_host.is_empty() {
            *host = new_host.to_owned();
        }
        Client::open(info.set_addr(address))?.get_multiplexed_async_connection_with_config(&config).await
    }

    fn explain(&self, error: &RedisError) -> StoreError {
        match (error.code(), error.detail().map(str::parse)) {
            (Some("BACKLOGFULL"), _) => StoreError::Full,
            (Some("NEWERFORMAT"), Some(Ok(found))) => StoreError::NewerFormat { found, supported: FORMAT },
            _ => {
                // A server that does not know a command quotes its arguments.
                let password = self.client.get_connection_info().redis_settings().password().filter(|p| !p.is_empty());
                let text = format!("Redis: {error}");
                let text = text.split(", with args beginning with").next().unwrap_or_default();
                StoreError::unavailable(password.map_or(text.to_owned(), |password| text.replace(password, "***")))
            }
        }
    }
}
