//! One database. `apply` is the only way that its keys change, for commands and replay alike.

use ahash::RandomState;

use super::Entry;
use super::index::{Index, KeyHash};
use super::store::{self, CLASSES, Place, Store};
use crate::effect::Change;
use crate::time::ServerTime;

#[derive(Debug)]
pub(super) struct Db {
    hasher: RandomState,
    pub index: Index,
    pub store: Store,
    pub len: usize,
    /// How many keys have a deadline.
    pub expiring: usize,
    pub footprint: usize,
    /// No later than any deadline in the pages that the sweep is not about to visit.
    pub earliest: ServerTime,
    /// Links rehashed since this was last taken, for the work meter.
    pub rehashed: usize,
}

impl Db {
    pub fn new(hasher: RandomState) -> Self {
        Self {
            hasher,
            index: Index::default(),
            store: Store::default(),
            len: 0,
            expiring: 0,
            footprint: 0,
            earliest: ServerTime::NEVER,
            rehashed: 0,
        }
    }

    /// Empties the database and returns what it held.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.hasher.clone()))
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash(self.hasher.hash_one(key))
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Place> {
        self.index.find(hash, |place| self.store.get(place).key == key)
    }

    /// The place of the `n`th key, in no useful order.
    pub fn nth(&self, mut n: usize) -> Option<Place> {
        (0..CLASSES as u8).find_map(|class| match n.checked_sub(self.store.len(class) as usize) {
            Some(rest) => {
                n = rest;
                None
            }
            None => Some(Place { class, index: n as u32 }),
        })
    }

    /// Changes the key found at `place`, and returns where it is now.
    #[inline(always)]
    pub fn apply(
        &mut self,
        hash: KeyHash,
        place: Option<Place>,
        key: &[u8],
        change: Change<'_>,
    ) -> Option<Place> {
        match (change, place) {
            (Change::Put { value, deadline, fence }, _) => {
                Some(self.put(hash, place, Entry { key, value, deadline, fence }))
            }
            // Only replay gets here: the snapshot saw the key after a later delete.
            (_, None) => None,
            (Change::Delete | Change::Lapse, Some(place)) => {
                self.remove(hash, place);
                None
            }
            (Change::Deadline(deadline), Some(place)) => {
                self.uncount(place);
                self.store.set_deadline(place, deadline);
                self.count(place);
                Some(place)
            }
            (Change::Splice { offset, bytes, fence }, Some(place)) if place.is_boxed() => {
                self.uncount(place);
                splice(self.store.boxed_value(place), offset, bytes);
                self.store.set_fence(place, fence);
                self.count(place);
                Some(place)
            }
            (Change::Splice { offset, bytes, fence }, Some(place)) => {
                let old = self.store.get(place);
                let (mut value, deadline) = (old.value.to_vec(), old.deadline);
                splice(&mut value, offset, bytes);
                Some(self.put(hash, Some(place), Entry { key, value: &value, deadline, fence }))
            }
        }
    }

    #[inline]
    fn put(&mut self, hash: KeyHash, old: Option<Place>, entry: Entry<'_>) -> Place {
        let place = match old {
            Some(place) if place.class == store::class_for(entry.key.len(), entry.value.len()) => {
                self.uncount(place);
                self.store.overwrite(place, entry);
                place
            }
            _ => {
                if let Some(place) = old {
                    self.remove(hash, place);
                }
                let place = self.store.push(entry);
                self.rehashed += self.index.insert(hash, place);
                place
            }
        };
        self.add(entry.footprint(), entry.deadline);
        place
    }

    #[inline]
    fn remove(&mut self, hash: KeyHash, place: Place) {
        self.uncount(place);
        self.index.remove(hash, place);
        if let Some(from) = self.store.swap_remove(place) {
            self.index.relocate(self.hash(self.store.get(place).key), from, place);
        }
    }

    fn count(&mut self, place: Place) {
        let entry = self.store.get(place);
        self.add(entry.footprint(), entry.deadline);
    }

    #[inline]
    fn add(&mut self, footprint: usize, deadline: ServerTime) {
        self.len += 1;
        self.expiring += usize::from(deadline != ServerTime::NEVER);
        self.footprint += footprint;
        self.earliest = self.earliest.min(deadline);
    }

    #[inline]
    fn uncount(&mut self, place: Place) {
        let entry = self.store.get(place);
        self.len -= 1;
        self.expiring -= usize::from(entry.deadline != ServerTime::NEVER);
        self.footprint -= entry.footprint();
    }
}

/// Overwrites `value` from `offset`, padding with zeros. Growth keeps an eighth spare, enough to
/// make repeated appends linear without hiding much memory from the cap.
pub(super) fn splice(value: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let end = offset + bytes.len();
    if end > value.capacity() {
        value.reserve_exact(end + end / 8 - value.len());
    }
    value.resize(end.max(value.len()), 0);
    value[offset..end].copy_from_slice(bytes);
}
