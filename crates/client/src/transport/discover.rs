//! Finds out what is behind an address, and connects to whatever there takes writes.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{ConnectionInfo, RedisError, Value, cmd, from_redis_value};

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
        Ok(match self.clone() {
            Self::Single(mut connection) => request.exchange(&mut connection).await?,
            Self::Cluster(mut connection) => request.exchange(&mut connection).await?,
        })
    }
}

pub(super) async fn open(
    address: &Address,
    has_siblings: bool,
) -> Result<(Connection, Backend), Failure> {
    if let Some((name, login)) = &address.sentinel {
        match greet(&address.info.clone().set_redis_settings(login.clone())).await {
            Ok((sentinel, Role::Sentinel)) => return follow(sentinel, address, name).await,
            Ok(_) | Err(Failure::Final(_)) => {}
            Err(failure) => return Err(failure),
        }
    }
    match greet(&address.info).await? {
        (connection, Role::Leasehold) => Ok((Connection::Single(connection), Backend::Leasehold)),
        (_, Role::ClusterNode) => Ok((join_cluster(address).await?, Backend::RedisCluster)),
        (mut sentinel, Role::Sentinel) => match &address.sentinel {
            Some((name, _)) => follow(sentinel, address, name).await,
            None => {
                let name = only_group(&mut sentinel).await?;
                follow(sentinel, address, &name).await
            }
        },
        _ if has_siblings => Err(Failure::Final(Error::BadArgument(format!(
            "{} is a standalone Redis, and unrelated servers would each grant the same lock. Give \
             several addresses only for a cluster or for Sentinels",
            address.info.addr()
        )))),
        (connection, Role::Primary) => Ok((Connection::Single(connection), Backend::Redis)),
        (_, Role::Replica) => Err(Failure::NotReady("it is a replica".into())),
    }
}

enum Role {
    Leasehold,
    Primary,
    Replica,
    Sentinel,
    ClusterNode,
}

/// Takes one round trip, and needs no permissions: a server that knows a command checks its
/// arguments first. Leasehold is told apart first, because it answers Redis's discovery too.
async fn greet(info: &ConnectionInfo) -> Result<(MultiplexedConnection, Role), Failure> {
    let mut connection = dial(info).await?;
    let mut questions = redis::pipe();
    questions.cmd("HELLO").cmd("LOCK.RENEW");
    let replies = connection.req_packed_commands(&questions, 0, 2).await?;
    let (hello, probe): (Value, Value) = match <[Value; 2]>::try_from(replies) {
        Ok(pair) => pair.into(),
        Err(_) => return Err(Failure::Broken("the greeting was cut short".into())),
    };
    let is_unknown = |error: &RedisError| error.to_string().contains("unknown command");
    let hello: HashMap<String, Value> = match hello.extract_error() {
        Ok(fields) => from_redis_value(fields)?,
        // Some proxies do not have it.
        Err(error) if is_unknown(&error) => HashMap::new(),
        Err(error) => return Err(error.into()),
    };
    let says = |field, text: &str| hello.get(field) == Some(&Value::BulkString(text.into()));
    let role = match probe.extract_error() {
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

async fn follow(
    mut sentinel: MultiplexedConnection,
    address: &Address,
    name: &str,
) -> Result<(Connection, Backend), Failure> {
    let primary: Option<(String, u16)> =
        cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name).query_async(&mut sentinel).await?;
    let Some((host, port)) = primary else {
        let why = format!("the Sentinel watches no primary named {name:?}");
        return Err(Failure::Final(Error::BadArgument(why)));
    };
    match greet(&address.redirected(host, port)).await? {
        (connection, Role::Primary) => Ok((Connection::Single(connection), Backend::RedisSentinel)),
        _ => Err(Failure::NotReady("the Sentinel named a server that is not the primary".into())),
    }
}

async fn join_cluster(address: &Address) -> Result<Connection, Failure> {
    // Its own retries are only to follow redirections. By default they go on for minutes.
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
