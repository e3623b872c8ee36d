//! A held lock.

use std::time::Duration;

use crate::claim::Claim;
use crate::lease::shown;
use crate::{Error, Lost, Result, clock};

/// A held lock, which is renewed in the background.
///
/// Dropping it releases the lock without blocking. [`release`](Self::release) also tells whether
/// the lock was held to the end.
///
/// ```
/// # #[tokio::main] async fn main() -> leasehold_client::Result<()> {
/// # let client = leasehold_client::Client::embedded().await?;
/// # let work = async {};
/// let guard = client.lock("report").acquire().await?;
/// tokio::select! {
///     () = work => guard.release().await?,
///     why = guard.lost() => eprintln!("stopping: {why}"),
/// }
/// # Ok(()) }
/// ```
#[must_use = "the lock is released when the guard is dropped"]
pub struct Guard {
    claim: Claim,
    fence: u64,
}

impl Guard {
    pub(crate) fn new(claim: Claim, fence: u64) -> Self {
        Self { claim, fence }
    }

    /// The random secret that the server knows this holder by.
    pub fn token(&self) -> &str {
        &self.claim.lease.terms.token
    }

    /// A number higher than that of any earlier holder. Send it with each write to the resource.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// How long the lease can be relied on if no more renewals get through. Zero once it is lost.
    pub fn remaining(&self) -> Duration {
        self.deadline().map_or(Duration::ZERO, clock::until)
    }

    /// When that time runs out, as a reading of [`clock::now`].
    pub fn deadline(&self) -> Result<Duration, Lost> {
        self.claim.lease.deadline()
    }

    /// Resolves when the [`deadline`](Self::deadline) is no longer the `known` one. It is for
    /// keeping a watchdog elsewhere up to date.
    pub async fn next_deadline(&self, known: Duration) -> Result<Duration, Lost> {
        self.claim.lease.changed(known).await
    }

    /// Resolves when the lease is lost: before the server's deadline if renewals do not get
    /// through, and at the next renewal if the lock was broken.
    pub async fn lost(&self) -> Lost {
        self.claim.lease.lost().await
    }

    /// Runs `work` for as long as the lease lasts, and cancels it if that is lost. Work that
    /// blocks until after the loss cannot be cancelled, but gives the error all the same.
    pub async fn while_held<F: Future>(&self, work: F) -> Result<F::Output, Lost> {
        let output = self.claim.lease.until_lost(work).await?;
        self.deadline().map(|_| output)
    }

    /// Runs `work` [while the lease lasts](Self::while_held), and then releases it. The only error
    /// is [`Error::Lost`]: if the release does not get through, the lock is left to lapse.
    pub async fn scope<F: Future>(self, work: F) -> Result<F::Output> {
        let output = self.while_held(work).await?;
        match self.release().await {
            Err(lost @ Error::Lost(_)) => Err(lost),
            _ => Ok(output),
        }
    }

    /// Releases the lock. [`Error::Lost`] means that it was not held to the end.
    #[tracing::instrument(level = "debug", skip_all, fields(key = shown(&self.claim.lease.terms.keys[0])))]
    pub async fn release(self) -> Result<()> {
        self.claim.settle(None).await
    }

    /// Stops renewing, and leaves the lock to lapse after `delay`. This keeps other hosts from
    /// running a quick job again.
    pub async fn release_after(self, delay: Duration) -> Result<()> {
        self.claim.settle((!delay.is_zero()).then_some(delay)).await
    }

    /// Stops renewing without a release, and returns the token. With that, any process can
    /// [renew](crate::Client::renew) or [release](crate::Client::release) the lock.
    pub fn detach(self) -> String {
        let token = self.token().into();
        self.claim.forget();
        token
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Guard");
        fields.field("fence", &self.fence).field("remaining", &self.remaining());
        fields.finish_non_exhaustive()
    }
}
