//! Finds out what is behind an address, and connects to whatever there takes writes.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{Cmd, ConnectionInfo, Pipeline, RedisError, RedisResult, Value, cmd, from_redis_value};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::PATIENCE;
use super::address::Address;
use super::dial::dial;
use super::request::{Failure, Request};
use crate::{Backend, Error};

/// A pipelined connection. Its clones share it, and it closes with the last of them.
#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    pub async fn exchange(&self, request: &Request) -> Result<Value, Failure> {
        Ok(request.exchange(self).await?)
    }

    /// As `Cmd::query_async`, without the allocation that its trait needs for each call.
    pub async fn query(&self, command: &Cmd) -> RedisResult<Value> {
        let reply = match self.clone() {
            Self::Single(mut connection) => connection.send_packed_command(command).await,
            Self::Cluster(mut connection) => connection.req_packed_command(command).await,
        };
        reply?.extract_error()
    }

    pub async fn query_all(&self, commands: &Pipeline) -> RedisResult<Value> {
        match self.clone() {
            Self::Single(mut connection) => commands.query_async(&mut connection).await,
            Self::Cluster(mut connection) => commands.query_async(&mut connection).await,
        }
    }
}

pub(super) struct Found {
    pub connection: Connection,
    pub backend: Backend,
    pub primary: Option<Primary>,
}

/// What a Sentinel said.
pub(super) struct Primary {
    pub sentinel: MultiplexedConnection,
    pub name: String,
    pub address: (String, u16),
}

pub(super) async fn open(address: &Address, has_siblings: bool) -> Result<Found, Failure> {
    let (connection, backend) = match meet(address).await? {
        (connection, Role::Leasehold) => (Connection::Single(connection), Backend::Leasehold),
        (_, Role::ClusterNode) => (join_cluster(address).await?, Backend::RedisCluster),
        (sentinel, Role::Sentinel) => return follow(sentinel, address).await,
        _ if has_siblings => return Err(Failure::Final(standalone(address))),
        (connection, Role::Primary) => (Connection::Single(connection), Backend::Redis),
        (_, Role::Replica) => return Err(Failure::NotReady("it is a replica".into())),
    };
    Ok(Found { connection, backend, primary: None })
}

/// Refuses a standalone Redis now, rather than in the outage that first leads to it. An address
/// that does not answer soon is checked when it is used.
pub(super) async fn check_siblings(addresses: &[Address]) -> Result<(), Error> {
    let check = |address: Address| async move {
        match timeout(PATIENCE / 2, meet(&address)).await {
            Ok(Ok((_, Role::Primary | Role::Replica))) => Err(standalone(&address)),
            _ => Ok(()),
        }
    };
    let checks: JoinSet<_> = addresses.iter().cloned().map(check).collect();
    checks.join_all().await.into_iter().collect()
}

fn standalone(address: &Address) -> Error {
    Error::BadArgument(format!(
        "{} is a standalone Redis, and unrelated servers would each grant the same lock. Give \
         several addresses only for a cluster or for Sentinels",
        address.info.addr()
    ))
}

/// Connects to the address itself, with the Sentinel's login if it is one.
pub(super) async fn meet(address: &Address) -> Result<(MultiplexedConnection, Role), Failure> {
    if let Some((_, login)) = &address.sentinel {
        match greet(&address.info.clone().set_redis_settings(login.clone())).await {
            Ok(met @ (_, Role::Sentinel)) => return Ok(met),
            Ok(_) | Err(Failure::Final(_)) => {}
            Err(failure) => return Err(failure),
        }
    }
    greet(&address.info).await
}

pub(super) enum Role {
    Leasehold,
    Primary,
    Replica,
    Sentinel,
    ClusterNode,
}

/// Takes one round trip, and needs no permissions: a server that knows a command checks its
/// arguments first. Leasehold is told apart first, because it answers Redis's discovery too.
async fn greet(info: &ConnectionInfo) -> Result<(MultiplexedConnection, Role), Failure> {
    let connection = dial(info).await?;
    let ask = async |name| connection.clone().send_packed_command(&cmd(name)).await;
    // Not a pipeline, which would lose the one reply of a server that then hangs up.
    let (hello, probe) = tokio::join!(ask("HELLO"), ask("LOCK.RENEW"));
    let is_unknown = |error: &RedisError| error.to_string().contains("unknown command");
    let hello: HashMap<String, Value> = match hello?.extract_error() {
        Ok(fields) => from_redis_value(fields)?,
        // Some proxies do not have it.
        Err(error) if is_unknown(&error) => HashMap::new(),
        Err(error) => return Err(error.into()),
    };
    let says = |field, text: &str| hello.get(field) == Some(&Value::BulkString(text.into()));
    let role = match probe?.extract_error() {
        Err(error) if !is_unknown(&error) => match error.into() {
            Failure::Final(_) => Role::Leasehold,
            not_ready => return Err(not_ready),
        },
        _ if says("mode", "sentinel") => Role::Sentinel,
        _ if says("mode", "cluster") => Role::ClusterNode,
        _ if says("role", "replica") => Role::Replica,
        _ => Role::Primary,
    };
    Ok((connection, role))
}

async fn only_group(sentinel: &mut MultiplexedConnection) -> Result<String, Failure> {
    let mut groups: Vec<HashMap<String, String>> =
        cmd("SENTINEL").arg("MASTERS").query_async(sentinel).await?;
    let name = groups.pop().filter(|_| groups.is_empty()).and_then(|mut only| only.remove("name"));
    name.ok_or_else(|| {
        let advice = "the Sentinel does not watch exactly one primary. Add ?master=NAME to the URL";
        Failure::Final(Error::BadArgument(advice.into()))
    })
}

pub(super) async fn primary_of(
    sentinel: &mut MultiplexedConnection,
    name: &str,
) -> Result<(String, u16), Failure> {
    let primary: Option<_> =
        cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name).query_async(sentinel).await?;
    primary.ok_or_else(|| {
        let why = format!("the Sentinel watches no primary named {name:?}");
        Failure::Final(Error::BadArgument(why))
    })
}

async fn follow(mut sentinel: MultiplexedConnection, address: &Address) -> Result<Found, Failure> {
    let name = match &address.sentinel {
        Some((name, _)) => name.clone(),
        None => only_group(&mut sentinel).await?,
    };
    let (host, port) = primary_of(&mut sentinel, &name).await?;
    match greet(&address.redirected(host.clone(), port)).await? {
        (connection, Role::Primary) => Ok(Found {
            connection: Connection::Single(connection),
            backend: Backend::RedisSentinel,
            primary: Some(Primary { sentinel, name, address: (host, port) }),
        }),
        _ => Err(Failure::NotReady("the Sentinel named a server that is not the primary".into())),
    }
}

async fn join_cluster(address: &Address) -> Result<Connection, Failure> {
    // Its own retries follow redirections, and resend after a broken link. By default they go on
    // for minutes.
    let mut builder = ClusterClient::builder([address.info.clone()])
        .retries(3)
        .min_retry_wait(1)
        .max_retry_wait(20)
        .connection_timeout(Duration::from_secs(1))
        .tcp_settings(address.info.tcp_settings().clone());
    if let Some(certificates) = address.certificates.clone() {
        builder = builder.certs(certificates);
    }
    Ok(Connection::Cluster(builder.build()?.get_async_connection().await?))
}
