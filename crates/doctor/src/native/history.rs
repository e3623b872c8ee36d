//! `LOCK.HISTORY`.

use std::fmt;

use redis::{Cmd, ConnectionLike, RedisResult, Value};
use serde::Serialize;

use super::Fields;
use crate::Text;

#[derive(Debug, Clone, Serialize)]
pub struct History {
    pub key: Text,
    /// `None` if the key does not exist.
    pub state: Option<State>,
    pub now: u64,
    pub started: u64,
    pub restored: bool,
    pub locks_since: Option<u64>,
    pub others_since: Option<u64>,
    pub omitted: u64,
    /// Oldest first.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Serialize)]
pub struct State {
    pub mode: String,
    pub fence: u64,
    pub ttl: Option<u64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Event {
    pub time: u64,
    pub event: String,
    pub fill: bool,
    pub fence: Option<u64>,
    pub ttl: Option<u64>,
    pub had_ttl: bool,
    pub command: Option<String>,
    pub via: Option<String>,
    pub client: Option<Client>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Client {
    pub id: u64,
    pub address: Text,
    pub name: Option<Text>,
    pub user: Text,
}

impl History {
    /// The most events that the server gives.
    pub const MOST: usize = 10_000;

    pub fn read(
        connection: &mut dyn ConnectionLike,
        key: &[u8],
        count: usize,
    ) -> RedisResult<Self> {
        Self::from_reply(key, &Self::request(key, count).query(connection)?)
    }

    pub(super) fn request(key: &[u8], count: usize) -> Cmd {
        redis::cmd("LOCK.HISTORY").arg(key).arg("COUNT").arg(count).clone()
    }

    pub(super) fn from_reply(key: &[u8], reply: &Value) -> RedisResult<Self> {
        let fields = Fields(reply);
        Ok(Self {
            key: key.into(),
            state: fields.map("state", |state| {
                let mode = state.word("mode")?.unwrap_or_default();
                Ok(State { mode, fence: state.get("fence")?, ttl: state.get("ttl")? })
            })?,
            now: fields.get("now")?,
            started: fields.get("started")?,
            restored: fields.get("restored")?,
            locks_since: fields.get("locks_since")?,
            others_since: fields.get("others_since")?,
            omitted: fields.get("omitted")?,
            events: fields.maps("events", Event::read)?,
        })
    }

    /// The event that began the lease with this fence.
    pub fn grant_of(&self, fence: u64) -> Option<&Event> {
        let is_grant = |it: &&Event| matches!(&*it.event, "created" | "overwritten" | "joined");
        self.events.iter().filter(is_grant).rfind(|it| it.fence == Some(fence))
    }
}

impl Event {
    fn read(fields: &Fields<'_>) -> RedisResult<Self> {
        Ok(Self {
            time: fields.get("time")?,
            event: fields.word("event")?.unwrap_or_default(),
            fill: fields.get("fill")?,
            fence: fields.get("fence")?,
            ttl: fields.get("ttl")?,
            had_ttl: fields.get("had_ttl")?,
            command: fields.word("command")?,
            via: fields.word("via")?,
            client: fields.map("client", |client| {
                Ok(Client {
                    id: client.get("id")?,
                    address: client.text("address")?.unwrap_or_default(),
                    name: client.text("name")?,
                    user: client.text("user")?.unwrap_or_default(),
                })
            })?,
        })
    }
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.address)?;
        self.name.iter().try_for_each(|name| write!(formatter, ", {name}"))?;
        if self.user.0 == b"default" { Ok(()) } else { write!(formatter, ", user {}", self.user) }
    }
}
