//! What a member needs of the machine that it runs on, apart from tokio's timers.

use std::any::Any;
use std::io;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

pub type BoxFuture<T> = futures_util::future::BoxFuture<'static, T>;

/// A connection between two nodes.
pub trait Duplex: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin> Duplex for T {}

/// A reading of this machine's clocks, which still means something after a restart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub boot: u128,
    pub boot_micros: u64,
    pub wall_micros: i64,
}

pub trait Platform: Send + Sync + 'static {
    fn now(&self) -> Moment;

    /// Nobody may be able to guess it.
    fn random(&self) -> u128;

    /// Runs work that waits on the disk, without holding up the caller's thread.
    fn offload(&self, work: Box<dyn FnOnce() + Send>);

    fn dial(&self, address: &str) -> BoxFuture<io::Result<Box<dyn Duplex>>>;

    /// Tells the loop that its `Handle` has an event.
    fn wake(&self);
}

impl dyn Platform {
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (done, result) = oneshot::channel();
        self.offload(Box::new(move || _ = done.send(work())));
        match result.await {
            Ok(result) => result,
            // Work is dropped only when the whole member is.
            Err(_) => std::future::pending().await,
        }
    }
}
