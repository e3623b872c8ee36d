//! Gets requests answered, through broken links, frozen nodes and failovers.
//!
//! Requests share one pipelined connection. A request that waits in a server's queue would block
//! everything behind it, so it gets a [`Line`] of its own. Renewals move to a second connection
//! whenever the first is in use.

mod address;
mod batching;
mod dial;
mod discover;
mod lane;
mod request;
mod retries;
mod route;
mod sentinel;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use redis::Value;
use smallvec::SmallVec;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::address::Address;
pub use self::address::direct_addresses;
use self::discover::Connection;
pub(crate) use self::lane::Lane;
use self::lane::Lanes;
use self::request::Failure;
pub(crate) use self::request::Request;
use self::retries::Retries;
use self::route::{Pipe, Route};
use crate::{Backend, Error, Result, clock};

/// How long a server may say nothing before the next one is tried, unless a lease is too short.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_secs(8);
/// Waiters beyond this many poll, so that they cannot use up the process's descriptors.
const MAX_LINES: usize = 256;
const MAX_IDLE_LINES: usize = 32;

pub(crate) struct Transport {
    addresses: Vec<Address>,
    /// What the first connection found.
    backend: OnceLock<Backend>,
    route: Mutex<Arc<Route>>,
    lanes: Lanes,
    lines: Arc<Semaphore>,
    /// Told when a Sentinel names a new primary.
    pub failovers: Notify,
}

/// The connections on which a request went unanswered, and may yet be executed.
#[derive(Default)]
pub(crate) struct Strays(SmallVec<Arc<Pipe>, 1>);

/// A connection that one waiter has to itself.
pub(crate) struct Line {
    connection: Connection,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub give_up_at: Duration,
    pub patience: Duration,
    pub lane: Lane,
}

pub(crate) struct Reply {
    pub value: Value,
    /// When the attempt that was answered was sent.
    pub sent: Duration,
    /// Whether an earlier attempt may have been executed too.
    pub is_repeat: bool,
}

impl Transport {
    /// Servers that are not there at all are tried until `wait_until`. Those that are not ready,
    /// as in an election, are tried for as long as the limits allow too.
    pub async fn connect(
        urls: &str,
        limits: Limits,
        wait_until: Duration,
    ) -> Result<(Arc<Self>, Backend)> {
        let transport = Arc::new(Self {
            addresses: Address::parse_list(urls)?,
            backend: OnceLock::new(),
            route: Mutex::default(),
            lanes: Lanes::default(),
            lines: Arc::new(Semaphore::new(MAX_LINES)),
            failovers: Notify::new(),
        });
        let mut retries = Retries::new(&transport, limits.at_least_until(wait_until));
        let mut broken_in_a_row = 0;
        loop {
            let route = transport.route();
            let failure = match transport.open(&route, retries.limits).await {
                Ok(pipe) => {
                    discover::check_siblings(&transport.addresses[route.index + 1..]).await?;
                    return Ok((Arc::clone(&transport), pipe.backend));
                }
                Err(failure) => failure,
            };
            broken_in_a_row =
                matches!(failure, Failure::Broken(_)) as usize * (broken_in_a_row + 1);
            if broken_in_a_row == transport.addresses.len() {
                retries.limits.give_up_at = wait_until;
            }
            retries.recover(&route, failure).await?;
        }
    }

    /// Sends the request until it is answered, or the time is up.
    pub async fn send(self: &Arc<Self>, request: &Request, limits: Limits) -> Result<Reply> {
        self.send_noting(&mut Strays::default(), request, limits).await
    }

    /// Adds to `strays` even if it is cancelled.
    pub async fn send_noting(
        self: &Arc<Self>,
        strays: &mut Strays,
        request: &Request,
        limits: Limits,
    ) -> Result<Reply> {
        let (mut retries, queue) = (Retries::new(self, limits), self.lanes.queue(limits.lane));
        loop {
            let mut route = None;
            let attempt = async {
                let _turn = match queue {
                    Some(queue) => Some(
                        queue.turn(&mut retries.limits.give_up_at).await.ok_or(Failure::Late)?,
                    ),
                    None => None,
                };
                let pipe = self.pipe(route.insert(self.route()), retries.limits).await?;
                strays.0.push(Arc::clone(&pipe));
                let (sent, is_repeat) = (clock::now(), retries.may_have_run);
                let reply = pipe.exchange(request, sent, retries.limits).await;
                match reply {
                    Err(Failure::Silent | Failure::Late) => retries.may_have_run = true,
                    Err(Failure::Broken(_)) => (retries.may_have_run, _) = (true, strays.0.pop()),
                    Err(Failure::NotReady(_)) => {
                        // The `redis` crate may have sent it to a Redis Cluster more than once.
                        retries.may_have_run |= pipe.backend == Backend::RedisCluster;
                        strays.0.pop();
                    }
                    Ok(_) | Err(Failure::Final(_)) => {
                        strays.0.pop();
                        queue.inspect(|queue| queue.note_answer());
                    }
                }
                reply.map(|value| Reply { value, sent, is_repeat })
            };
            match attempt.await {
                Ok(reply) => return Ok(reply),
                Err(failure) => {
                    let route = route.unwrap_or_else(|| self.route());
                    Box::pin(retries.recover(&route, failure)).await?;
                }
            }
        }
    }

    /// Repeats a request that has just been sent, behind each stray that it could have overtaken.
    pub async fn follow(&self, strays: Strays, request: Request, limits: Limits) {
        let (route, request, mut repeats) = (self.route(), Arc::new(request), JoinSet::new());
        for pipe in strays.0 {
            if !route.opened().is_some_and(|current| Arc::ptr_eq(current, &pipe)) {
                let request = Arc::clone(&request);
                repeats.spawn(async move { _ = pipe.connection.exchange(&request).await });
            }
        }
        _ = timeout(clock::until(limits.give_up_at), repeats.join_all()).await;
    }

    /// Makes one attempt at a request that blocks for up to `wait`. If there is no reply, or this
    /// is cancelled, `line` is left with the connection that the request went out on.
    pub async fn wait(
        self: &Arc<Self>,
        line: &mut Option<Line>,
        request: &Request,
        wait: Duration,
    ) -> Option<Reply> {
        *line = None;
        let _permit = Arc::clone(&self.lines).try_acquire_owned().ok()?;
        let route = self.route();
        let attempt = async {
            let idle = route.idle_lines.lock().unwrap().pop();
            let connection = match idle {
                Some(connection) => connection,
                None => Connection::Single(dial::dial(&self.addresses[route.index].info).await?),
            };
            let (line, sent) = (line.insert(Line { connection, _permit }), clock::now());
            let value = line.connection.exchange(request).await?;
            Ok::<_, Failure>(Reply { value, sent, is_repeat: false })
        };
        let reply = tokio::select! {
            reply = timeout(wait + PATIENCE, attempt) => reply.ok()?.ok()?,
            () = self.until_unresponsive(&route) => return None,
        };
        let mut idle = route.idle_lines.lock().unwrap();
        let room = MAX_IDLE_LINES - idle.len();
        idle.extend(line.take().map(|line| line.connection).filter(|_| room > 0));
        Some(reply)
    }

    /// A frozen node and a long queue are equally silent, so a waiter has to ask.
    async fn until_unresponsive(self: &Arc<Self>, route: &Arc<Route>) {
        let limits = Limits { give_up_at: Duration::MAX, patience: 2 * PATIENCE, lane: Lane::Poll };
        let ping = Request::Command(redis::cmd("PING"));
        loop {
            sleep(PATIENCE).await;
            let attempt = async {
                self.open(route, limits).await?.exchange(&ping, clock::now(), limits).await
            };
            match attempt.await {
                Ok(_) | Err(Failure::Final(_)) => {}
                Err(_) => return self.retire(route),
            }
        }
    }

    fn route(&self) -> Arc<Route> {
        Arc::clone(&self.route.lock().unwrap())
    }

    async fn pipe(
        self: &Arc<Self>,
        route: &Arc<Route>,
        limits: Limits,
    ) -> Result<Arc<Pipe>, Failure> {
        let shared = self.open(route, limits).await?;
        if limits.lane != Lane::Renewal || self.lanes.are_empty() {
            return Ok(shared);
        }
        let own = Box::pin(route.renewals(&self.addresses[route.index], limits.patience / 2));
        Ok(own.await.unwrap_or(shared))
    }

    async fn open(
        self: &Arc<Self>,
        route: &Arc<Route>,
        limits: Limits,
    ) -> Result<Arc<Pipe>, Failure> {
        if let Some(pipe) = route.opened() {
            return Ok(Arc::clone(pipe));
        }
        let patience = limits.patience.min(clock::until(limits.give_up_at));
        let opening =
            Box::pin(timeout(patience, route.shared.get_or_init(|| self.discover(route))));
        opening.await.map_err(|_| Failure::Silent)?.clone()
    }

    async fn discover(self: &Arc<Self>, route: &Arc<Route>) -> Result<Arc<Pipe>, Failure> {
        let address = &self.addresses[route.index];
        let found = discover::open(address, self.addresses.len() > 1).await?;
        let (was, is) = (*self.backend.get_or_init(|| found.backend), found.backend);
        if was != is {
            return Err(Failure::Final(Error::Refused(format!(
                "{} has changed from {was:?} to {is:?}, which counts its fences apart. Connect a \
                 new client",
                address.info.addr()
            ))));
        }
        if let Some(primary) = found.primary {
            tokio::spawn(sentinel::watch(Arc::downgrade(self), Arc::downgrade(route), primary));
        }
        Ok(Pipe::new(found.connection, is))
    }

    fn retire(&self, route: &Arc<Route>) {
        self.replace(route, (route.index + 1) % self.addresses.len());
    }

    fn replace(&self, route: &Arc<Route>, index: usize) {
        let mut current = self.route.lock().unwrap();
        if Arc::ptr_eq(&current, route) {
            *current = Route::at(index);
        }
    }
}

impl Limits {
    pub fn at_least_until(self, moment: Duration) -> Self {
        Self { give_up_at: self.give_up_at.max(moment), ..self }
    }

    pub fn in_lane(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }
}

impl Strays {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Line {
    /// Sends a request behind the one that is waiting, and returns when both have been answered.
    pub async fn follow_with(&self, request: &Request) {
        _ = self.connection.exchange(request).await;
    }
}
