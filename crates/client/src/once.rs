//! Idempotency keys.

use std::sync::Arc;
use std::time::Duration;

use redis::{Value, from_redis_value};

use crate::claim::Claim;
use crate::lease::{Terms, shown};
use crate::transport::Lane;
use crate::{Client, Error, Result, clock};

/// A request that one caller runs, while its duplicates get the stored result.
///
/// ```
/// # use std::time::Duration;
/// # use leasehold_client::Error;
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let client = leasehold_client::Client::embedded().await?;
/// let payment = client.once("payment:7f3a", Duration::from_secs(86_400)).fingerprint("EUR 20");
/// let first = payment.run(|_fence| async { Ok::<_, Error>("receipt 1") }).await?;
/// let again = payment.run(|_fence| async { Ok::<_, Error>("receipt 2") }).await?;
/// assert!(first.ran && !again.ran);
/// assert_eq!(again.result, b"receipt 1");
/// # Ok(()) }
/// ```
///
/// **The work can run twice.** If its runner dies or loses the lease midway, the next caller runs
/// it from the start. Have whatever it changes check the fence and note the key.
#[derive(Debug, Clone)]
#[must_use]
pub struct Once {
    client: Client,
    key: Arc<[Vec<u8>]>,
    keep: Duration,
    fingerprint: Vec<u8>,
    lease: Duration,
    wait: Duration,
}

/// The result of a run-once request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub result: Vec<u8>,
    /// Whether this call did the work, rather than an earlier one.
    pub ran: bool,
}

impl Client {
    /// A run-once key, whose result is stored for `keep`.
    pub fn once(&self, key: impl AsRef<[u8]>, keep: Duration) -> Once {
        Once {
            client: self.clone(),
            key: [key.as_ref().into()].into(),
            keep,
            fingerprint: Vec::new(),
            lease: Terms::DEFAULT_TTL,
            wait: Duration::from_secs(60),
        }
    }
}

impl Once {
    /// The request's body. A key that is reused for another body gives [`Error::Mismatch`].
    pub fn fingerprint(self, fingerprint: impl Into<Vec<u8>>) -> Self {
        Self { fingerprint: fingerprint.into(), ..self }
    }

    /// How long a runner that died holds up the others. The default is 30 s. A live one is renewed.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How long to wait for another caller's result before [`Error::Busy`]. The default is 60 s.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Returns the stored result, or calls `work` with a fence if it is this caller's turn.
    ///
    /// An error from `work` is not stored, so the next caller runs. If the lease is lost, `work`
    /// is cancelled. [`Error::Lost`] and [`Error::OutcomeUnknown`] can come after it has run.
    #[tracing::instrument(name = "once", level = "debug", skip_all, fields(key = shown(&self.key[0])))]
    pub async fn run<V, E, F>(&self, work: impl FnOnce(u64) -> F) -> Result<Outcome, E>
    where
        F: Future<Output = Result<V, E>>,
        V: Into<Vec<u8>>,
        E: From<Error>,
    {
        clock::check("the time to keep the result", self.keep, Duration::from_millis(1))?;
        let (backend, until) = (self.client.backend(), clock::after(self.wait));
        let ask = |terms: &Terms, wait| backend.once_begin(terms, &self.fingerprint, wait);
        let (claim, fence) = loop {
            let mut claim =
                Claim::new(&self.client, Terms::new(Arc::clone(&self.key), self.lease)?);
            let (reply, sent) = claim.obtain(until, ask).await?;
            let (word, detail): (String, Value) = from_redis_value(reply).map_err(Error::from)?;
            if word == "done" {
                claim.forget();
                let result = from_redis_value(detail).map_err(Error::from)?;
                return Ok(Outcome { result, ran: false });
            }
            if claim.try_hold(sent, self.lease, until).await? {
                break (claim, from_redis_value(detail).map_err(Error::from)?);
            }
        };
        // Even a result that comes late is offered to the server, which knows if it is too late.
        let result = claim.lease.until_lost(work(fence)).await.map_err(Error::from)??.into();
        // The work is done, so cancelling the caller must not lose its result.
        let stored = self.client.errand(finish(claim, result, self.keep)).await;
        let stopped = |_| Error::OutcomeUnknown("the client's runtime has stopped".into());
        Ok(Outcome { result: stored.map_err(stopped)??, ran: true })
    }
}

/// Goes on trying for as long as the lease could last, since the alternative is a second run.
async fn finish(claim: Claim, result: Vec<u8>, keep: Duration) -> Result<Vec<u8>> {
    let lease = Arc::clone(&claim.lease);
    let deadline = lease.deadline().unwrap_or_default();
    let limits = lease.client.limits().at_least_until(deadline).in_lane(Lane::Finish);
    let request = lease.client.backend().once_finish(&lease.terms, &result, keep);
    let reply = lease.client.shared.transport.send(&request, limits).await;
    claim.forget();
    match reply {
        Ok(reply) if reply.value == Value::Int(1) => Ok(result),
        Ok(_) => Err(lease.loss()),
        Err(error) => Err(Error::OutcomeUnknown(format!(
            "the work ran, but its result may not be stored: {error}"
        ))),
    }
}
