//! The entry point.

use std::sync::Arc;
use std::time::Duration;

use redis::{Value, from_redis_value};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::keeper::Newcomers;
use crate::lease::Terms;
use crate::transport::{Lane, Limits, PATIENCE, Reply, Transport};
use crate::{Backend, Lost, Result, clock};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to Leasehold, Redis or Valkey, which reconnects by itself.
///
/// Clones are cheap and share the connection. Renewals run on the tokio runtime that it was
/// connected in, so do not block that runtime.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    timeout: Duration,
}

pub(crate) struct Shared {
    pub transport: Arc<Transport>,
    pub runtime: Handle,
    pub newcomers: Newcomers,
    backend: Backend,
    /// Each task that [`Client::flush`] waits for holds a receiver.
    errands: watch::Sender<()>,
    #[cfg(feature = "embedded")]
    pub server: std::sync::OnceLock<crate::embedded::Running>,
}

impl Client {
    /// Connects, and finds out what kind of server it has.
    ///
    /// | `urls` | For |
    /// |---|---|
    /// | `redis://user:password@host:6379/0` | One server |
    /// | `rediss://host?cacert=ca.pem&cert=me.pem&key=me.key` | TLS. The files are optional |
    /// | `unix:///run/leasehold.sock?pass=password` | A Unix socket |
    /// | `redis://a,redis://b,redis://c` | The nodes of a Leasehold or Redis cluster |
    /// | `redis://a:26379?master=main,redis://b:26379?master=main` | Sentinels |
    pub async fn connect(urls: &str) -> Result<Self> {
        Self::connect_within(urls, Duration::ZERO).await
    }

    /// As [`connect`](Self::connect), but keeps trying for `wait` if no server is there.
    #[tracing::instrument(name = "connect", level = "debug", skip_all)]
    pub async fn connect_within(urls: &str, wait: Duration) -> Result<Self> {
        let (transport, backend) =
            Transport::connect(urls, limits(DEFAULT_TIMEOUT), clock::after(wait)).await?;
        let shared = Shared {
            transport,
            runtime: Handle::current(),
            newcomers: Newcomers::default(),
            backend,
            errands: watch::Sender::new(()),
            #[cfg(feature = "embedded")]
            server: std::sync::OnceLock::new(),
        };
        Ok(Self { shared: Arc::new(shared), timeout: DEFAULT_TIMEOUT })
    }

    /// Sets how long a call goes on retrying a server that it cannot reach. The default is 5 s.
    /// A wait goes on for its own length if that is more, and renewal for as long as the lease.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn backend(&self) -> Backend {
        self.shared.backend
    }

    /// Makes `ttl` the time left on a lease that was [detached](crate::Guard::detach).
    ///
    /// With no guard to tell how long the lease had left, any loss is [`Lost::Lapsed`].
    #[tracing::instrument(level = "debug", skip_all)]
    pub async fn renew(&self, key: impl AsRef<[u8]>, token: &str, ttl: Duration) -> Result<()> {
        let terms = Terms::of_token(key.as_ref(), token, ttl)?;
        let (is_held, _) = self.settle(&terms, Some(ttl), self.limits()).await?;
        Ok(is_held.then_some(()).ok_or(Lost::Lapsed)?)
    }

    /// Ends a lease that was [detached](crate::Guard::detach). It reports a loss as
    /// [`renew`](Self::renew) does, and never touches another holder's lease.
    #[tracing::instrument(level = "debug", skip_all)]
    pub async fn release(&self, key: impl AsRef<[u8]>, token: &str) -> Result<()> {
        let terms = Terms::of_token(key.as_ref(), token, Terms::DEFAULT_TTL)?;
        let (was_held, _) = self.settle(&terms, None, self.limits()).await?;
        Ok(was_held.then_some(()).ok_or(Lost::Lapsed)?)
    }

    /// Waits for the releases that dropped guards and cancelled calls left to the background.
    /// Call it before the runtime stops, or those locks stay until they lapse.
    pub async fn flush(&self) {
        self.shared.errands.closed().await;
    }

    /// Runs a task that outlives its caller, and that [`flush`](Self::flush) waits for.
    pub(crate) fn errand<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        let pending = self.shared.errands.subscribe();
        self.shared.runtime.spawn(async move {
            let _pending = pending;
            task.await
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        limits(self.timeout)
    }

    /// Renews for `ttl`, or releases without one. Returns whether the token held every key, and
    /// when the request was sent.
    pub(crate) async fn settle(
        &self,
        terms: &Terms,
        ttl: Option<Duration>,
        limits: Limits,
    ) -> Result<(bool, Duration)> {
        let request = self.backend().settle(terms, ttl);
        let Reply { value, sent, is_repeat } = self.shared.transport.send(&request, limits).await?;
        let held_all = match value {
            Value::Array(each) => each.iter().all(|held| *held == Value::Int(1)),
            held => from_redis_value(held)?,
        };
        // A repeated release finds the lock gone because the first one worked.
        Ok((held_all || (is_repeat && ttl.is_none()), sent))
    }
}

fn limits(timeout: Duration) -> Limits {
    Limits { give_up_at: clock::after(timeout), patience: PATIENCE, lane: Lane::Call }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").field("backend", &self.backend()).finish_non_exhaustive()
    }
}
