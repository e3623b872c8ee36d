//! `leasehold acquire`, `renew` and `release`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use leasehold_client::{Client, Error};

use super::exit::{Failure, LOST};
use super::signals::AsyncSignals;
use super::take::{Wanted, part_from};
use crate::remote::Remote;
use crate::units::Span;

/// How long a holder waits for a server that is down. Its lock survives a restart.
const RESTART: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Acquire {
    #[command(flatten)]
    wanted: Wanted,
    /// Print the fence too, after the token and a space
    #[arg(long)]
    fence: bool,
}

#[derive(clap::Args)]
pub struct Renew {
    #[command(flatten)]
    held: Held,
    /// The time left from now
    #[arg(long, default_value = "30s", value_name = "TIME")]
    ttl: Span,
}

#[derive(clap::Args)]
pub struct Held {
    #[command(flatten)]
    remote: Remote,
    /// The lock's name
    key: OsString,
    /// What `acquire` printed
    #[arg(env = "LEASEHOLD_TOKEN", hide_env_values = true)]
    token: String,
}

impl Acquire {
    pub async fn acquire(self) -> Result<(), Failure> {
        let (client, guard) = self.wanted.take(&mut AsyncSignals::catch()?).await?;
        let fence = if self.fence { format!(" {}", guard.fence()) } else { String::new() };
        if let Err(error) = writeln!(std::io::stdout(), "{}{fence}", guard.token()) {
            // Nobody else would be able to release it.
            drop(guard);
            part_from(&client).await;
            return Err(error.into());
        }
        guard.detach();
        Ok(())
    }
}

impl Renew {
    pub async fn renew(self) -> Result<(), Failure> {
        let (held, client) = (&self.held, self.held.connect().await?);
        held.conclude(client.renew(held.key.as_bytes(), &held.token, self.ttl.0).await)
    }
}

impl Held {
    pub async fn release(self) -> Result<(), Failure> {
        self.conclude(self.connect().await?.release(self.key.as_bytes(), &self.token).await)
    }

    async fn connect(&self) -> Result<Client, Error> {
        Client::connect_within(&self.remote.url, RESTART).await
    }

    fn conclude(&self, result: Result<(), Error>) -> Result<(), Failure> {
        result.map_err(|error| match error {
            Error::Lost(_) => Failure::new(LOST, format!("the token does not hold {:?}", self.key)),
            other => other.into(),
        })
    }
}
