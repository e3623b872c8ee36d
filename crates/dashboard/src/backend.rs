//! Runs a request's commands on the server, as the request's user, a few requests at a time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use leasehold_doctor::native::Cluster;
use leasehold_server::{Door, HttpPort, Password};
use redis::{ConnectionLike, RedisResult, Value};
use tokio::sync::Semaphore;

use crate::failure::{Failure, Result};
use crate::link::Link;

const MOST_QUERIES: usize = 6;
const QUERY_TIME: Duration = Duration::from_secs(20);
/// Health checks have turns of their own, so that slow queries cannot make a server look dead.
const MOST_PROBES: usize = 2;
const PROBE_TIME: Duration = Duration::from_secs(5);

/// The user and password that a request gave, if any. Only the server can say if they are right.
pub struct Login(Option<(String, Password)>);

impl<S: Sync> FromRequestParts<S> for Login {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Infallible> {
        let basic = parts.headers.typed_get::<Authorization<Basic>>();
        Ok(Self(basic.map(|it| (it.username().into(), Password(it.password().into())))))
    }
}

impl Login {
    pub fn user(&self) -> &str {
        self.0
            .as_ref()
            .map(|(user, _)| &**user)
            .filter(|user| !user.is_empty())
            .unwrap_or("default")
    }

    fn present(&self, link: &mut Link) -> RedisResult<()> {
        // Unlike AUTH, this also tells whether a client with no password is let in.
        let mut hello = redis::cmd("HELLO");
        if let Some((_, Password(password))) = &self.0 {
            hello.arg(2).arg("AUTH").arg(self.user()).arg(password);
        }
        hello.exec(link)
    }
}

pub struct Backend {
    door: Arc<Door>,
    readiness_password: Option<Password>,
    queries: Arc<Semaphore>,
    probes: Arc<Semaphore>,
}

impl Backend {
    pub fn new(door: Door, readiness_password: Option<Password>) -> Self {
        let [queries, probes] = [MOST_QUERIES, MOST_PROBES].map(|most| Semaphore::new(most).into());
        Self { door: door.into(), readiness_password, queries, probes }
    }

    pub fn is_cluster(&self) -> bool {
        self.readiness_password.is_some()
    }

    pub async fn query<T: Send + 'static>(
        &self,
        login: Login,
        work: impl FnOnce(Link) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let logged_in = move |mut link| {
            login.present(&mut link)?;
            work(link)
        };
        self.run(&self.queries, QUERY_TIME, logged_in).await
    }

    /// Whether the event loop answers. A refusal is an answer too.
    pub async fn is_alive(&self) -> bool {
        let ping = |mut link: Link| Ok(link.req_command(&redis::cmd("PING"))?);
        self.run(&self.probes, PROBE_TIME, ping).await.is_ok()
    }

    /// Whether a new client would be served: there is room for it and, in a cluster, a leader.
    pub async fn is_ready(&self) -> bool {
        let password = self.readiness_password.clone();
        let login = Login(password.map(|it| (HttpPort::READINESS_USER.into(), it)));
        let check = move |mut link| match (login.present(&mut link), &login.0) {
            (Err(error), _) => Ok(error.code() == Some("NOAUTH")),
            (Ok(()), None) => Ok(true),
            (Ok(()), Some(_)) => Ok(Cluster::read(&mut link)?.leader.is_some()),
        };
        self.run(&self.probes, PROBE_TIME, check).await.unwrap_or(false)
    }

    async fn run<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        time: Duration,
        work: impl FnOnce(Link) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = tokio::time::timeout(time, Arc::clone(turns).acquire_owned()).await;
        let turn = turn.map_err(|_| Failure::unavailable("Too many requests are waiting."))?;
        let door = Arc::clone(&self.door);
        // The turn goes with the work, which runs on if the client hangs up.
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(Link::open(&door, time)?)
        });
        task.await.expect("a panic ends the process")
    }
}

/// Whether this connection's commands run on the node that was dialled. Any user may ask.
pub fn is_leader(link: &mut Link) -> RedisResult<bool> {
    let hello: HashMap<String, Value> = redis::cmd("HELLO").query(link)?;
    Ok(matches!(hello.get("role"), Some(Value::BulkString(role)) if role == b"master"))
}

/// INFO. On a follower it describes that node only until some command has needed the leader.
#[derive(Debug)]
pub struct Info(redis::InfoDict);

impl Info {
    pub fn read(link: &mut Link) -> RedisResult<Self> {
        redis::cmd("INFO").query(link).map(Self)
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.0.get(field)
    }

    /// Each database that has keys, and how many.
    pub fn databases(&self) -> Vec<(u64, u64)> {
        let count = |name: &String| {
            let (db, counts) =
                (name.strip_prefix("db")?.parse().ok()?, self.0.get::<String>(name)?);
            Some((db, counts.strip_prefix("keys=")?.split(',').next()?.parse().ok()?))
        };
        let mut databases: Vec<_> = self.0.keys().filter_map(count).collect();
        databases.sort_unstable();
        databases
    }
}
