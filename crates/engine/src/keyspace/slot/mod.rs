//! The mutation API. Commands change keys through a `Slot` and in no other way, so logging,
//! fences, memory, WATCH, waiters, history, notifications and invalidations are each handled once.

mod collections;
mod leases;
mod strings;
mod witness;

pub(crate) use self::leases::{Holder, Mode};
use super::store::{CACHED, Place};
use super::{DbId, Entry, Fence, KeyEvent, Keyspace, Value, What};
use crate::effect::{Change, Effect};
use crate::index::KeyHash;
use crate::limits::Meter;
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
        if slot.exists() {
            if slot.keys.now.has_passed(slot.deadline()) {
                slot.lapse();
            } else {
                slot.keys.memory.open_reserve();
                slot.mark_used();
            }
        }
        slot
    }

    /// Removes a lapsed key that a walk has come upon. `scratch` saves an allocation per key.
    pub(super) fn lapse_at(&mut self, db: DbId, place: Place, scratch: &mut Vec<u8>) {
        self.slot_at(db, place, scratch).lapse();
    }

    /// Like a lapse, this is not a write, and leaves any fill lease alone.
    pub(super) fn evict_at(&mut self, db: DbId, place: Place, scratch: &mut Vec<u8>) {
        self.evicted_keys += 1;
        let mut slot = self.slot_at(db, place, scratch);
        slot.remove(What::Evicted);
        slot.announce(KeyEvent::EVICT);
    }

    #[inline]
    fn slot_at<'a>(&'a mut self, db: DbId, place: Place, key: &'a mut Vec<u8>) -> Slot<'a> {
        key.clear();
        key.extend_from_slice(self.dbs[db].store.get(place).key);
        let hash = self.dbs[db].hash(key);
        Slot { keys: self, db, key, hash, place: Some(place) }
    }

    /// Carries a key that exists to another name, which gets a new fence and keeps the deadline.
    /// The growth must have been admitted. Without `left`, the source stays.
    pub(crate) fn carry(
        &mut self,
        (db, key): (DbId, &[u8]),
        (to_db, to_key): (DbId, &[u8]),
        left: Option<KeyEvent>,
        arrived: KeyEvent,
    ) {
        let target = self.find(to_db, to_key);
        let (old_type, old) = (target.type_name(), target.standing());
        // A snapshot under way could miss a key that moves, unless the log has all of it.
        let may_move = left.is_some() && !self.may_be_walked();
        let mut source = self.find(db, key);
        let Entry { value, annex, deadline, .. } = source.get().expect("the source exists");
        match value {
            Value::Collection(_) if may_move => {
                source.standing().inspect(|it| source.witness_removal(*it, What::Deleted));
                let fence = self.next_fence();
                let effect = Effect::Move { db, key, to_db, to_key, fence };
                self.apply(effect);
                self.record(effect);
                self.touch(db, key, false);
                self.touch(to_db, to_key, false);
                self.void_fill(to_db, to_key);
                self.find(to_db, to_key).witness_arrival(old);
            }
            Value::Collection(collection) => {
                let copy = collection.clone();
                left.inspect(|_| source.remove(What::Deleted));
                self.find(to_db, to_key).install(copy, deadline);
            }
            Value::String(value) => {
                let (copy, annex) = (value.to_vec(), annex.to_vec());
                left.inspect(|_| source.remove(What::Deleted));
                self.find(to_db, to_key).write(&copy, &annex, deadline);
            }
        }
        self.notices.event(to_db, to_key, KeyEvent::NEW);
        left.inspect(|left| self.notices.event(db, key, *left));
        let mut target = self.find(to_db, to_key);
        target.announce(arrived);
        old_type.inspect(|old_type| target.announce_overwrite(old_type));
    }

    #[inline(always)]
    fn touch(&mut self, db: DbId, key: &[u8], by_clock: bool) {
        self.watches.touch(db, key);
        if !db.is_fills() {
            self.notices.changed(key, by_clock);
        }
    }

    /// A write means that the source has changed, so what a filler has read may be out of date.
    #[inline(always)]
    fn void_fill(&mut self, db: DbId, key: &[u8]) {
        if self.len(db.fills()) > 0 && !db.is_fills() {
            self.end_fill(db, key);
        }
    }

    #[inline(never)]
    fn end_fill(&mut self, db: DbId, key: &[u8]) {
        self.find(db.fills(), key).delete();
    }
}

impl Slot<'_> {
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<Entry<'_>> {
        Some(self.keys.dbs[self.db].store.get(self.place?))
    }

    #[inline]
    pub(crate) fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline]
    pub(crate) fn type_name(&self) -> Option<&'static str> {
        Some(self.get()?.value.type_name())
    }

    /// `NEVER` for a key that is missing or does not expire.
    #[inline]
    pub(crate) fn deadline(&self) -> ServerTime {
        self.place.map_or(ServerTime::NEVER, |place| self.keys.dbs[self.db].store.deadline(place))
    }

    /// What the key counts for against the memory cap.
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        self.get().map_or(0, |entry| entry.footprint())
    }

    /// Changes the deadline of a key that exists. One that has been reached removes the key.
    #[inline]
    pub(crate) fn set_deadline(&mut self, deadline: ServerTime) {
        if deadline <= self.keys.now.server {
            self.delete();
        } else if self.place.is_some_and(Place::is_boxed) && self.sharers() > 0 {
            self.cut_holders_short(deadline);
        } else if self.exists()
            && (deadline, self.deadline()) != (ServerTime::NEVER, ServerTime::NEVER)
        {
            self.commit(Change::Deadline(deadline));
            self.announce(if deadline == ServerTime::NEVER {
                KeyEvent::PERSIST
            } else {
                KeyEvent::EXPIRE
            });
        }
    }

    /// Removes the key, and tells whether it existed.
    #[inline(always)]
    pub(crate) fn delete(&mut self) -> bool {
        let existed = self.exists();
        if existed {
            self.remove(What::Deleted);
            self.announce(KeyEvent::DELETE);
        } else {
            self.keys.void_fill(self.db, self.key);
        }
        existed
    }

    /// The work meter, for a command that does costly work on the value.
    pub(crate) fn meter(&mut self) -> &mut Meter {
        &mut self.keys.meter
    }

    pub(crate) fn next_fence(&mut self) -> Fence {
        self.keys.next_fence()
    }

    #[inline(always)]
    fn mark_used(&mut self) {
        if let Some(place) = self.place.filter(|place| place.class == CACHED) {
            self.keys.dbs[self.db].store.mark_used(place, self.keys.now.server);
        }
    }

    fn lapse(&mut self) {
        self.keys.lapsed_keys += 1;
        self.remove(What::Lapsed);
        self.announce(KeyEvent::LAPSE);
    }

    #[inline(always)]
    fn announce(&mut self, event: KeyEvent) {
        self.keys.notices.event(self.db, self.key, event);
    }

    /// Announces that the whole value is a new one. `old_type` is that of the last, if any.
    #[inline(always)]
    fn announce_replacement(&mut self, old_type: Option<&str>) {
        match old_type {
            None => self.announce(KeyEvent::NEW),
            Some(old_type) => self.announce_overwrite(old_type),
        }
    }

    fn announce_overwrite(&mut self, old_type: &str) {
        self.announce(KeyEvent::OVERWRITTEN);
        if self.type_name() != Some(old_type) {
            self.announce(KeyEvent::TYPE_CHANGED);
        }
    }

    #[inline(always)]
    fn remove(&mut self, what: What) {
        if let Some(old) = self.standing() {
            self.witness_removal(old, what);
        }
        self.apply(if what == What::Deleted { Change::Delete } else { Change::Lapse });
    }

    /// Makes any change but a removal.
    #[inline(always)]
    fn commit(&mut self, change: Change<'_>) {
        let old = self.standing();
        self.apply(change);
        self.witness(old, change);
    }

    #[inline(always)]
    fn apply(&mut self, change: Change<'_>) {
        let Self { db, key, hash, place, .. } = *self;
        self.place = self.keys.change_db(db, |table| table.apply(hash, place, key, change));
        self.keys.touch(db, key, change == Change::Lapse);
        self.keys.record(Effect::Change { db, key, change });
        if !matches!(change, Change::Lapse | Change::Deadline(_)) {
            self.keys.void_fill(db, key);
        }
    }
}
