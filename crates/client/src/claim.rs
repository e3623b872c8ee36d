//! One token's claim on its keys, from the first request to the release. Locks, cache fills and
//! run-once keys all go through it. Wherever it is dropped, it gives back what it may hold.

use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use tokio::time::timeout;

use crate::clock::{self, Backoff};
use crate::lease::{Lease, Terms, shown};
use crate::transport::{Lane, Line, Request, Strays};
use crate::{Client, Error, Lost, Result};

/// The longest pause between tries, where there is no queue to wait in.
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Claim {
    pub lease: Arc<Lease>,
    may_hold: bool,
    /// Where a request of ours may still be waiting.
    line: Option<Line>,
    strays: Strays,
}

impl Claim {
    pub fn new(client: &Client, terms: Terms) -> Self {
        let lease = Arc::new(Lease::new(client.clone(), terms));
        Self { lease, may_hold: false, line: None, strays: Strays::default() }
    }

    /// Asks until the answer is not a refusal, and returns it with the time that it was asked for.
    /// `ask` is given how long the server may hold the request.
    pub async fn obtain(
        &mut self,
        until: Duration,
        ask: impl Fn(&Terms, Duration) -> Request,
    ) -> Result<(Value, Duration)> {
        let (Lease { client, terms, .. }, mut is_in_doubt) = (&*self.lease, false);
        let (transport, mut lane) = (&client.shared.transport, Lane::Call);
        let mut backoff = Backoff::up_to(MAX_POLL_INTERVAL);
        loop {
            let limits = self.lease.limits().at_least_until(until).in_lane(lane);
            (self.may_hold, lane) = (true, Lane::Poll);
            let request = ask(terms, Duration::ZERO);
            let reply = match transport.send_noting(&mut self.strays, &request, limits).await {
                Err(Error::Unreachable(why)) if is_in_doubt => Err(Error::OutcomeUnknown(why)),
                reply => reply,
            };
            let reply = reply
                .inspect_err(|error| self.may_hold = !matches!(error, Error::Unreachable(_)))?;
            if !is_refusal(&reply.value) {
                return Ok((reply.value, reply.sent));
            }
            is_in_doubt |= reply.is_repeat;
            let left = clock::until(until);
            if left.is_zero() {
                self.may_hold = is_in_doubt;
                return Err(Error::Busy);
            }
            if client.backend().has_queues() {
                let request = ask(terms, left);
                match Box::pin(transport.wait(&mut self.line, &request, left)).await {
                    Some(reply) if !is_refusal(&reply.value) => {
                        return Ok((reply.value, reply.sent));
                    }
                    _ => is_in_doubt |= self.line.is_some(),
                }
            }
            self.may_hold = is_in_doubt;
            backoff.pause(until).await;
        }
    }

    /// Starts renewing a lease that is `valid` from the time that its request was `sent`.
    pub async fn hold(&mut self, sent: Duration, valid: Duration) -> Result<()> {
        let lease = &self.lease;
        let deadline = lease.terms.deadline(sent, valid);
        let mut left = clock::until(deadline);
        // After a long wait, the allowance for drift can be more than the lease itself.
        if left < lease.terms.reserve() {
            lease.begin(Box::pin(lease.extend(lease.limits())).await?.ok_or(Lost::Lapsed)?);
            left = clock::until(lease.deadline()?);
        } else {
            lease.begin(deadline);
        }
        lease.start_renewing(left);
        Ok(())
    }

    /// As [`hold`](Self::hold), but gives false if the grant was over before it could be used and
    /// there is time to wait for another, as for a waiter that was paused.
    pub async fn try_hold(
        &mut self,
        sent: Duration,
        valid: Duration,
        until: Duration,
    ) -> Result<bool> {
        match self.hold(sent, valid).await {
            Err(Error::Lost(_) | Error::Unreachable(_) | Error::OutcomeUnknown(_))
                if clock::now() < until =>
            {
                Ok(false)
            }
            held => held.map(|()| true),
        }
    }

    /// Releases the lease, or with a `ttl` leaves it to lapse after that long.
    pub async fn settle(mut self, ttl: Option<Duration>) -> Result<()> {
        let lease = Arc::clone(&self.lease);
        lease.deadline()?;
        // A lease that is meant to stay must not be released by a failure or a cancellation.
        self.may_hold = ttl.is_none();
        let limits = lease.limits();
        // A renewal on the other connection could arrive later, and replace the ttl.
        let _between_renewals = match ttl {
            Some(_) => timeout(clock::until(limits.give_up_at), lease.renewing.lock()).await.ok(),
            None => None,
        };
        lease.stop_renewing();
        let (was_held, _) = lease.client.settle(&lease.terms, ttl, limits).await?;
        // An earlier attempt that is still on its way would take the lock again.
        self.may_hold &= !self.strays.is_empty();
        if !was_held {
            return Err(lease.loss());
        }
        Ok(())
    }

    /// Ends the claim without a release, because there is nothing to release or it is to stay.
    pub fn forget(mut self) {
        self.may_hold = false;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.lease.stop_renewing();
        if self.may_hold {
            let (line, strays) = (self.line.take(), std::mem::take(&mut self.strays));
            self.lease.client.errand(give_back(Arc::clone(&self.lease), line, strays));
        }
    }
}

fn is_refusal(reply: &Value) -> bool {
    match reply {
        Value::Array(parts) => {
            matches!(parts.first(), Some(Value::BulkString(word)) if word == b"busy")
        }
        other => *other == Value::Nil,
    }
}

/// A release also takes the token out of the queue.
#[tracing::instrument(level = "debug", skip_all, fields(key = shown(&lease.terms.keys[0])))]
async fn give_back(lease: Arc<Lease>, line: Option<Line>, strays: Strays) {
    let (Lease { client, terms, .. }, limits) = (&*lease, lease.limits());
    let released = client.settle(terms, None, limits).await;
    if !strays.is_empty() {
        let release = client.backend().settle(terms, None);
        Box::pin(client.shared.transport.follow(strays, release, lease.limits())).await;
    }
    if let Err(error) = released {
        return tracing::warn!(%error, "a lease could not be released, and is left to lapse");
    }
    if let Some(line) = line {
        Box::pin(clear_line(&lease, &line)).await;
    }
}

/// A release may overtake the waiting request. One behind it on its own line cannot, but is not
/// read until the request has been dislodged.
async fn clear_line(lease: &Lease, line: &Line) {
    let (Lease { client, terms, .. }, limits) = (lease, lease.limits());
    let release = client.backend().settle(terms, None);
    let dislodge = async {
        let mut backoff = Backoff::up_to(MAX_POLL_INTERVAL);
        loop {
            backoff.pause(Duration::MAX).await;
            _ = client.settle(terms, None, lease.limits()).await;
        }
    };
    tokio::select! {
        _ = timeout(clock::until(limits.give_up_at), line.follow_with(&release)) => {}
        () = dislodge => {}
    }
}
