//! The keys that clients watch, or wait on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ahash::RandomState;
use hashbrown::HashMap;

use super::{DbId, Queue, STORED_DATABASES};
use crate::session::ClientKey;
use crate::time::{Now, ServerTime};

#[derive(Debug, Default)]
struct Interest {
    version: u64,
    watchers: usize,
    /// Those who wait for an element. By ticket, so in order of arrival.
    waiters: BTreeMap<u64, ClientKey>,
    /// Those who wait for the lease.
    queue: Queue,
    alarm: Option<ServerTime>,
    is_ready: bool,
}

impl Interest {
    /// Tells whether the key has to be added to the ready list.
    fn become_ready(&mut self) -> bool {
        let is_awaited = !self.waiters.is_empty() || !self.queue.is_empty();
        is_awaited && !std::mem::replace(&mut self.is_ready, true)
    }
}

#[derive(Debug)]
pub(crate) struct Watches {
    dbs: [HashMap<Box<[u8]>, Interest, RandomState>; STORED_DATABASES],
    /// Keys with waiters that have changed.
    ready: VecDeque<(DbId, Box<[u8]>)>,
    /// The deadline of each lease that has a queue, so that its end does not wait for the sweep.
    alarms: BTreeSet<(ServerTime, DbId, Box<[u8]>)>,
}

impl Watches {
    pub(super) fn new(hasher: &RandomState) -> Self {
        let dbs = std::array::from_fn(|_| HashMap::with_hasher(hasher.clone()));
        Self { dbs, ready: VecDeque::new(), alarms: BTreeSet::new() }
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

    /// The queue for a lease, unless it is empty.
    #[inline]
    pub(crate) fn queue(&self, db: DbId, key: &[u8]) -> Option<&Queue> {
        let keys = Some(&self.dbs[db.index()]).filter(|keys| !keys.is_empty())?;
        Some(&keys.get(key)?.queue).filter(|queue| !queue.is_empty())
    }

    /// Every key that is watched or waited on, with the length of its queue.
    pub(crate) fn queue_lengths(&self, db: DbId) -> impl Iterator<Item = (&[u8], usize)> {
        self.dbs[db.index()].iter().map(|(key, interest)| (&**key, interest.queue.clients().len()))
    }

    pub(crate) fn join(
        &mut self,
        db: DbId,
        key: &[u8],
        ticket: u64,
        client: ClientKey,
        token: &[u8],
    ) {
        let is_first = self.queue(db, key).is_none();
        self.update(db, key, |interest| interest.queue.join(ticket, client, token));
        if is_first {
            // Serving the queue is also what sets its alarm.
            self.make_ready(db, key);
        }
    }

    pub(crate) fn leave(&mut self, db: DbId, key: &[u8], ticket: u64, token: &[u8]) {
        let was_head =
            self.queue(db, key).and_then(Queue::head).is_some_and(|(first, _)| first == ticket);
        self.update(db, key, |interest| interest.queue.leave(ticket, token));
        if was_head {
            self.make_ready(db, key);
        }
    }

    /// Makes a key ready once `time` has passed, in place of any earlier alarm.
    pub(crate) fn wake_at(&mut self, db: DbId, key: &[u8], time: ServerTime) {
        self.update(db, key, |interest| interest.alarm = Some(time));
    }

    #[inline]
    pub(crate) fn next_alarm(&self) -> ServerTime {
        self.alarms.first().map_or(ServerTime::NEVER, |(time, ..)| *time)
    }

    #[inline]
    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn pop_ready(&mut self, now: Now) -> Option<(DbId, Box<[u8]>)> {
        if let Some((_, db, key)) =
            self.alarms.first().filter(|(time, ..)| now.has_passed(*time)).cloned()
        {
            self.update(db, &key, |interest| interest.alarm = None);
            return Some((db, key));
        }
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
            if interest.become_ready() {
                self.ready.push_back((db, key.into()));
            }
        }
    }

    /// Touches each watched key that `exists`, and returns how many were looked at.
    pub(super) fn touch_existing(&mut self, db: DbId, exists: impl Fn(&[u8]) -> bool) -> usize {
        let keys = &mut self.dbs[db.index()];
        for (key, interest) in keys.iter_mut().filter(|(key, _)| exists(key)) {
            interest.version += 1;
            if interest.become_ready() {
                self.ready.push_back((db, key.clone()));
            }
        }
        keys.len()
    }

    fn make_ready(&mut self, db: DbId, key: &[u8]) {
        if self.dbs[db.index()].get_mut(key).is_some_and(Interest::become_ready) {
            self.ready.push_back((db, key.into()));
        }
    }

    /// Changes a key's entry, which exists only while someone cares, and returns its version.
    fn update(&mut self, db: DbId, key: &[u8], change: impl FnOnce(&mut Interest)) -> u64 {
        let keys = &mut self.dbs[db.index()];
        let interest = keys.entry(key.into()).or_default();
        let old_alarm = interest.alarm;
        change(interest);
        interest.alarm.take_if(|_| interest.queue.is_empty());
        if interest.alarm != old_alarm {
            old_alarm.inspect(|time| _ = self.alarms.remove(&(*time, db, key.into())));
            self.alarms.extend(interest.alarm.map(|time| (time, db, key.into())));
        }
        let version = interest.version;
        if interest.watchers == 0 && interest.waiters.is_empty() && interest.queue.is_empty() {
            keys.remove(key);
            if keys.capacity() > 1024.max(keys.len() * 8) {
                keys.shrink_to_fit();
            }
        }
        version
    }
}
