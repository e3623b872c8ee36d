//! What the client knows of a lease. Its deadline is never later than the server's, and once it is
//! lost it stays lost.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::keeper::Keeper;
use crate::transport::{Lane, Limits, PATIENCE};
use crate::{Backend, Client, Error, Lost, Result, clock};

/// Below this, the safety margin would leave nothing.
const MIN_TTL: Duration = Duration::from_millis(10);
/// Timers stand still while the host is suspended, so the clock is read at least this often.
const CLOCK_CHECK: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Terms {
    pub keys: Arc<[Vec<u8>]>,
    pub token: String,
    pub ttl: Duration,
    /// Whether it is known that each key is held as a string with the token in it.
    pub is_plain: bool,
}

impl Terms {
    pub const DEFAULT_TTL: Duration = Duration::from_secs(30);

    pub fn new(keys: Arc<[Vec<u8>]>, ttl: Duration) -> Result<Self> {
        Self { keys, token: random_token(), ttl, is_plain: false }.checked()
    }

    pub fn of_token(key: &[u8], token: &str, ttl: Duration) -> Result<Self> {
        Self { keys: [key.into()].into(), token: token.into(), ttl, is_plain: false }.checked()
    }

    fn checked(self) -> Result<Self> {
        clock::check("the ttl", self.ttl, MIN_TTL)?;
        if self.keys.is_empty() || self.keys.iter().any(Vec::is_empty) {
            return Err(Error::BadArgument("the key must not be empty".into()));
        }
        if self.token.is_empty() {
            return Err(Error::BadArgument("the token must not be empty".into()));
        }
        Ok(self)
    }

    /// When to stop trusting a lease that is `valid` from the time that its request was `sent`.
    /// Clocks may drift apart by 1%, and the holder needs some notice.
    pub fn deadline(&self, sent: Duration, valid: Duration) -> Duration {
        let margin = valid / 100 + self.ttl / 20 + Duration::from_millis(2);
        sent + valid.saturating_sub(margin)
    }

    /// A renewal is due when this much is left, which is after about a third of the lease.
    pub fn reserve(&self) -> Duration {
        self.ttl * 3 / 5
    }
}

pub(crate) fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// A key as a span shows it.
pub(crate) fn shown(key: &[u8]) -> impl tracing::Value {
    tracing::field::display(key.escape_ascii())
}

pub(crate) struct Lease {
    pub client: Client,
    pub terms: Terms,
    deadline: Mutex<Result<Duration, Lost>>,
    changed: Notify,
    /// Locked while a renewal is on its way.
    pub renewing: tokio::sync::Mutex<()>,
    pub keeper: Mutex<Keeper>,
}

impl Lease {
    pub fn new(client: Client, terms: Terms) -> Self {
        let (changed, renewing, keeper) = Default::default();
        Self { client, terms, deadline: Mutex::new(Err(Lost::Lapsed)), changed, renewing, keeper }
    }

    /// Short enough to try several addresses within one lease.
    pub fn limits(&self) -> Limits {
        let patience = (self.terms.ttl / 8).clamp(PATIENCE / 10, PATIENCE);
        Limits { patience, lane: Lane::Finish, ..self.client.limits() }
    }

    pub fn begin(&self, deadline: Duration) {
        *self.deadline.lock().unwrap() = Ok(deadline);
    }

    pub fn deadline(&self) -> Result<Duration, Lost> {
        self.update(Ok)
    }

    /// The clock is read under the lock, so that nobody sees a loss that a renewal then undoes.
    fn update(
        &self,
        next: impl FnOnce(Duration) -> Result<Duration, Lost>,
    ) -> Result<Duration, Lost> {
        let mut deadline = self.deadline.lock().unwrap();
        *deadline =
            deadline.and_then(|at| if clock::now() < at { next(at) } else { Err(Lost::Lapsed) });
        *deadline
    }

    /// Resolves with the deadline as soon as it is not `known`, or with the loss.
    pub async fn changed(&self, known: Duration) -> Result<Duration, Lost> {
        loop {
            let changed = self.changed.notified();
            match self.deadline()? {
                at if at == known => {
                    _ = tokio::time::timeout(clock::until(at).min(CLOCK_CHECK), changed).await
                }
                at => return Ok(at),
            }
        }
    }

    pub async fn lost(&self) -> Lost {
        let mut known = Duration::ZERO;
        loop {
            match self.changed(known).await {
                Ok(deadline) => known = deadline,
                Err(lost) => return lost,
            }
        }
    }

    /// The work may have ended after the loss, if its last step blocked.
    pub async fn until_lost<F: Future>(&self, work: F) -> Result<F::Output, Lost> {
        tokio::select! {
            biased;
            lost = self.lost() => Err(lost),
            output = work => Ok(output),
        }
    }

    /// Why the server does not have the lease, once it has said so.
    pub fn loss(&self) -> Error {
        self.deadline().err().unwrap_or(Lost::TakenOver).into()
    }

    /// Returns the new deadline, or `None` if the server no longer has the lease.
    pub async fn extend(&self, limits: Limits) -> Result<Option<Duration>> {
        let (ttl, limits) = (self.terms.ttl, limits.in_lane(Lane::Renewal));
        let _renewing = self.renewing.lock().await;
        let (is_held, sent) = self.client.settle(&self.terms, Some(ttl), limits).await?;
        Ok(is_held.then(|| self.terms.deadline(sent, ttl)))
    }

    /// Renews until the lease is lost. No failure short of that ends it.
    pub async fn keep(self: Arc<Self>) {
        // A new primary has missed the last renewals, so its copy of the lease ends sooner. This is
        // made before each renewal, so that a failover during one is not missed.
        let next_failover = || self.client.shared.transport.failovers.notified();
        let (mut failover, has_sentinels) =
            (next_failover(), self.client.backend() == Backend::RedisSentinel);
        while let Ok(deadline) = self.deadline() {
            tokio::select! {
                () = sleep(clock::until(deadline).saturating_sub(self.terms.reserve())) => {}
                () = failover, if has_sentinels => {}
            }
            failover = next_failover();
            // Boxed, so that an idle guard takes little memory.
            Box::pin(self.renew(deadline)).await;
        }
        tracing::warn!(key = shown(&self.terms.keys[0]), why = ?self.deadline(), "lost a lease");
    }

    #[tracing::instrument(level = "debug", skip_all, fields(key = shown(&self.terms.keys[0])))]
    async fn renew(&self, give_up_at: Duration) {
        let limits = Limits { give_up_at, ..self.limits() };
        match self.extend(limits).await {
            Ok(renewed) => {
                _ = self.update(|_| renewed.ok_or(Lost::TakenOver));
                self.changed.notify_waiters();
            }
            Err(error) => {
                tracing::warn!(key = shown(&self.terms.keys[0]), %error, "a renewal failed");
                sleep(limits.patience.min(clock::until(give_up_at))).await;
            }
        }
    }
}
