//! The sixteen databases, and everything that has to follow a change to them.

mod annex;
mod backup;
mod contention;
mod db;
mod entry;
mod evict;
mod garbage;
mod history;
mod memory;
mod notice;
mod queue;
mod slot;
mod snapshot;
mod stats;
mod store;
mod walk;
mod warm;
mod watch;

use ahash::RandomState;

pub(crate) use self::annex::{Annex, Digest};
use self::backup::Backup;
use self::contention::Contention;
use self::db::Db;
pub(crate) use self::entry::{Entry, Mark, Text, Value};
use self::garbage::Garbage;
use self::history::History;
pub(crate) use self::history::{AuthorId, Cause, KeyChange, Via, What};
use self::memory::Memory;
pub use self::notice::EventClasses;
use self::notice::Notices;
pub(crate) use self::notice::{KeyEvent, Notice};
pub(crate) use self::queue::Queue;
pub(crate) use self::slot::{Holder, Mode, Slot};
pub use self::snapshot::SnapshotCursor;
pub use self::stats::Histogram;
use self::stats::LockStats;
pub(crate) use self::store::string_footprint;
use self::walk::Sweep;
pub(crate) use self::warm::{Hint, WARM_BATCH};
use self::watch::Watches;
use crate::effect::{Change, Effect, UnreadableEffect};
use crate::limits::{DATABASES, MAX_MEMORY_CAP, Meter, work};
use crate::time::{Now, ServerTime};
use crate::{Error, Result};

/// The number of a grant. Each is larger than all before it, and below 2^53 so that Lua and
/// JavaScript hold it exactly.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

/// Each database that clients can select has a hidden twin, for its fill leases.
const STORED_DATABASES: usize = 2 * DATABASES;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DbId(pub(crate) u8);

impl DbId {
    pub fn new(number: i64) -> Option<Self> {
        (0..DATABASES as i64).contains(&number).then_some(Self(number as u8))
    }

    /// Those that clients can select.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::stored().take(DATABASES)
    }

    #[inline]
    pub fn stored() -> impl Iterator<Item = Self> {
        (0..STORED_DATABASES as u8).map(Self)
    }

    #[inline]
    pub fn fills(self) -> Self {
        Self(self.0 | DATABASES as u8)
    }

    /// The database that clients know it by.
    pub fn visible(self) -> Self {
        Self(self.0 % DATABASES as u8)
    }

    #[inline]
    pub fn is_fills(self) -> bool {
        self == self.fills()
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % STORED_DATABASES
    }
}

#[derive(Debug)]
struct Databases([Db; STORED_DATABASES]);

impl std::ops::Index<DbId> for Databases {
    type Output = Db;

    #[inline]
    fn index(&self, db: DbId) -> &Db {
        &self.0[db.index()]
    }
}

impl std::ops::IndexMut<DbId> for Databases {
    #[inline]
    fn index_mut(&mut self, db: DbId) -> &mut Db {
        &mut self.0[db.index()]
    }
}

#[derive(Debug)]
pub(crate) struct Keyspace {
    dbs: Databases,
    garbage: Garbage,
    sweep: Sweep,
    /// From a snapshot's first step to its last.
    is_snapshotting: bool,
    /// Other nodes take snapshots of it too, at times that this one does not know.
    pub is_replicated: bool,
    pub rng: fastrand::Rng,
    /// The effects that no record has taken yet. `None` when neither a log nor a backup wants them.
    pub effects: Option<Vec<u8>>,
    is_logged: bool,
    backup: Option<Box<Backup>>,
    pub last_fence: Fence,
    pub now: Now,
    pub memory: Memory,
    pub meter: Meter,
    pub watches: Watches,
    pub notices: Notices,
    pub history: History,
    pub stats: LockStats,
    pub lapsed_keys: u64,
    pub evicted_keys: u64,
}

impl Keyspace {
    pub(crate) fn new(seed: [u64; 4], memory_cap: usize, logged: bool) -> Self {
        assert!(memory_cap as u64 <= MAX_MEMORY_CAP, "the memory cap is too large");
        let hasher = RandomState::with_seeds(seed[0], seed[1], seed[2], seed[3]);
        Self {
            dbs: Databases(std::array::from_fn(|_| Db::new(hasher.clone()))),
            garbage: Garbage::default(),
            is_snapshotting: false,
            is_replicated: false,
            notices: Notices::default(),
            sweep: Sweep::default(),
            rng: fastrand::Rng::with_seed(hasher.hash_one("random keys")),
            effects: logged.then(Vec::new),
            is_logged: logged,
            backup: None,
            last_fence: Fence::default(),
            now: Now::default(),
            memory: Memory::new(memory_cap),
            meter: Meter::default(),
            watches: Watches::new(&hasher),
            history: History::default(),
            stats: LockStats::default(),
            lapsed_keys: 0,
            evicted_keys: 0,
        }
    }

    #[inline]
    pub(crate) fn begin_request(&mut self) {
        self.meter = Meter::fresh();
        self.memory.begin_request();
    }

    /// Refuses growth that does not fit in memory.
    #[inline]
    pub(crate) fn admit(&mut self, growth: usize) -> Result {
        if !self.memory.admits(growth) {
            return Err(Error::OUT_OF_MEMORY);
        }
        // Garbage does not count against clients, but it must make way before the cap is passed.
        while self.garbage.bytes > 0
            && growth > 0
            && !self.memory.fits_under_cap(growth + self.garbage.bytes)
            && self.garbage.step()
        {
            self.meter.charge(garbage::WORK_PER_STEP);
        }
        Ok(())
    }

    /// A key as it is stored, lapsed or not. A command that reads several finds each one first.
    pub(crate) fn peek(&self, db: DbId, key: &[u8]) -> Option<Entry<'_>> {
        let table = &self.dbs[db];
        Some(table.store.get(table.find(table.hash(key), key)?))
    }

    /// What is remembered of a key and its fill lease, oldest first.
    pub(crate) fn history_of(&mut self, db: DbId, key: &[u8]) -> Vec<KeyChange> {
        self.history.of(db, self.dbs[db].hash(key), &mut self.meter)
    }

    /// For tables keyed by what clients send.
    pub(crate) fn hasher(&self) -> &RandomState {
        &self.dbs.0[0].hasher
    }

    pub(crate) fn len(&self, db: DbId) -> usize {
        self.dbs[db].len
    }

    pub(crate) fn expiring(&self, db: DbId) -> usize {
        self.dbs[db].expiring
    }

    #[inline]
    pub(crate) fn unlogged_bytes(&self) -> usize {
        self.effects.as_ref().filter(|_| self.is_logged).map_or(0, Vec::len)
    }

    pub(crate) fn flush(&mut self, db: DbId) {
        for db in [db, db.fills()] {
            if self.len(db) == 0 {
                continue;
            }
            let table = &self.dbs[db];
            let exists = |key: &[u8]| table.find(table.hash(key), key).is_some();
            let watched = self.watches.touch_existing(db, exists);
            self.meter.charge(watched as u64 * work::KEY);
            self.meter.charge(10 * work::SETUP + self.len(db).min(10_000) as u64 * work::KEY);
            self.apply(Effect::Flush { db });
            self.record(Effect::Flush { db });
            self.history.record_flush(self.now.server, db);
        }
    }

    /// Drops every key, and the effects that have not been logged.
    pub(crate) fn clear(&mut self) {
        DbId::stored().for_each(|db| self.apply(Effect::Flush { db }));
        self.effects.iter_mut().for_each(Vec::clear);
        self.garbage = Garbage::default();
    }

    /// Begins to run commands, on whatever was replayed.
    pub(crate) fn start(&mut self, now: Now, last_fence: Fence) {
        (self.now, self.last_fence) = (now, last_fence);
        DbId::stored().for_each(|db| self.drop_empty_collections(db));
        // None of these has seen what was replayed, and a pass may have been left halfway.
        (self.sweep, self.history, self.stats.births) = Default::default();
        for db in self.dbs.0.iter_mut().filter(|db| db.expiring > 0) {
            db.earliest = ServerTime(0);
        }
        self.history.began_at = now.server;
        self.history.began_with_keys = DbId::stored().any(|db| self.len(db) > 0);
    }

    /// Commands count on there being none, and only faulty records can leave one.
    fn drop_empty_collections(&mut self, db: DbId) {
        let empty: Vec<_> = self.dbs[db].store.empty_collections().map(<[u8]>::to_vec).collect();
        empty.iter().for_each(|key| self.apply(Effect::Change { db, key, change: Change::Delete }));
    }

    /// Applies logged effects, without logging them again.
    pub(crate) fn replay(
        &mut self,
        mut effects: &[u8],
    ) -> std::result::Result<(), UnreadableEffect> {
        while !effects.is_empty() {
            let effect = Effect::decode(&mut effects).ok_or(UnreadableEffect)?;
            if let Effect::Move { db, key, .. } = effect
                && !matches!(self.peek(db, key), Some(Entry { value: Value::Collection(_), .. }))
            {
                return Err(UnreadableEffect);
            }
            self.apply(effect);
        }
        self.garbage = Garbage::default();
        Ok(())
    }

    /// When `maintain` next has something to do.
    pub(crate) fn maintenance_due(&self) -> ServerTime {
        let due = self.sweep_due().min(self.watches.next_alarm().after(1));
        if self.garbage.is_empty() && !self.backup_has_fallen_behind() {
            due
        } else {
            self.now.server
        }
    }

    /// Frees garbage and lapsed keys, doing about `budget` work on each.
    pub(crate) fn maintain(&mut self, budget: u64) {
        _ = (0..budget / garbage::WORK_PER_STEP).all(|_| self.garbage.step());
        self.sweep(budget);
        if self.backup_has_fallen_behind() {
            self.end_backup();
        }
    }

    #[inline]
    fn apply(&mut self, effect: Effect<'_>) {
        let locate = |table: &Db, key| {
            let hash = table.hash(key);
            (hash, table.find(hash, key))
        };
        match effect {
            Effect::Change { db, key, change } => self.change_db(db, |table| {
                let (hash, place) = locate(table, key);
                table.apply(hash, place, key, change);
            }),
            Effect::Move { db, key, to_db, to_key, fence } => {
                let taken = self.change_db(db, |table| {
                    let (hash, place) = locate(table, key);
                    let deadline = table.store.deadline(place?);
                    table.apply(hash, place, key, Change::Delete);
                    Some((table.removed.take()?, deadline))
                });
                let (collection, deadline) =
                    taken.expect("a move is logged only between snapshots");
                self.change_db(to_db, |table| {
                    let (hash, place) = locate(table, to_key);
                    table.put_collection(hash, place, to_key, collection, deadline, fence);
                });
            }
            Effect::Flush { db } => {
                let old = self.dbs[db].take();
                self.memory.resize(old.footprint, 0);
                self.garbage.add_db(old);
            }
        }
    }

    /// Makes one change to a database, and accounts for its memory, work and garbage.
    #[inline(always)]
    fn change_db<T>(&mut self, db: DbId, change: impl FnOnce(&mut Db) -> T) -> T {
        const WORK_PER_REHASH: usize = 8;
        let table = &mut self.dbs[db];
        let before = table.footprint;
        let result = change(table);
        self.memory.resize(before, table.footprint);
        self.meter.charge_bytes(std::mem::take(&mut table.rehashed) * WORK_PER_REHASH);
        if let Some(collection) = table.removed.take() {
            self.garbage.add_collection(collection);
        }
        result
    }

    #[inline]
    pub(crate) fn next_fence(&mut self) -> Fence {
        self.last_fence.0 += 1;
        assert!(self.last_fence.0 < 1 << 53, "the fence counter is exhausted");
        self.last_fence
    }

    #[inline(always)]
    fn record(&mut self, effect: Effect<'_>) {
        if let Some(effects) = &mut self.effects {
            effect.encode(effects);
        }
    }
}
