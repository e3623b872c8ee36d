//! The sixteen databases, and everything that has to follow a change to them.

mod db;
mod index;
mod memory;
mod slot;
mod store;
mod walk;
mod watch;

use ahash::RandomState;

use self::db::Db;
use self::memory::Memory;
pub(crate) use self::slot::Slot;
pub use self::walk::SnapshotCursor;
use self::walk::Sweep;
use self::watch::Watches;
use crate::effect::{Effect, UnreadableEffect};
use crate::limits::{DATABASES, MAX_MEMORY_CAP, Meter, work};
use crate::time::{Now, ServerTime};
use crate::{Error, Result};

/// The number of a grant. Each is larger than all before it, and below 2^53 so that Lua and
/// JavaScript hold it exactly.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DbId(pub(crate) u8);

impl DbId {
    pub fn new(number: i64) -> Option<Self> {
        (0..DATABASES as i64).contains(&number).then_some(Self(number as u8))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..DATABASES as u8).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % DATABASES
    }
}

/// A key with all that is stored for it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub deadline: ServerTime,
    /// The counter's value when the key was created or its string last became a different one.
    pub fence: Fence,
}

impl Entry<'_> {
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        footprint(self.key.len(), self.value.len())
    }
}

impl std::fmt::Display for Entry<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { key, value, deadline: ServerTime(deadline), fence: Fence(fence) } = self;
        let (key, value) = (key.escape_ascii(), value.escape_ascii());
        write!(formatter, "{key} fence={fence} deadline={deadline} {value}")
    }
}

/// What a key and value of these lengths count for against the memory cap.
#[inline]
pub(crate) fn footprint(key_len: usize, value_len: usize) -> usize {
    store::footprint(key_len, value_len)
}

#[derive(Debug)]
struct Databases([Db; DATABASES]);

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
    /// A flushed database, freed a little at a time so that no client waits for it.
    discarded: Option<Db>,
    sweep: Sweep,
    rng: fastrand::Rng,
    /// The effects that no record has taken yet. `None` when nothing is logged.
    pub effects: Option<Vec<u8>>,
    pub last_fence: Fence,
    pub now: Now,
    pub memory: Memory,
    pub meter: Meter,
    pub watches: Watches,
    pub lapsed_keys: u64,
}

impl Keyspace {
    pub(crate) fn new(seed: [u64; 4], memory_cap: usize, logged: bool) -> Self {
        assert!(memory_cap as u64 <= MAX_MEMORY_CAP, "the memory cap is too large");
        let hasher = RandomState::with_seeds(seed[0], seed[1], seed[2], seed[3]);
        Self {
            dbs: Databases(std::array::from_fn(|_| Db::new(hasher.clone()))),
            discarded: None,
            sweep: Sweep::default(),
            rng: fastrand::Rng::with_seed(hasher.hash_one("random keys")),
            effects: logged.then(Vec::new),
            last_fence: Fence::default(),
            now: Now::default(),
            memory: Memory::new(memory_cap),
            meter: Meter::default(),
            watches: Watches::new(&hasher),
            lapsed_keys: 0,
        }
    }

    #[inline]
    pub(crate) fn begin_request(&mut self) {
        self.meter.restart();
        self.memory.begin_request();
    }

    /// Refuses growth that does not fit in memory.
    #[inline]
    pub(crate) fn admit(&self, growth: usize) -> Result {
        if self.memory.admits(growth) { Ok(()) } else { Err(Error::OUT_OF_MEMORY) }
    }

    pub(crate) fn len(&self, db: DbId) -> usize {
        self.dbs[db].len
    }

    pub(crate) fn expiring(&self, db: DbId) -> usize {
        self.dbs[db].expiring
    }

    #[inline]
    pub(crate) fn unlogged_bytes(&self) -> usize {
        self.effects.as_ref().map_or(0, Vec::len)
    }

    pub(crate) fn flush(&mut self, db: DbId) {
        if self.len(db) > 0 {
            let table = &self.dbs[db];
            let exists = |key: &[u8]| table.find(table.hash(key), key).is_some();
            let watched = self.watches.touch_existing(db, exists);
            self.meter.charge(watched as u64 * work::KEY);
            self.discard(db);
            self.record(Effect::Flush { db });
        }
    }

    /// Applies logged effects, without logging them again.
    pub(crate) fn replay(
        &mut self,
        mut effects: &[u8],
    ) -> std::result::Result<(), UnreadableEffect> {
        while !effects.is_empty() {
            match Effect::decode(&mut effects).ok_or(UnreadableEffect)? {
                Effect::Flush { db } => self.discard(db),
                Effect::Change { db, key, change } => {
                    let table = &mut self.dbs[db];
                    let (hash, before) = (table.hash(key), table.footprint);
                    table.apply(hash, table.find(hash, key), key, change);
                    table.rehashed = 0;
                    self.memory.resize(before, table.footprint);
                }
            }
        }
        Ok(())
    }

    /// When `maintain` next has something to do.
    pub(crate) fn maintenance_due(&self) -> ServerTime {
        if self.discarded.is_some() { self.now.server } else { self.sweep_due() }
    }

    /// Frees flushed and lapsed keys, doing about `budget` work on each.
    pub(crate) fn maintain(&mut self, budget: u64) {
        const WORK_PER_FREE: u64 = 500;
        let mut spent = 0;
        while spent < budget
            && let Some(db) = &mut self.discarded
        {
            match db.store.free_page().or_else(|| db.index.free_shard().then_some(1)) {
                Some(blocks) => spent += blocks as u64 * WORK_PER_FREE,
                None => self.discarded = None,
            }
        }
        self.sweep(budget);
    }

    fn discard(&mut self, db: DbId) {
        const WORTH_DEFERRING: usize = 10_000;
        let old = self.dbs[db].take();
        self.memory.resize(old.footprint, 0);
        // Only one waits at a time, which bounds the memory that the cap no longer sees.
        if old.len >= WORTH_DEFERRING && self.discarded.is_none() {
            self.discarded = Some(old);
        } else {
            self.meter.charge(old.len as u64 + 10 * work::COSTLY_COMMAND);
        }
    }

    #[inline]
    fn next_fence(&mut self) -> Fence {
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
