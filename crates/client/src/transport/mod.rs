//! Gets requests answered, through broken links, frozen nodes and failovers.
//!
//! Requests share one pipelined connection. A request that waits in a server's queue would block
//! everything behind it, so it gets a [`Line`] of its own.

mod address;
mod dial;
mod discover;
mod request;

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::Value;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use self::address::Address;
pub use self::address::direct_addresses;
use self::discover::Connection;
use self::request::Failure;
pub(crate) use self::request::Request;
use crate::clock::{self, Backoff};
use crate::{Backend, Error, Result};

/// How long a server may say nothing before the next one is tried, unless a lease is too short.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
/// Waiters beyond this many poll, so that they cannot use up the process's descriptors.
const MAX_LINES: usize = 256;
const MAX_IDLE_LINES: usize = 32;

pub(crate) struct Transport {
    addresses: Vec<Address>,
    route: Mutex<Arc<Route>>,
    lines: Arc<Semaphore>,
}

/// One try at one address. The first failure retires it, for everyone who was using it.
#[derive(Default)]
struct Route {
    index: usize,
    shared: OnceCell<Result<(Connection, Backend), Failure>>,
    replies: AtomicU64,
    idle_lines: Mutex<Vec<Connection>>,
}

/// A connection that one waiter has to itself.
pub(crate) struct Line {
    connection: Connection,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub give_up_at: Duration,
    pub patience: Duration,
}

pub(crate) struct Reply {
    pub value: Value,
    /// When the attempt that was answered was sent.
    pub sent: Duration,
    /// Whether an earlier attempt may have been executed too.
    pub is_repeat: bool,
}

impl Transport {
    pub async fn connect(urls: &str, give_up_at: Duration) -> Result<(Self, Backend)> {
        let transport = Self {
            addresses: Address::parse_list(urls)?,
            route: Mutex::default(),
            lines: Arc::new(Semaphore::new(MAX_LINES)),
        };
        let mut retries = Retries::new(&transport, Limits { give_up_at, patience: PATIENCE });
        let mut broken_in_a_row = 0;
        loop {
            let route = transport.route();
            let failure = match route.watch(transport.open(&route), retries.limits).await {
                Ok(&(_, backend)) => return Ok((transport, backend)),
                Err(failure) => failure,
            };
            // An election is worth waiting for, but not servers that are not there at all.
            broken_in_a_row =
                matches!(failure, Failure::Broken(_)) as usize * (broken_in_a_row + 1);
            if broken_in_a_row == transport.addresses.len() {
                retries.limits.give_up_at = Duration::ZERO;
            }
            retries.recover(&route, failure).await?;
        }
    }

    /// Sends the request until it is answered, or the time is up.
    pub async fn send(&self, request: &Request, limits: Limits) -> Result<Reply> {
        let mut retries = Retries::new(self, limits);
        loop {
            let (route, mut sent) = (self.route(), None);
            // Boxed, to keep the future of every caller small.
            let attempt = Box::pin(async {
                let (connection, _) = self.open(&route).await?;
                let sent = *sent.insert(clock::now());
                Ok((connection.exchange(request).await?, sent))
            });
            match route.watch(attempt, retries.limits).await {
                Ok((value, sent)) => {
                    route.replies.fetch_add(1, Relaxed);
                    return Ok(Reply { value, sent, is_repeat: retries.may_have_run });
                }
                Err(failure) => {
                    let is_unanswered = matches!(failure, Failure::Broken(_) | Failure::Silent);
                    retries.may_have_run |= sent.is_some() && is_unanswered;
                    Box::pin(retries.recover(&route, failure)).await?;
                }
            }
        }
    }

    /// Makes one attempt at a request that blocks for up to `wait`. If there is no reply, or this
    /// is cancelled, `line` is left with the connection that the request went out on.
    pub async fn wait(
        &self,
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
    async fn until_unresponsive(&self, route: &Arc<Route>) {
        let limits = Limits { give_up_at: Duration::MAX, patience: 2 * PATIENCE };
        let ping = Request::Command(redis::cmd("PING"));
        loop {
            sleep(PATIENCE).await;
            let attempt = async { self.open(route).await?.0.exchange(&ping).await };
            match route.watch(attempt, limits).await {
                Ok(_) | Err(Failure::Final(_)) => {}
                Err(_) => return self.retire(route),
            }
        }
    }

    fn route(&self) -> Arc<Route> {
        Arc::clone(&self.route.lock().unwrap())
    }

    async fn open<'a>(&self, route: &'a Route) -> Result<&'a (Connection, Backend), Failure> {
        if let Some(Ok(opened)) = route.shared.get() {
            return Ok(opened);
        }
        let open = || discover::open(&self.addresses[route.index], self.addresses.len() > 1);
        Box::pin(route.shared.get_or_init(open)).await.as_ref().map_err(Failure::clone)
    }

    fn retire(&self, route: &Arc<Route>) {
        let mut current = self.route.lock().unwrap();
        if Arc::ptr_eq(&current, route) {
            let index = (route.index + 1) % self.addresses.len();
            *current = Arc::new(Route { index, ..Route::default() });
        }
    }
}

impl Line {
    /// Sends a request behind the one that is waiting, and returns when both have been answered.
    pub async fn follow_with(&self, request: &Request) {
        _ = self.connection.exchange(request).await;
    }
}

impl Route {
    /// Gives up on a silent server, but not on one that is working through a long pipeline.
    async fn watch<T>(
        &self,
        attempt: impl Future<Output = Result<T, Failure>>,
        limits: Limits,
    ) -> Result<T, Failure> {
        let mut attempt = pin!(attempt);
        loop {
            let (replies, left) = (self.replies.load(Relaxed), clock::until(limits.give_up_at));
            if let Ok(result) = timeout(limits.patience.min(left), &mut attempt).await {
                return result;
            }
            // In a Redis Cluster, the replies may be from other nodes.
            let is_advancing = self.replies.load(Relaxed) != replies && !self.is_redis_cluster();
            if !is_advancing || left <= limits.patience {
                return Err(Failure::Silent);
            }
        }
    }

    fn is_redis_cluster(&self) -> bool {
        matches!(self.shared.get(), Some(Ok((Connection::Cluster(_), _))))
    }
}

/// What one request has been through.
struct Retries<'a> {
    transport: &'a Transport,
    limits: Limits,
    backoff: Backoff,
    silences: usize,
    may_have_run: bool,
    cause: Option<String>,
}

impl<'a> Retries<'a> {
    fn new(transport: &'a Transport, limits: Limits) -> Self {
        let backoff = Backoff::up_to(limits.patience / 4);
        Self { transport, limits, backoff, silences: 0, may_have_run: false, cause: None }
    }

    /// Prepares the next attempt, or gives the error if there is to be none.
    async fn recover(&mut self, route: &Arc<Route>, failure: Failure) -> Result<()> {
        let is_silent = matches!(failure, Failure::Silent);
        if let Failure::Final(error) = failure {
            if matches!(route.shared.get(), Some(Err(_))) {
                self.transport.retire(route);
            }
            return Err(error);
        }
        // A Redis Cluster connection mends itself, but does not notice a frozen node.
        if is_silent || !route.is_redis_cluster() {
            self.transport.retire(route);
        }
        self.silences += usize::from(is_silent);
        if is_silent && self.silences.is_multiple_of(self.transport.addresses.len()) {
            // When every address is silent, the link may just be slow.
            self.limits.patience = (self.limits.patience * 2).min(8 * PATIENCE);
        }
        let address = self.transport.addresses[route.index].info.addr();
        let cause = format!("{address}: {}", failure.describe());
        tracing::debug!(cause, "an attempt failed");
        // A last attempt that was cut short says less than the one before it.
        let cause = self.cause.take().filter(|_| is_silent).unwrap_or(cause);
        self.backoff.pause(self.limits.give_up_at).await;
        match (clock::now() < self.limits.give_up_at, self.may_have_run) {
            (true, _) => self.cause = Some(cause),
            (false, true) => return Err(Error::OutcomeUnknown(cause)),
            (false, false) => return Err(Error::Unreachable(cause)),
        }
        Ok(())
    }
}
