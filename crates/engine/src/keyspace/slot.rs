//! The mutation API. Commands change keys through a `Slot` and in no other way, so logging,
//! fences, memory accounting and WATCH are each handled once, here.

use super::db::splice;
use super::index::KeyHash;
use super::store::{self, Place};
use super::{DbId, Entry, Keyspace};
use crate::Result;
use crate::effect::{Change, Effect};
use crate::time::ServerTime;

/// A key that has been looked up, whether or not it exists. A lapsed key is already gone.
pub(crate) struct Slot<'a> {
    keys: &'a mut Keyspace,
    db: DbId,
    key: &'a [u8],
    hash: KeyHash,
    place: Option<Place>,
}

impl Keyspace {
    #[inline(always)]
    pub(crate) fn find<'a>(&'a mut self, db: DbId, key: &'a [u8]) -> Slot<'a> {
        let hash = self.dbs[db].hash(key);
        let place = self.dbs[db].find(hash, key);
        let mut slot = Slot { keys: self, db, key, hash, place };
        if let Some(entry) = slot.get() {
            if slot.keys.now.has_passed(entry.deadline) {
                slot.lapse();
            } else {
                slot.keys.memory.saw_existing_key();
            }
        }
        slot
    }

    /// Removes a lapsed key that a walk has come upon. `scratch` saves an allocation per key.
    pub(super) fn lapse_at(&mut self, db: DbId, place: Place, scratch: &mut Vec<u8>) {
        scratch.clear();
        scratch.extend_from_slice(self.dbs[db].store.get(place).key);
        let hash = self.dbs[db].hash(scratch);
        Slot { keys: self, db, key: scratch, hash, place: Some(place) }.lapse();
    }
}

impl Slot<'_> {
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<Entry<'_>> {
        Some(self.keys.dbs[self.db].store.get(self.place?))
    }

    #[inline(always)]
    pub(crate) fn value(&self) -> Option<&[u8]> {
        Some(self.get()?.value)
    }

    #[inline]
    pub(crate) fn exists(&self) -> bool {
        self.place.is_some()
    }

    /// `NEVER` for a key that is missing or does not expire.
    #[inline]
    pub(crate) fn deadline(&self) -> ServerTime {
        self.get().map_or(ServerTime::NEVER, |entry| entry.deadline)
    }

    /// How much more memory the key would take with a value of `value_len` bytes.
    #[inline(always)]
    pub(crate) fn growth(&self, value_len: usize) -> usize {
        let old = self.get().map_or(0, |entry| entry.footprint());
        store::footprint(self.key.len(), value_len).saturating_sub(old)
    }

    /// Sets the value and the deadline. A deadline that has been reached removes the key.
    #[inline(always)]
    pub(crate) fn put(&mut self, value: &[u8], deadline: ServerTime) -> Result {
        if deadline > self.keys.now.server {
            self.keys.admit(self.growth(value.len()))?;
        }
        self.put_admitted(value, deadline);
        Ok(())
    }

    /// `put`, for a command that has had the growth of all its keys admitted together.
    #[inline(always)]
    pub(crate) fn put_admitted(&mut self, value: &[u8], deadline: ServerTime) {
        if deadline <= self.keys.now.server || self.value() == Some(value) {
            // Rewriting the same value is how some libraries renew, so it keeps the fence.
            self.set_deadline(deadline);
        } else {
            let fence = self.keys.next_fence();
            self.commit(Change::Put { value, deadline, fence });
        }
    }

    /// Moves a key as it is, even in the last millisecond of its life, under a new fence.
    pub(crate) fn put_moved(&mut self, value: &[u8], deadline: ServerTime) {
        let fence = self.keys.next_fence();
        self.keys.meter.charge_bytes(value.len());
        self.commit(Change::Put { value, deadline, fence });
    }

    /// Sets the value and leaves the deadline alone.
    #[inline]
    pub(crate) fn replace_value(&mut self, value: &[u8]) -> Result {
        self.keys.admit(self.growth(value.len()))?;
        self.replace_value_admitted(value);
        Ok(())
    }

    #[inline]
    pub(crate) fn replace_value_admitted(&mut self, value: &[u8]) {
        if self.value() == Some(value) {
            self.keys.watches.touch(self.db, self.key);
        } else {
            self.put_moved(value, self.deadline());
        }
    }

    /// Overwrites part of the value, creating the key or padding it with zeros as needed.
    pub(crate) fn splice(&mut self, offset: usize, bytes: &[u8]) -> Result {
        let old = self.value().unwrap_or_default();
        let padding = offset.saturating_sub(old.len());
        let unchanged = old.get(offset..offset + bytes.len()) == Some(bytes);
        self.keys.admit(self.growth(old.len().max(offset + bytes.len())))?;
        if padding > 0 {
            self.keys.meter.check()?;
            self.keys.meter.charge_bytes(padding);
        }
        if !self.place.is_some_and(Place::is_boxed) {
            // The entry may change size and move, and a snapshot under way may then miss it. So
            // the log gets all of it.
            let mut value = self.value().unwrap_or_default().to_vec();
            splice(&mut value, offset, bytes);
            self.replace_value_admitted(&value);
        } else if unchanged {
            self.keys.watches.touch(self.db, self.key);
        } else {
            let fence = self.keys.next_fence();
            self.commit(Change::Splice { offset, bytes, fence });
        }
        Ok(())
    }

    /// Changes the deadline of a key that exists. One that has been reached removes the key.
    #[inline]
    pub(crate) fn set_deadline(&mut self, deadline: ServerTime) {
        if deadline <= self.keys.now.server {
            self.delete();
        } else if self.exists() {
            self.commit(Change::Deadline(deadline));
        }
    }

    /// Removes the key, and tells whether it existed.
    #[inline(always)]
    pub(crate) fn delete(&mut self) -> bool {
        let existed = self.exists();
        if existed {
            self.commit(Change::Delete);
        }
        existed
    }

    /// The work meter, for a command that does costly work on the value.
    pub(crate) fn meter(&mut self) -> &mut crate::Meter {
        &mut self.keys.meter
    }

    fn lapse(&mut self) {
        self.keys.lapsed_keys += 1;
        self.commit(Change::Lapse);
    }

    #[inline(always)]
    fn commit(&mut self, change: Change<'_>) {
        const WORK_PER_REHASH: usize = 8;
        let Self { keys, db, key, hash, place } = self;
        let table = &mut keys.dbs[*db];
        let before = table.footprint;
        *place = table.apply(*hash, *place, key, change);
        keys.memory.resize(before, table.footprint);
        keys.meter.charge_bytes(std::mem::take(&mut table.rehashed) * WORK_PER_REHASH);
        keys.watches.touch(*db, key);
        keys.record(Effect::Change { db: *db, key, change });
    }
}
