//! The same locks, for programs without an async runtime. A thread of the client's own renews them.
//!
//! ```
//! use std::time::Duration;
//! use leasehold_client::blocking::Client;
//!
//! # fn main() -> leasehold_client::Result<()> {
//! # let client = Client::embedded()?; /*
//! let client = Client::connect("redis://127.0.0.1:6379")?;
//! # */
//! let guard = client.acquire_within(&client.lock("report"), Duration::from_secs(5))?;
//! for page in 1..=3 {
//!     guard.check()?;
//!     println!("writing page {page} under fence {}", guard.fence());
//! }
//! guard.release()?;
//! # Ok(()) }
//! ```
//!
//! Inside an async runtime, use the [async client](crate::Client) instead.

use std::ops::Deref;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::{CacheEntry, Error, Lock, Lost, Once, Outcome, Result};

/// Describe a lock, an entry or a key through the [async client](crate::Client) that this
/// dereferences to, and pass it to one of the methods here.
///
/// Dropping the last of the client's clones and guards waits for any releases still under way.
#[derive(Debug, Clone)]
pub struct Client {
    client: crate::Client,
    driver: Arc<Driver>,
}

/// The thread that runs the connection and the renewals.
#[derive(Debug)]
struct Driver {
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Driver {
    /// Unlike tokio's own, this can be nested, so that a loader may take a lock.
    fn block_on<F: Future>(&self, call: F) -> F::Output {
        let _timers_and_sockets = self.runtime.enter();
        pollster::block_on(call)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl Client {
    /// See [`crate::Client::connect`].
    pub fn connect(urls: &str) -> Result<Self> {
        Self::start(crate::Client::connect(urls))
    }

    /// See [`crate::Client::embedded`].
    #[cfg(feature = "embedded")]
    pub fn embedded() -> Result<Self> {
        Self::start(crate::Client::embedded())
    }

    fn start(connect: impl Future<Output = Result<crate::Client>>) -> Result<Self> {
        let failed = |why| Error::Unreachable(format!("cannot start the client's thread: {why}"));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (client, handle) = (runtime.block_on(connect)?, runtime.handle().clone());
        let ((stop, stopped), to_flush) = (oneshot::channel(), client.clone());
        let drive = move || {
            _ = runtime.block_on(stopped);
            runtime.block_on(to_flush.flush());
        };
        let thread =
            std::thread::Builder::new().name("leasehold".into()).spawn(drive).map_err(failed)?;
        Ok(Self {
            client,
            driver: Arc::new(Driver { runtime: handle, thread: Some((stop, thread)) }),
        })
    }

    /// See [`crate::Client::with_timeout`].
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { client: self.client.with_timeout(timeout), ..self }
    }

    /// Runs any other call of the async client, such as `client.block_on(client.inspect("key"))`.
    pub fn block_on<F: Future>(&self, call: F) -> F::Output {
        self.driver.block_on(call)
    }

    /// See [`Lock::acquire`].
    pub fn acquire(&self, lock: &Lock) -> Result<Guard> {
        self.acquire_within(lock, Duration::MAX)
    }

    /// See [`Lock::try_acquire`].
    pub fn try_acquire(&self, lock: &Lock) -> Result<Guard> {
        self.acquire_within(lock, Duration::ZERO)
    }

    /// See [`Lock::acquire_within`].
    pub fn acquire_within(&self, lock: &Lock, wait: Duration) -> Result<Guard> {
        let guard = self.block_on(lock.acquire_within(wait))?;
        Ok(Guard { guard, driver: Arc::clone(&self.driver) })
    }

    /// See [`CacheEntry::get_or_fill`].
    pub fn get_or_fill<V: Into<Vec<u8>>, E: From<Error>>(
        &self,
        entry: &CacheEntry,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<Vec<u8>, E> {
        self.block_on(entry.get_or_fill(|| async { load() }))
    }

    /// See [`Once::run`]. `work` runs on this thread and cannot be cancelled, so a lost lease is
    /// reported when it returns.
    pub fn run_once<V: Into<Vec<u8>>, E: From<Error>>(
        &self,
        once: &Once,
        work: impl FnOnce(u64) -> Result<V, E>,
    ) -> Result<Outcome, E> {
        self.block_on(once.run(|fence| async move { work(fence) }))
    }
}

impl Deref for Client {
    type Target = crate::Client;

    fn deref(&self) -> &crate::Client {
        &self.client
    }
}

/// A held lock. The [async guard](crate::Guard) that it dereferences to has its token and fence.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct Guard {
    // Declared first, so that its release is under way before the driver can stop.
    guard: crate::Guard,
    driver: Arc<Driver>,
}

impl Guard {
    /// Fails if the lease is lost. Call it between steps. It does not ask the server.
    pub fn check(&self) -> Result<(), Lost> {
        self.guard.deadline().map(drop)
    }

    /// See [`crate::Guard::release`].
    pub fn release(self) -> Result<()> {
        self.release_after(Duration::ZERO)
    }

    /// See [`crate::Guard::release_after`].
    pub fn release_after(self, delay: Duration) -> Result<()> {
        self.driver.block_on(self.guard.release_after(delay))
    }

    /// See [`crate::Guard::detach`].
    pub fn detach(self) -> String {
        self.guard.detach()
    }
}

impl Deref for Guard {
    type Target = crate::Guard;

    fn deref(&self) -> &crate::Guard {
        &self.guard
    }
}
