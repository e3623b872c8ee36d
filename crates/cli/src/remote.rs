//! The server that a command talks to.

use std::time::Duration;

use anyhow::{Result, anyhow};
use leasehold_doctor::Text;
use redis::ConnectionLike;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const NODE_TIMEOUT: Duration = Duration::from_secs(1);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, clap::Args)]
pub struct Remote {
    /// The server, as redis://, rediss:// or unix://. Separate a cluster's nodes with commas
    #[arg(long, env = "LEASEHOLD_URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    pub url: String,
}

impl Remote {
    /// Connects to the first address that answers. No error repeats a password.
    pub fn connect(&self) -> Result<redis::Connection> {
        let mut failure = anyhow!("the URL is empty");
        let addresses = leasehold_client::direct_addresses(&self.url)?;
        let has_choice = addresses.len() > 1;
        for address in addresses {
            let client = redis::Client::open(address)?;
            match open(&client, has_choice) {
                Ok(connection) => return Ok(connection),
                Err(error) => {
                    let address = client.get_connection_info().addr();
                    failure = anyhow!("cannot connect to {address}: {}", explain(error));
                }
            }
        }
        Err(failure)
    }
}

fn open(client: &redis::Client, has_choice: bool) -> redis::RedisResult<redis::Connection> {
    let patience = if has_choice { NODE_TIMEOUT } else { CONNECT_TIMEOUT };
    let mut connection = client.get_connection_with_timeout(patience)?;
    // A frozen node still accepts connections. Any reply shows that this one is not.
    if has_choice {
        connection.set_read_timeout(Some(patience))?;
        connection.req_command(&redis::cmd("PING"))?;
    }
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}

/// A server's error can quote a key.
pub fn explain(error: redis::RedisError) -> anyhow::Error {
    match (error.code(), error.detail()) {
        _ if error.is_timeout() => anyhow!("the server did not answer in time"),
        (_, Some(detail)) if detail.starts_with("unknown command 'LOCK.") => {
            anyhow!("this needs a Leasehold server. On Redis or Valkey, try `leasehold doctor`")
        }
        (_, Some(detail)) if detail.starts_with("unknown command") => {
            anyhow!("that server is not Leasehold: {}", Text::from(detail))
        }
        (_, Some(detail)) if detail.ends_with("cluster support disabled") => {
            anyhow!("that server stands alone. A cluster's node is given --node-id and --peers")
        }
        (Some("ERR"), Some(detail)) => anyhow!("{}", Text::from(detail)),
        (Some("NOAUTH"), _) => {
            anyhow!("the server needs a password: use redis://:password@host:port")
        }
        (Some(code), Some(detail)) => anyhow!("{} {}", Text::from(code), Text::from(detail)),
        _ => anyhow!("{}", Text::from(&error.to_string())),
    }
}
