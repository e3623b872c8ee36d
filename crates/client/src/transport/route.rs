//! The connections to one address, and the telling of a silent server from a busy one.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use redis::Value;
use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;

use super::address::Address;
use super::discover::{self, Connection};
use super::request::{Failure, Request};
use super::{Limits, MAX_PATIENCE};
use crate::Backend;
use crate::clock::{self, Latest};

/// One try at one address. The first failure retires it, for everyone who was using it.
#[derive(Default)]
pub(super) struct Route {
    pub index: usize,
    pub shared: OnceCell<Result<Arc<Pipe>, Failure>>,
    renewals: OnceLock<watch::Receiver<Option<Arc<Pipe>>>>,
    pub idle_lines: Mutex<Vec<Connection>>,
}

impl Route {
    pub fn at(index: usize) -> Arc<Self> {
        Arc::new(Self { index, ..Self::default() })
    }

    pub fn opened(&self) -> Option<&Arc<Pipe>> {
        self.shared.get()?.as_ref().ok()
    }

    pub fn is_redis_cluster(&self) -> bool {
        self.opened().is_some_and(|pipe| pipe.backend == Backend::RedisCluster)
    }

    /// The renewals' own connection, which the first call starts to open. A server that is full or
    /// far away must not cost a lease, so this waits only for `wait`.
    pub async fn renewals(&self, address: &Address, wait: Duration) -> Option<Arc<Pipe>> {
        let backend = self.opened()?.backend;
        let start = || {
            let ((opened, receiver), address) = (watch::channel(None), address.clone());
            tokio::spawn(async move {
                if let Ok(Ok(found)) = timeout(MAX_PATIENCE, discover::open(&address, false)).await
                    && found.backend == backend
                {
                    opened.send_replace(Some(Pipe::new(found.connection, backend)));
                }
            });
            receiver
        };
        let mut opening = self.renewals.get_or_init(start).clone();
        timeout(wait, opening.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}

/// A connection that many requests share.
pub(super) struct Pipe {
    pub connection: Connection,
    pub backend: Backend,
    answered: Latest,
    /// How many of the shortcuts the server has turned out to lack, or to deny this user.
    refused_shortcuts: AtomicUsize,
}

impl Pipe {
    pub fn new(connection: Connection, backend: Backend) -> Arc<Self> {
        let (answered, refused_shortcuts) = Default::default();
        Arc::new(Self { connection, backend, answered, refused_shortcuts })
    }

    /// Gives up on a silent server, but not on one that is working through a long pipeline.
    pub async fn exchange(
        &self,
        request: &Request,
        sent: Duration,
        limits: Limits,
    ) -> Result<Value, Failure> {
        let mut left = limits.give_up_at.saturating_sub(sent);
        let mut reply = pin!(self.exchange_cheaply(request));
        loop {
            if let Ok(reply) = timeout(limits.patience.min(left), &mut reply).await {
                return reply.inspect(|_| self.answered.note());
            }
            // In a Redis Cluster, the replies may be from other nodes.
            let is_advancing = clock::now() < self.answered.get() + limits.patience
                && self.backend != Backend::RedisCluster;
            if !is_advancing {
                return Err(Failure::Silent);
            }
            if left <= limits.patience {
                return Err(Failure::Late);
            }
            left = clock::until(limits.give_up_at);
        }
    }

    async fn exchange_cheaply(&self, request: &Request) -> Result<Value, Failure> {
        loop {
            let nth = self.refused_shortcuts.load(Ordering::Relaxed);
            let shortcut = request.shortcut(nth);
            match self.connection.exchange(shortcut.as_ref().unwrap_or(request)).await {
                Err(Failure::Final(_)) if shortcut.is_some() => {
                    self.refused_shortcuts.fetch_max(nth + 1, Ordering::Relaxed);
                }
                reply => return reply,
            }
        }
    }
}
