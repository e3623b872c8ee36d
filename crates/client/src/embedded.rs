//! A server inside the process.

use leasehold_server::{Config, Password, Server, Stopper};

use crate::lease::random_token;
use crate::{Client, Error, Result};

/// Stops the server when it is dropped.
pub(crate) struct Running(Stopper);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Client {
    /// Starts a private Leasehold server on a thread of this process, and connects to it. It keeps
    /// nothing on disk, and stops when the last clone of the client and the last guard are dropped.
    ///
    /// It listens on a free loopback port, behind a random password.
    pub async fn embedded() -> Result<Self> {
        let secret = random_token();
        let password = Some(Password(secret.clone()));
        let start = || {
            let server =
                Server::start(Config { port: 0, dir: None, password, ..Config::default() });
            server.map(|server| (server.addresses()[0].clone(), Running(server.stopper())))
        };
        let started = tokio::task::spawn_blocking(start).await.expect("starting does not panic");
        let (address, running) = started.map_err(|why| Error::Unreachable(format!("{why:#}")))?;
        let client = Self::connect(&format!("redis://:{secret}@{address}")).await?;
        client.shared.server.get_or_init(|| running);
        Ok(client)
    }
}
