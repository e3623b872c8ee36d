//! Cache fill without a stampede.

use std::sync::Arc;
use std::time::Duration;

use redis::from_redis_value;

use crate::claim::Claim;
use crate::lease::{Terms, shown};
use crate::transport::{Lane, Request};
use crate::{Client, Error, Result, clock};

/// A cached value that one caller loads, while the others wait or use the old one.
///
/// ```
/// # use std::time::Duration;
/// # use leasehold_client::Error;
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let client = leasehold_client::Client::embedded().await?;
/// let prices = client.cache("prices", Duration::from_secs(60)).stale(Duration::from_secs(600));
/// let first = prices.get_or_fill(|| async { Ok::<_, Error>("1, 2, 3") }).await?;
/// let second = prices.get_or_fill(|| async { Ok::<_, Error>("not loaded") }).await?;
/// assert_eq!(first, second);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct CacheEntry {
    client: Client,
    key: Arc<[Vec<u8>]>,
    fresh: Duration,
    stale: Duration,
    lease: Duration,
    wait: Duration,
}

impl Client {
    /// An entry that needs no loading for `fresh` after each fill.
    pub fn cache(&self, key: impl AsRef<[u8]>, fresh: Duration) -> CacheEntry {
        CacheEntry {
            client: self.clone(),
            key: [key.as_ref().into()].into(),
            fresh,
            stale: Duration::ZERO,
            lease: Duration::from_secs(10),
            wait: Duration::from_secs(30),
        }
    }
}

impl CacheEntry {
    /// For this long after it stops being fresh, the old value is served while one caller reloads
    /// it. The default is zero.
    pub fn stale(self, stale: Duration) -> Self {
        Self { stale, ..self }
    }

    /// How long a loader that died holds up the others. The default is 10 s. A live one is renewed.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How long to wait for another caller's load before [`Error::Busy`]. The default is 30 s.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Returns the cached value, or calls `load` if it is this caller's turn. If that fails or is
    /// cancelled, a waiter takes over at once. A loaded value is returned even if it could not be
    /// stored.
    #[tracing::instrument(level = "debug", skip_all, fields(key = shown(&self.key[0])))]
    pub async fn get_or_fill<V, E, F>(&self, load: impl FnOnce() -> F) -> Result<Vec<u8>, E>
    where
        F: Future<Output = Result<V, E>>,
        V: Into<Vec<u8>>,
        E: From<Error>,
    {
        clock::check("the fresh time", self.fresh, Duration::from_millis(1))?;
        clock::check("the stale time", self.stale, Duration::ZERO)?;
        let backend = self.client.backend();
        let mut claim = Claim::new(&self.client, Terms::new(Arc::clone(&self.key), self.lease)?);
        let (reply, sent) = claim
            .obtain(clock::after(self.wait), |terms, wait| backend.cache_get(terms, wait))
            .await?;
        let (word, value): (String, Option<Vec<u8>>) =
            from_redis_value(reply).map_err(Error::from)?;
        if let Some(value) = value.filter(|_| word != "fill") {
            claim.forget();
            return Ok(value);
        }
        // Without the lease the value is still right for this caller, and the server refuses it.
        _ = claim.hold(sent, self.lease).await;
        let value = load().await?.into();
        let fill = backend.cache_fill(&claim.lease.terms, &value, [self.fresh, self.stale]);
        match self
            .client
            .shared
            .transport
            .send(&fill, self.client.limits().in_lane(Lane::Finish))
            .await
        {
            Ok(_) => claim.forget(),
            Err(error) => tracing::warn!(%error, "a loaded value could not be stored"),
        }
        Ok(value)
    }

    /// Deletes the entry, and voids a load that is under way. Call it after changing the source.
    #[tracing::instrument(level = "debug", skip_all, fields(key = shown(&self.key[0])))]
    pub async fn invalidate(&self) -> Result<()> {
        let delete = Request::Command(redis::cmd("DEL").arg(&*self.key).take());
        self.client.shared.transport.send(&delete, self.client.limits()).await.map(drop)
    }
}
