//! A pipelined connection, on which one key's error does not hide the other keys' replies.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use redis::{Cmd, ConnectionLike, FromRedisValue, Pipeline, ServerError, Value};

use super::key::{Outcome, Skip};
use crate::remote::{Remote, explain};

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Link {
    connection: redis::Connection,
    /// What errors call this server.
    role: &'static str,
    pub named_database: Option<i64>,
}

impl Link {
    pub fn open(remote: &Remote, role: &'static str) -> Result<Self> {
        let connection = remote.connect().context(role)?;
        connection.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let named_database = remote.url.split(',').any(names_database).then(|| connection.get_db());
        Ok(Self { connection, role, named_database })
    }

    pub fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.query(&mut self.connection).map_err(explain).context(self.role)
    }

    /// One reply for each command, errors included.
    pub fn exchange(&mut self, pipeline: &Pipeline) -> Result<Vec<Value>> {
        if pipeline.is_empty() {
            return Ok(Vec::new());
        }
        self.connection
            .send_packed_command(&pipeline.get_packed_pipeline())
            .map_err(explain)
            .context(self.role)?;
        (0..pipeline.len())
            .map(|_| self.connection.recv_response().map_err(explain).context(self.role))
            .collect()
    }

    /// Whether the server has a database of this number.
    pub fn select(&mut self, database: i64) -> Result<Outcome> {
        let reply = self.exchange(redis::pipe().cmd("SELECT").arg(database))?.remove(0);
        self.decode(reply)
    }

    /// An error reply skips its key, unless it shows that the server cannot go on.
    pub fn decode<T: FromRedisValue>(&self, reply: Value) -> Result<Outcome<T>> {
        match first_error(&reply) {
            Some(error) => Skip::from_error(error).map(Err).ok_or_else(|| self.fault(error)),
            None => T::from_redis_value(reply).map(Ok).context(self.role),
        }
    }

    pub fn fault(&self, cause: &impl ToString) -> anyhow::Error {
        anyhow!("{}: {}", self.role, cause.to_string())
    }
}

fn first_error(reply: &Value) -> Option<&ServerError> {
    match reply {
        Value::ServerError(error) => Some(error),
        Value::Array(items) => items.iter().find_map(first_error),
        _ => None,
    }
}

/// The client takes a URL without a database for one that names database 0.
fn names_database(url: &str) -> bool {
    redis::parse_redis_url(url.trim()).is_some_and(|url| {
        if url.scheme().ends_with("unix") {
            url.query_pairs().any(|(name, _)| name == "db")
        } else {
            !url.path().trim_matches('/').is_empty()
        }
    })
}
