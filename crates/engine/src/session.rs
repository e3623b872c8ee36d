//! What the engine knows about each connected client.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;

use crate::acl::User;
use crate::commands::transaction::Transaction;
use crate::host::{Blocked, OwnTies, Subscriptions, Tracking};
use crate::keyspace::{AuthorId, DbId, Keyspace};
use crate::time::ServerTime;

/// Names a connected client. The number is small and is reused after a disconnect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientKey(pub usize);

/// The two ends of a connection, as CLIENT LIST shows them.
#[derive(Debug, Clone, Default)]
pub struct Peer {
    pub address: String,
    pub local_address: String,
    pub is_unix: bool,
}

/// The follower that a relayed client connected to.
#[derive(Debug)]
pub(crate) struct Gateway {
    pub node: crate::NodeId,
    pub run_id: String,
    pub process_id: u32,
    pub port: u16,
}

/// The state of CLIENT REPLY.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
}

/// What RESET puts back.
#[derive(Debug, Default)]
pub(crate) struct Preferences {
    pub name: String,
    pub db: DbId,
    pub replies: Replies,
    pub no_evict: bool,
    pub no_touch: bool,
}

#[derive(Debug)]
pub(crate) struct Session {
    /// Never reused.
    pub id: u64,
    pub peer: Peer,
    pub gateway: Option<Box<Gateway>>,
    /// It has sent a command that only a leader can run.
    pub is_bound: bool,
    pub user: Arc<User>,
    pub is_authenticated: bool,
    /// Since when it has not been authenticated.
    pub stranger_since: ServerTime,
    pub preferences: Preferences,
    pub protocol: leasehold_resp::Protocol,
    pub library: String,
    pub library_version: String,
    pub connected_at: ServerTime,
    pub active_at: ServerTime,
    pub last_command: &'static str,
    /// What the history knows it by, once it has written.
    pub author: Option<AuthorId>,
    pub transaction: Option<Transaction>,
    pub blocked: Option<Blocked>,
    pub blocked_bytes: usize,
    pub ties: OwnTies,
    pub subscriptions: Subscriptions,
    pub tracking: Option<Box<Tracking>>,
    /// The bytes in its connection's buffers, as last reported.
    pub buffered: usize,
    /// What has been pushed to it since that report.
    pub pushed_bytes: usize,
    pub is_cut_off: bool,
    /// The version that each watched key had when it was watched.
    watched: BTreeMap<(DbId, Box<[u8]>), u64>,
    watched_bytes: usize,
}

impl Session {
    pub(crate) fn watch(&mut self, keys: &mut Keyspace, db: DbId, key: &[u8]) {
        const OVERHEAD: usize = 128;
        // Looking the key up removes it if it has lapsed, which must not count as a change later.
        keys.find_lease(db, key);
        self.watched.entry((db, key.into())).or_insert_with(|| {
            self.watched_bytes += 2 * key.len() + OVERHEAD;
            keys.watches.add_watcher(db, key)
        });
    }

    /// Forgets every watched key, and tells whether any has changed or lapsed.
    pub(crate) fn unwatch(&mut self, keys: &mut Keyspace) -> bool {
        self.watched_bytes = 0;
        std::mem::take(&mut self.watched).into_iter().fold(
            false,
            |changed, ((db, key), version)| {
                keys.find_lease(db, &key);
                changed | (keys.watches.remove_watcher(db, &key) != version)
            },
        )
    }

    /// RESP2 cannot tell a message from a reply, so such a client may do little else.
    #[inline]
    pub(crate) fn is_subscribed_on_resp2(&self) -> bool {
        !self.subscriptions.is_empty() && self.protocol == leasehold_resp::Protocol::Resp2
    }

    /// The id that gets its invalidations: 0 for itself, and -1 if it is not tracking.
    pub(crate) fn redirection(&self) -> i64 {
        self.tracking.as_ref().map_or(-1, |tracking| tracking.redirect.unwrap_or(0) as i64)
    }

    pub(crate) fn watched_keys(&self) -> usize {
        self.watched.len()
    }

    /// The memory that this client makes the engine hold.
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        let names = self.preferences.name.len() + self.library.len() + self.library_version.len();
        names
            + self.watched_bytes
            + self.blocked_bytes
            + self.subscriptions.footprint
            + self.tracking.as_ref().map_or(0, |tracking| tracking.footprint)
            + self.transaction.as_ref().map_or(0, Transaction::footprint)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    slab: Slab<Session>,
    by_id: BTreeMap<u64, ClientKey>,
    /// Also the latest id given out.
    pub total_connected: u64,
}

impl Sessions {
    pub(crate) fn connect(&mut self, peer: Peer, user: Arc<User>, now: ServerTime) -> ClientKey {
        self.total_connected += 1;
        self.by_id.insert(self.total_connected, ClientKey(self.slab.vacant_key()));
        ClientKey(self.slab.insert(Session {
            id: self.total_connected,
            peer,
            gateway: None,
            is_bound: false,
            user,
            is_authenticated: true,
            stranger_since: now,
            preferences: Preferences::default(),
            protocol: Default::default(),
            library: String::new(),
            library_version: String::new(),
            connected_at: now,
            active_at: now,
            last_command: "NULL",
            author: None,
            transaction: None,
            blocked: None,
            blocked_bytes: 0,
            ties: OwnTies::default(),
            subscriptions: Subscriptions::default(),
            tracking: None,
            buffered: 0,
            pushed_bytes: 0,
            is_cut_off: false,
            watched: BTreeMap::new(),
            watched_bytes: 0,
        }))
    }

    pub(crate) fn remove(&mut self, client: ClientKey) {
        self.by_id.remove(&self.slab.remove(client.0).id);
    }

    pub(crate) fn with_id(&self, id: u64) -> Option<ClientKey> {
        self.by_id.get(&id).copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.slab.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (ClientKey, &Session)> {
        self.slab.iter().map(|(key, session)| (ClientKey(key), session))
    }
}

impl Index<ClientKey> for Sessions {
    type Output = Session;

    #[inline]
    fn index(&self, client: ClientKey) -> &Session {
        &self.slab[client.0]
    }
}

impl IndexMut<ClientKey> for Sessions {
    #[inline]
    fn index_mut(&mut self, client: ClientKey) -> &mut Session {
        &mut self.slab[client.0]
    }
}
