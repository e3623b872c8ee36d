//! What to do after an attempt has failed.

use std::sync::Arc;

use super::request::Failure;
use super::route::Route;
use super::{Limits, MAX_PATIENCE, Transport};
use crate::clock::{self, Backoff};
use crate::{Error, Result};

/// What one request has been through.
pub(super) struct Retries<'a> {
    transport: &'a Transport,
    pub limits: Limits,
    backoff: Backoff,
    silences: usize,
    pub may_have_run: bool,
    cause: Option<String>,
}

impl<'a> Retries<'a> {
    pub fn new(transport: &'a Transport, limits: Limits) -> Self {
        let backoff = Backoff::up_to(limits.patience / 4);
        Self { transport, limits, backoff, silences: 0, may_have_run: false, cause: None }
    }

    /// Prepares the next attempt, or gives the error if there is to be none.
    pub async fn recover(&mut self, route: &Arc<Route>, failure: Failure) -> Result<()> {
        let is_silent = matches!(failure, Failure::Silent);
        if let Failure::Final(error) = failure {
            if matches!(route.shared.get(), Some(Err(_))) {
                self.transport.retire(route);
            }
            return Err(error);
        }
        let is_late = matches!(failure, Failure::Late);
        // A Redis Cluster connection mends itself, but does not notice a frozen node.
        if is_silent || !(is_late || route.is_redis_cluster()) {
            self.transport.retire(route);
        }
        self.silences += usize::from(is_silent);
        if is_silent && self.silences.is_multiple_of(self.transport.addresses.len()) {
            // When every address is silent, the link may just be slow.
            self.limits.patience = (self.limits.patience * 2).min(MAX_PATIENCE);
        }
        let address = self.transport.addresses[route.index].info.addr();
        let cause = format!("{address}: {}", failure.describe());
        tracing::debug!(cause, "an attempt failed");
        // A last attempt that was cut short says less than the one before it.
        let cause = self.cause.take().filter(|_| is_silent || is_late).unwrap_or(cause);
        self.backoff.pause(self.limits.give_up_at).await;
        match (clock::now() < self.limits.give_up_at, self.may_have_run) {
            (true, _) => self.cause = Some(cause),
            (false, true) => return Err(Error::OutcomeUnknown(cause)),
            (false, false) => return Err(Error::Unreachable(cause)),
        }
        Ok(())
    }
}
