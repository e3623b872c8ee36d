//! Describing a lock, and taking it.

use std::sync::Arc;
use std::time::Duration;

use redis::{Value, from_redis_value};

use crate::claim::Claim;
use crate::lease::{Terms, shown};
use crate::{Client, Error, Guard, Result, clock};

const MAX_LABEL_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Exclusive,
    Shared,
    Limit(u32),
}

/// A lock that has not been taken yet. It can be taken any number of times, each under a new token.
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main] async fn main() -> leasehold_client::Result<()> {
/// # let client = leasehold_client::Client::embedded().await?;
/// let readers = client.lock("catalogue").shared();
/// let both = (readers.acquire().await?, readers.acquire().await?);
/// assert!(client.lock("catalogue").try_acquire().await.is_err());
///
/// let permit = client.lock("exports").limit(4).ttl(Duration::from_secs(10)).acquire().await?;
/// let accounts = client.lock_all(["{bank}:alice", "{bank}:bob"]).acquire().await?;
/// # Ok(()) }
/// ```
///
/// Cancelling any of the calls leaves the queue, and releases whatever had been granted.
#[derive(Debug, Clone)]
#[must_use = "nothing is locked until it is acquired"]
pub struct Lock {
    client: Client,
    keys: Arc<[Vec<u8>]>,
    ttl: Duration,
    mode: Mode,
    label: String,
}

impl Client {
    /// An exclusive lock. It excludes a `SET key token NX` by any other library, too.
    pub fn lock(&self, key: impl AsRef<[u8]>) -> Lock {
        self.lock_sorted([key.as_ref().to_vec()].into())
    }

    /// Exclusive locks on all the keys at once, under one fence. Their order does not matter, and
    /// two such requests cannot deadlock.
    pub fn lock_all(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Lock {
        let mut keys: Vec<_> = keys.into_iter().map(|key| key.as_ref().to_vec()).collect();
        keys.sort_unstable();
        keys.dedup();
        self.lock_sorted(keys.into())
    }

    fn lock_sorted(&self, keys: Arc<[Vec<u8>]>) -> Lock {
        let (ttl, mode) = (Terms::DEFAULT_TTL, Mode::Exclusive);
        Lock { client: self.clone(), keys, ttl, mode, label: String::new() }
    }
}

impl Lock {
    /// How long the lock outlives a holder that died. The default is 30 s, and the least is 10 ms.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl, ..self }
    }

    /// Makes it a read lock, which any number can hold. The write lock is the plain one.
    pub fn shared(self) -> Self {
        Self { mode: Mode::Shared, ..self }
    }

    /// Makes it a semaphore with this many permits. All its holders must give the same number.
    pub fn limit(self, permits: u32) -> Self {
        Self { mode: Mode::Limit(permits), ..self }
    }

    /// A name for the holder, such as its host and job, for [`Client::inspect`] to show.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// Waits for as long as it takes, through any outage.
    pub async fn acquire(&self) -> Result<Guard> {
        self.acquire_within(Duration::MAX).await
    }

    /// Gives [`Error::Busy`] at once if the lock is held.
    pub async fn try_acquire(&self) -> Result<Guard> {
        self.acquire_within(Duration::ZERO).await
    }

    /// Gives [`Error::Busy`] if the lock is still held after `wait`.
    #[tracing::instrument(name = "acquire", level = "debug", skip_all, fields(key = self.keys.first().map(|key| shown(key))))]
    pub async fn acquire_within(&self, wait: Duration) -> Result<Guard> {
        self.check()?;
        let (backend, until) = (self.client.backend(), clock::after(wait));
        let ask = |terms: &Terms, wait| backend.acquire(terms, self.mode, &self.label, wait);
        loop {
            let terms = Terms::new(Arc::clone(&self.keys), self.ttl)?;
            let is_plain = matches!(self.mode, Mode::Exclusive);
            let mut claim = Claim::new(&self.client, Terms { is_plain, ..terms });
            let (grant, sent) = claim.obtain(until, ask).await?;
            let (fence, valid) = match grant {
                Value::Int(_) => (from_redis_value(grant)?, self.ttl),
                pair => {
                    from_redis_value(pair).map(|(fence, ms)| (fence, Duration::from_millis(ms)))?
                }
            };
            if claim.try_hold(sent, valid, until).await? {
                tracing::debug!(fence, "acquired");
                return Ok(Guard::new(claim, fence));
            }
        }
    }

    /// Leader election. Waits for the lock, and runs `term` with the fence. If the lock is lost,
    /// cancels the term and stands again. Returns when a term ends by itself.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> leasehold_client::Result<()> {
    /// # let client = leasehold_client::Client::embedded().await?;
    /// let office = client.lock("scheduler").label("host-1");
    /// office.lead(|fence| async move { println!("leading in term {fence}") }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn lead<F: Future>(&self, mut term: impl FnMut(u64) -> F) -> Result<F::Output> {
        loop {
            let guard = match self.acquire().await {
                Err(Error::Unreachable(_) | Error::OutcomeUnknown(_)) => continue,
                guard => guard?,
            };
            if let Ok(output) = guard.while_held(term(guard.fence())).await {
                _ = guard.release().await;
                return Ok(output);
            }
        }
    }

    fn check(&self) -> Result<()> {
        let problem = match self.mode {
            Mode::Limit(0) => "the limit must be at least 1",
            Mode::Shared | Mode::Limit(_) if self.keys.len() > 1 => {
                "several keys can only be locked exclusively"
            }
            _ if self.label.len() > MAX_LABEL_BYTES => "the label cannot be over 1024 bytes",
            _ => return self.client.backend().check_together(&self.keys),
        };
        Err(Error::BadArgument(problem.into()))
    }
}
