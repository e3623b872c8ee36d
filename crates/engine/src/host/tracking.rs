//! CLIENT TRACKING: telling clients when keys that they have read, or asked about, change.
//!
//! As in Redis, tracking goes by a key's name in any database, and a read earns one invalidation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use leasehold_resp::{Protocol, Writer};

use super::{Host, Push};
use crate::keyspace::Keyspace;
use crate::session::ClientKey;
use crate::work;

const BYTES_PER_KEY: usize = 128;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TrackingMode {
    /// Every read.
    #[default]
    Reads,
    OptIn,
    OptOut,
    /// Every key under some prefixes, read or not.
    Broadcast,
}

/// One client's tracking options.
#[derive(Debug, Default)]
pub(crate) struct Tracking {
    pub mode: TrackingMode,
    pub prefixes: BTreeSet<Box<[u8]>>,
    /// The id of the client that gets the invalidations instead.
    pub redirect: Option<u64>,
    pub is_redirect_broken: bool,
    pub ignores_own_writes: bool,
    /// CLIENT CACHING has reversed the mode's default for the next command.
    pub is_exception: bool,
    pub footprint: usize,
}

impl Tracking {
    pub fn remembers_reads(&self) -> bool {
        match self.mode {
            TrackingMode::Reads => true,
            TrackingMode::OptIn => self.is_exception,
            TrackingMode::OptOut => !self.is_exception,
            TrackingMode::Broadcast => false,
        }
    }

    /// A client's prefixes do not overlap, so only the last one at or before a key can match it.
    pub fn prefix_of(&self, key: &[u8]) -> Option<&[u8]> {
        let before = self.prefixes.range::<[u8], _>((Unbounded, std::ops::Bound::Included(key)));
        before.map(|prefix| &**prefix).next_back().filter(|prefix| key.starts_with(prefix))
    }
}

#[derive(Debug)]
pub(crate) struct TrackingTable {
    /// The ids of each key's readers, in order. Those that have gone are dropped with the key.
    readers: BTreeMap<Box<[u8]>, Vec<u64>>,
    bytes: usize,
    capacity: usize,
    clients: BTreeSet<ClientKey>,
    broadcast_clients: BTreeSet<ClientKey>,
}

impl TrackingTable {
    pub fn new(capacity: usize) -> Self {
        let (clients, broadcast_clients) = Default::default();
        Self { readers: BTreeMap::new(), bytes: 0, capacity, clients, broadcast_clients }
    }

    #[inline]
    pub fn has_clients(&self) -> bool {
        !self.clients.is_empty()
    }

    pub fn counts(&self) -> (usize, usize) {
        (self.clients.len(), self.readers.len())
    }
}

impl Host {
    pub fn start_tracking(&mut self, client: ClientKey, mut tracking: Tracking) {
        self.tracking.clients.insert(client);
        if tracking.mode == TrackingMode::Broadcast {
            self.tracking.broadcast_clients.insert(client);
        }
        tracking.footprint =
            tracking.prefixes.iter().map(|prefix| prefix.len() + BYTES_PER_KEY).sum();
        self.sessions[client].tracking = Some(Box::new(tracking));
    }

    pub fn stop_tracking(&mut self, client: ClientKey) {
        self.sessions[client].tracking = None;
        self.tracking.broadcast_clients.remove(&client);
        if self.tracking.clients.remove(&client) && !self.tracking.has_clients() {
            self.tracking = TrackingTable::new(self.tracking.capacity);
        }
    }

    pub fn remember_read(&mut self, keys: &mut Keyspace, client: ClientKey, key: &[u8]) {
        let (id, table) = (self.sessions[client].id, &mut self.tracking);
        keys.meter.charge(2 * work::ELEMENT);
        let readers = table.readers.entry(key.into()).or_default();
        if let Err(at) = readers.binary_search(&id) {
            table.bytes +=
                size_of_val(&id) + if readers.is_empty() { key.len() + BYTES_PER_KEY } else { 0 };
            readers.insert(at, id);
        }
        // A full table forgets keys by invalidating them, which is always safe.
        while self.tracking.bytes > self.tracking.capacity {
            let readers = &self.tracking.readers;
            let next = readers.range::<[u8], _>((Excluded(key), Unbounded)).next();
            let victim = next.or(readers.first_key_value()).expect("it holds the bytes").0.clone();
            self.invalidate_readers(keys, &victim, None);
        }
    }

    /// `writer` is the client that changed the key, if one did.
    pub(super) fn invalidate(
        &mut self,
        keys: &mut Keyspace,
        key: &[u8],
        writer: Option<ClientKey>,
    ) {
        self.invalidate_readers(keys, key, writer);
        let wants = |client: &ClientKey| {
            let session = &self.sessions[*client];
            keys.meter.charge(work::KEY);
            session.tracking.as_ref().is_some_and(|tracking| tracking.prefix_of(key).is_some())
                && session.user.may_read(key, &mut keys.meter)
        };
        let clients: Vec<_> =
            self.tracking.broadcast_clients.iter().copied().filter(wants).collect();
        clients
            .into_iter()
            .for_each(|client| self.send_invalidation(keys, client, Some(key), writer));
    }

    pub(super) fn invalidate_all(&mut self, keys: &mut Keyspace) {
        (self.tracking.readers, self.tracking.bytes) = Default::default();
        for client in self.tracking.clients.clone() {
            self.send_invalidation(keys, client, None, None);
        }
    }

    fn invalidate_readers(&mut self, keys: &mut Keyspace, key: &[u8], writer: Option<ClientKey>) {
        let Some(readers) = self.tracking.readers.remove(key) else { return };
        self.tracking.bytes -= key.len() + BYTES_PER_KEY + size_of_val(&*readers);
        for id in readers {
            let is_reader = |client: &ClientKey| !self.tracking.broadcast_clients.contains(client);
            if let Some(client) = self.sessions.with_id(id).filter(is_reader) {
                self.send_invalidation(keys, client, Some(key), writer);
            }
        }
    }

    /// No key means all of them.
    fn send_invalidation(
        &mut self,
        keys: &mut Keyspace,
        client: ClientKey,
        key: Option<&[u8]>,
        writer: Option<ClientKey>,
    ) {
        let Some(tracking) = &self.sessions[client].tracking else { return };
        if tracking.ignores_own_writes && writer == Some(client) {
            return;
        }
        let redirect = tracking.redirect;
        let Some(target) = redirect.map_or(Some(client), |id| self.sessions.with_id(id)) else {
            return self.report_broken_redirect(keys, client);
        };
        let session = &self.sessions[target];
        let head: &[&str] = match session.protocol {
            Protocol::Resp3 => &["invalidate"],
            _ if redirect.is_some() && !session.subscriptions.is_empty() => {
                &["message", "__redis__:invalidate"]
            }
            // RESP2 has no way to push to a connection that is not subscribed.
            _ => return,
        };
        let write = |out: &mut Writer| {
            out.push(head.len() + 1);
            head.iter().for_each(|word| out.bulk(word));
            match key {
                Some(key) => out.bulks(&[key]),
                None => out.null(),
            }
        };
        self.push(keys, target, &mut Push::new(write));
    }

    fn report_broken_redirect(&mut self, keys: &mut Keyspace, client: ClientKey) {
        let session = &mut self.sessions[client];
        let tracking = session.tracking.as_mut().expect("it redirects");
        tracking.is_redirect_broken = true;
        if let (Protocol::Resp3, Some(id)) = (session.protocol, tracking.redirect) {
            let write = |out: &mut Writer| {
                out.push(2);
                out.bulk("tracking-redir-broken");
                out.integer(id as i64);
            };
            self.push(keys, client, &mut Push::new(write));
        }
    }
}
