//! The keys that clients watch, or wait on.

use std::collections::{BTreeMap, VecDeque};

use ahash::RandomState;
use hashbrown::HashMap;

use super::DbId;
use crate::limits::DATABASES;
use crate::session::ClientKey;

#[derive(Debug, Default)]
struct Interest {
    version: u64,
    watchers: usize,
    /// By ticket, so in order of arrival.
    waiters: BTreeMap<u64, ClientKey>,
    is_ready: bool,
}

#[derive(Debug)]
pub(crate) struct Watches {
    dbs: [HashMap<Box<[u8]>, Interest, RandomState>; DATABASES],
    /// Keys with waiters that have changed.
    ready: VecDeque<(DbId, Box<[u8]>)>,
}

impl Watches {
    pub(super) fn new(hasher: &RandomState) -> Self {
        let dbs = std::array::from_fn(|_| HashMap::with_hasher(hasher.clone()));
        Self { dbs, ready: VecDeque::new() }
    }

    /// Adds a watcher and returns the key's version.
    pub(crate) fn add_watcher(&mut self, db: DbId, key: &[u8]) -> u64 {
        self.update(db, key, |interest| interest.watchers += 1)
    }

    /// Removes a watcher and returns the key's version.
    pub(crate) fn remove_watcher(&mut self, db: DbId, key: &[u8]) -> u64 {
        self.update(db, key, |interest| interest.watchers -= 1)
    }

    pub(crate) fn add_waiter(&mut self, db: DbId, key: &[u8], ticket: u64, client: ClientKey) {
        self.update(db, key, |interest| _ = interest.waiters.insert(ticket, client));
    }

    pub(crate) fn remove_waiter(&mut self, db: DbId, key: &[u8], ticket: u64) {
        self.update(db, key, |interest| _ = interest.waiters.remove(&ticket));
    }

    /// The first waiter whose ticket is `from` or later.
    pub(crate) fn next_waiter(&self, db: DbId, key: &[u8], from: u64) -> Option<(u64, ClientKey)> {
        let (ticket, client) = self.dbs[db.index()].get(key)?.waiters.range(from..).next()?;
        Some((*ticket, *client))
    }

    #[inline]
    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn pop_ready(&mut self) -> Option<(DbId, Box<[u8]>)> {
        let (db, key) = self.ready.pop_front()?;
        self.update(db, &key, |interest| interest.is_ready = false);
        Some((db, key))
    }

    #[inline]
    pub(super) fn touch(&mut self, db: DbId, key: &[u8]) {
        let keys = &mut self.dbs[db.index()];
        if !keys.is_empty()
            && let Some(interest) = keys.get_mut(key)
        {
            interest.version += 1;
            if !interest.waiters.is_empty() && !std::mem::replace(&mut interest.is_ready, true) {
                self.ready.push_back((db, key.into()));
            }
        }
    }

    /// Touches each watched key that `exists`, and returns how many were looked at.
    pub(super) fn touch_existing(&mut self, db: DbId, exists: impl Fn(&[u8]) -> bool) -> usize {
        let keys = &mut self.dbs[db.index()];
        keys.iter_mut().for_each(|(key, interest)| interest.version += u64::from(exists(key)));
        keys.len()
    }

    /// Changes a key's entry, which exists only while someone cares, and returns its version.
    fn update(&mut self, db: DbId, key: &[u8], change: impl FnOnce(&mut Interest)) -> u64 {
        let keys = &mut self.dbs[db.index()];
        let interest = keys.entry(key.into()).or_default();
        change(interest);
        let version = interest.version;
        if interest.watchers == 0 && interest.waiters.is_empty() {
            keys.remove(key);
            if keys.capacity() > 1024.max(keys.len() * 8) {
                keys.shrink_to_fit();
            }
        }
        version
    }
}
