//! The JSON that the page reads. Each reply is of bounded size, whatever the server holds.

use axum::Json;
use axum::extract::Query;
use leasehold_doctor::Text;
use leasehold_doctor::native::{
    self, Cluster, Event, History, Holder, Listing, Lock, Stats, Waiter,
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use redis::RedisResult;
use serde::{Deserialize, Serialize};

use crate::backend::{Info, Login};
use crate::failure::Result;
use crate::link::Link;
use crate::routes::Shared;

const CONTENDED: usize = 8;
const LOCKS: usize = 50;
const QUEUES: usize = 8;
const EVENTS: usize = 200;
/// The server gives other clients a turn after every thousand, and the page slows down to match.
const MOST_SCANNED: usize = 2_000_000;
const HOLDERS_IN_LIST: usize = 3;
const HOLDERS_IN_FULL: usize = 100;
const SHOWN_KEY_BYTES: usize = 256;
/// A longer key might not fit in a request's head.
const LINKED_KEY_BYTES: usize = 8 << 10;

#[derive(Serialize)]
struct Key {
    text: String,
    /// Its exact bytes, percent-encoded, which is how the page asks for it.
    id: Option<String>,
}

impl From<&Text> for Key {
    fn from(Text(bytes): &Text) -> Self {
        let shown = Text::from(&bytes[..bytes.len().min(SHOWN_KEY_BYTES)]);
        let ellipsis = if bytes.len() > SHOWN_KEY_BYTES { "…" } else { "" };
        let id = (bytes.len() <= LINKED_KEY_BYTES)
            .then(|| percent_encode(bytes, NON_ALPHANUMERIC).to_string());
        Self { text: format!("{shown}{ellipsis}"), id }
    }
}

#[derive(Serialize)]
pub struct Overview {
    version: &'static str,
    cluster: Option<Cluster>,
    /// `None` while a cluster has no leader.
    stats: Option<Stats>,
    contended: Vec<Contended>,
    server: Option<Server>,
}

#[derive(Serialize)]
struct Contended {
    key: Key,
    db: u64,
    conflicts: u64,
}

#[derive(Serialize)]
struct Server {
    clients: Option<u64>,
    memory: Option<u64>,
    max_memory: Option<u64>,
    is_durable: bool,
    databases: Vec<(u64, u64)>,
}

pub async fn overview(site: Shared, login: Login) -> Result<Json<Overview>> {
    let is_cluster = site.backend.is_cluster();
    let read = move |mut link: Link| {
        let cluster = if is_cluster { if_permitted(Cluster::read(&mut link))? } else { None };
        let has_leader = cluster.as_ref().is_none_or(|it| it.leader.is_some());
        let mut stats = has_leader.then(|| Stats::read(&mut link, CONTENDED)).transpose()?;
        let contended = stats.iter_mut().flat_map(|stats| stats.contended.drain(..));
        let contended = contended
            .map(|it| Contended { key: Key::from(&it.key), db: it.db, conflicts: it.conflicts })
            .collect();
        // By now the link is to the leader, whose figures go with those above.
        let server = if_permitted(Info::read(&mut link))?.map(|info| Server {
            clients: info.number("connected_clients"),
            memory: info.number("used_memory"),
            max_memory: info.number("maxmemory"),
            is_durable: info.number("aof_enabled") == Some(1),
            databases: info.databases(),
        });
        Ok(Json(Overview { version: env!("CARGO_PKG_VERSION"), cluster, stats, contended, server }))
    };
    site.backend.query(login, read).await
}

/// A lock, with only its first few holders and waiters.
#[derive(Serialize)]
struct Summary {
    key: Key,
    mode: String,
    limit: Option<u64>,
    holder_count: usize,
    waiter_count: usize,
    holders: Vec<Holder>,
    waiters: Vec<Waiter>,
}

impl Summary {
    fn of(mut locks: Vec<Lock>, most: usize, link: &mut Link) -> RedisResult<Vec<Self>> {
        let mut counts = Vec::new();
        for Lock { holders, waiters, .. } in &mut locks {
            counts.push((holders.len(), waiters.len()));
            holders.truncate(most);
            waiters.truncate(most);
        }
        Lock::identify_all(&mut locks, link)?;
        let summary = |(lock, (holder_count, waiter_count))| {
            let Lock { key, mode, limit, holders, waiters } = lock;
            Self { key: Key::from(&key), mode, limit, holder_count, waiter_count, holders, waiters }
        };
        Ok(locks.into_iter().zip(counts).map(summary).collect())
    }
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    db: u32,
    pattern: Option<String>,
}

#[derive(Serialize)]
pub struct Locks {
    held: Vec<Summary>,
    is_complete: bool,
    queues: Vec<Summary>,
}

pub async fn locks(
    site: Shared,
    login: Login,
    Query(search): Query<Search>,
) -> Result<Json<Locks>> {
    let read = move |mut link: Link| {
        select(&mut link, search.db)?;
        let pattern = search.pattern.as_deref().unwrap_or("*").as_bytes();
        let mut list = |limit, queued| -> RedisResult<_> {
            let query = native::Query { pattern, limit, queued, most_scanned: MOST_SCANNED };
            let Listing { locks, complete } = Listing::read(&mut link, query)?;
            Ok((Summary::of(locks, HOLDERS_IN_LIST, &mut link)?, complete))
        };
        let ((held, is_complete), (queues, _)) = (list(LOCKS, false)?, list(QUEUES, true)?);
        Ok(Json(Locks { held, is_complete, queues }))
    };
    site.backend.query(login, read).await
}

#[derive(Deserialize)]
pub struct Lookup {
    #[serde(default)]
    db: u32,
    id: String,
}

#[derive(Serialize)]
pub struct Timeline {
    key: Key,
    lock: Option<Summary>,
    explanation: String,
    caveats: Vec<String>,
    /// Newest first.
    events: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    change: String,
    means: String,
    #[serde(flatten)]
    event: Event,
}

pub async fn key(
    site: Shared,
    login: Login,
    Query(lookup): Query<Lookup>,
) -> Result<Json<Timeline>> {
    let read = move |mut link: Link| {
        select(&mut link, lookup.db)?;
        let key: Vec<u8> = percent_decode_str(&lookup.id).collect();
        let history = History::read(&mut link, &key, EVENTS)?;
        let lock = if_permitted(Lock::read(&mut link, &key))?.flatten();
        let step = |event: Event| Step { change: event.change(), means: event.means(), event };
        Ok(Json(Timeline {
            key: Key::from(&history.key),
            lock: Summary::of(Vec::from_iter(lock), HOLDERS_IN_FULL, &mut link)?.pop(),
            explanation: history.explanation(),
            caveats: history.caveats(),
            events: history.events.into_iter().rev().map(step).collect(),
        }))
    };
    site.backend.query(login, read).await
}

/// A user of database 0 need not be allowed SELECT.
fn select(link: &mut Link, db: u32) -> RedisResult<()> {
    if db == 0 { Ok(()) } else { redis::cmd("SELECT").arg(db).exec(link) }
}

/// The page leaves out what this user may not see.
fn if_permitted<T>(outcome: RedisResult<T>) -> RedisResult<Option<T>> {
    match outcome {
        Err(error) if error.code() == Some("NOPERM") => Ok(None),
        other => other.map(Some),
    }
}
