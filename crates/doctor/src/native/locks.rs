//! `LOCK.INFO` and `LOCK.LIST`.

use redis::{ConnectionLike, RedisResult, Value};
use serde::Serialize;

use super::{Client, Fields, History, unless_null};
use crate::Text;
use crate::pattern::names_a_lock;

#[derive(Debug, Clone, Serialize)]
pub struct Lock {
    pub key: Text,
    pub mode: String,
    pub limit: Option<u64>,
    pub holders: Vec<Holder>,
    pub waiters: Vec<Waiter>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Holder {
    pub label: Option<Text>,
    pub fence: u64,
    pub age: Option<u64>,
    pub ttl: Option<u64>,
    /// Only [`Lock::identify_holders`] fills this in.
    pub client: Option<Client>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Waiter {
    pub label: Option<Text>,
    pub waited: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    pub pattern: &'a [u8],
    pub limit: usize,
    /// Only the locks that have waiters, longest queue first.
    pub queued: bool,
    /// About how many keys the server may look at.
    pub most_scanned: usize,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Listing {
    pub locks: Vec<Lock>,
    /// False if a limit may have left some out.
    pub complete: bool,
}

impl Listing {
    /// Known locks come first, then strings that are named like locks, then other strings that
    /// expire. Each group is in order of key, unless the query is for those `queued`.
    pub fn read(connection: &mut dyn ConnectionLike, query: Query<'_>) -> RedisResult<Self> {
        const PAGE: usize = 1000;
        let count = if query.queued { query.limit.saturating_add(1).min(1 << 30) } else { PAGE };
        // Past this many, the server is spared describing a cache.
        let most_strings = (query.most_scanned / 10).clamp(PAGE, 100 * PAGE).max(query.limit);
        let (mut cursor, mut locks, mut known, mut strings) = (0, Vec::new(), 0, 0);
        for _ in 0..query.most_scanned.div_ceil(PAGE) {
            let mut command = redis::cmd("LOCK.LIST");
            command.arg(cursor).arg("MATCH").arg(query.pattern).arg("COUNT").arg(count);
            command.arg((strings > most_strings).then_some("KNOWN"));
            let page: Vec<Value>;
            (cursor, page) =
                command.arg(query.queued.then_some("QUEUED")).query::<(u64, _)>(connection)?;
            for item in &page {
                let lock = Lock::from_fields(&Fields(item))?;
                *(if lock.is_known() { &mut known } else { &mut strings }) += 1;
                locks.push(lock);
            }
            if cursor == 0 || known > query.limit {
                break;
            }
        }
        let complete = cursor == 0 && locks.len() <= query.limit;
        if !query.queued {
            locks.sort_by_cached_key(|it| {
                (!it.is_known(), !it.is_known() && !names_a_lock(&it.key.0), it.key.clone())
            });
        }
        locks.truncate(query.limit);
        Ok(Self { locks, complete })
    }
}

impl Lock {
    /// False for a string that expires, and may as well be a cache entry.
    pub fn is_known(&self) -> bool {
        self.mode != "string"
    }

    /// `None` for a key that does not exist.
    pub fn read(connection: &mut dyn ConnectionLike, key: &[u8]) -> RedisResult<Option<Self>> {
        unless_null(&redis::cmd("LOCK.INFO").arg(key).query(connection)?, Self::from_fields)
    }

    /// Adds what the history knows: each holder's client, and the age of a lock that a Redis
    /// command took. It costs the server a scan of the history, so use it on a screenful at most.
    pub fn identify_holders(&mut self, connection: &mut dyn ConnectionLike) -> RedisResult<()> {
        Self::identify_all(std::slice::from_mut(self), connection)
    }

    /// The same for several in one round trip, which on a busy server waits for a commit.
    pub fn identify_all(
        locks: &mut [Self],
        connection: &mut dyn ConnectionLike,
    ) -> RedisResult<()> {
        const EVENTS: usize = 200;
        if locks.is_empty() {
            return Ok(());
        }
        let mut requests = redis::pipe();
        for lock in &*locks {
            requests.add_command(History::request(&lock.key.0, EVENTS));
        }
        let replies: Vec<Value> = requests.ignore_errors().query(connection)?;
        for (lock, reply) in locks.iter_mut().zip(replies) {
            match reply.extract_error() {
                Err(error) if error.code() == Some("NOPERM") => {}
                reply => lock.learn_from(&History::from_reply(&lock.key.0, &reply?)?),
            }
        }
        Ok(())
    }

    fn learn_from(&mut self, history: &History) {
        // A library's hash or sorted set has holders that only the library can tell apart.
        if let Some(state) = history.state.as_ref().filter(|_| self.holders.is_empty()) {
            let (fence, ttl) = (state.fence, state.ttl);
            self.holders.push(Holder { label: None, fence, age: None, ttl, client: None });
        }
        for holder in &mut self.holders {
            let grant = history.grant_of(holder.fence);
            holder.age = holder.age.or(grant.map(|it| history.now.saturating_sub(it.time)));
            holder.client = grant.and_then(|it| it.client.clone());
        }
    }

    fn from_fields(fields: &Fields<'_>) -> RedisResult<Self> {
        Ok(Self {
            key: fields.text("key")?.unwrap_or_default(),
            mode: fields.word("mode")?.unwrap_or_default(),
            limit: fields.get("limit")?,
            holders: fields.maps("holders", |it| {
                let (label, fence) = (it.text("label")?, it.get("fence")?);
                Ok(Holder { label, fence, age: it.get("age")?, ttl: it.get("ttl")?, client: None })
            })?,
            waiters: fields.maps("waiters", |it| {
                Ok(Waiter { label: it.text("label")?, waited: it.get("waited")? })
            })?,
        })
    }
}

impl Holder {
    /// Its label and its client, as far as they are known.
    pub fn name(&self) -> Option<String> {
        match (&self.label, &self.client) {
            (Some(label), Some(client)) => Some(format!("{label} ({client})")),
            (Some(label), None) => Some(label.to_string()),
            (None, client) => client.as_ref().map(Client::to_string),
        }
    }
}
