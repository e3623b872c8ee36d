//! One database. Its keys change only through the methods here, for commands and replay alike.

use ahash::RandomState;

use super::store::{self, CACHED, CLASSES, Place, Store};
use super::{Fence, Text, Value};
use crate::collection::{Collection, Edit};
use crate::effect::Change;
use crate::index::{Index, KeyHash};
use crate::time::ServerTime;

#[derive(Debug)]
pub(super) struct Db {
    pub hasher: RandomState,
    pub index: Index,
    pub store: Store,
    pub len: usize,
    /// How many keys have a deadline.
    pub expiring: usize,
    pub footprint: usize,
    /// The part of the footprint that eviction could free.
    pub cached_bytes: usize,
    /// No later than any deadline in the pages that the sweep is not about to visit.
    pub earliest: ServerTime,
    /// Links rehashed by the latest change, for the work meter.
    pub rehashed: usize,
    /// The collection that the latest change removed, for the caller to free at leisure.
    pub removed: Option<Collection>,
}

impl Db {
    pub fn new(hasher: RandomState) -> Self {
        Self {
            hasher,
            index: Index::sharded(),
            store: Store::default(),
            len: 0,
            expiring: 0,
            footprint: 0,
            cached_bytes: 0,
            earliest: ServerTime::NEVER,
            rehashed: 0,
            removed: None,
        }
    }

    /// Empties the database and returns what it held.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.hasher.clone()))
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash::of(&self.hasher, key)
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Place> {
        self.index.find(hash, |address| self.store.get(address.into()).key == key).map(Place::from)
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
    ///
    /// A snapshot may have seen the key after a later delete or replacement. So replay can bring
    /// a change that does not fit the key, and it is passed over: the log goes on to set it right.
    #[inline(always)]
    pub fn apply(
        &mut self,
        hash: KeyHash,
        place: Option<Place>,
        key: &[u8],
        change: Change<'_>,
    ) -> Option<Place> {
        match (change, place) {
            (Change::Put(text), _) => Some(self.put_string(hash, place, key, text)),
            (Change::Create { kind, version, deadline, fence }, _) => {
                let empty = Collection::new(kind, version);
                Some(self.put_collection(hash, place, key, empty, deadline, fence))
            }
            (_, None) => None,
            (Change::Delete | Change::Lapse, Some(place)) => {
                self.remove(hash, place);
                None
            }
            (Change::Deadline(deadline), Some(place)) => {
                self.recounting(place, |store| store.set_deadline(place, deadline));
                Some(place)
            }
            (Change::Splice { offset, bytes, fence }, Some(place)) => {
                Some(self.splice(hash, place, offset, bytes, fence))
            }
            (Change::Edit { kind, version, mut edits }, Some(place)) => {
                let fits = |found: &&mut Collection| {
                    found.kind() == kind && [0, found.version()].contains(&version)
                };
                if let Some(collection) = self.store.collection_mut(place).filter(fits) {
                    if version > 0 {
                        collection.advance_version();
                    }
                    while let Some(edit) = Edit::decode(kind, &mut edits) {
                        self.edit(place, edit);
                    }
                }
                Some(place)
            }
        }
    }

    /// Edits the collection at `place`, and tells whether that added or removed anything.
    pub fn edit(&mut self, place: Place, edit: Edit<'_>) -> bool {
        let collection = self.store.collection_mut(place).expect("a collection");
        self.footprint -= collection.footprint();
        let resized = collection.apply(edit, &self.hasher);
        self.footprint += collection.footprint();
        resized
    }

    pub fn put_collection(
        &mut self,
        hash: KeyHash,
        old: Option<Place>,
        key: &[u8],
        collection: Collection,
        deadline: ServerTime,
        fence: Fence,
    ) -> Place {
        old.inspect(|old| self.remove(hash, *old));
        let footprint = Value::Collection(&collection).footprint(key.len(), b"");
        let place = self.store.push_collection(key, collection, deadline, fence);
        self.count(place, footprint, deadline);
        self.rehashed += self.index.insert(hash, place.into());
        place
    }

    #[inline]
    fn put_string(
        &mut self,
        hash: KeyHash,
        old: Option<Place>,
        key: &[u8],
        text: Text<'_>,
    ) -> Place {
        let class = store::class_for(key.len(), text.value.len(), text.annex);
        let place = if let Some(place) = old.filter(|old| old.class == class && !old.is_boxed()) {
            self.uncount(place);
            self.store.overwrite(place, key, text);
            place
        } else {
            old.inspect(|old| self.remove(hash, *old));
            let place = self.store.push_string(key, text);
            self.rehashed += self.index.insert(hash, place.into());
            place
        };
        self.count(
            place,
            store::string_footprint(key.len(), text.value.len(), text.annex),
            text.deadline,
        );
        place
    }

    fn splice(
        &mut self,
        hash: KeyHash,
        place: Place,
        offset: usize,
        bytes: &[u8],
        fence: Fence,
    ) -> Place {
        let entry = self.store.get(place);
        let Value::String(value) = entry.value else { return place };
        if !place.is_boxed() {
            let (key, mut value, deadline) = (entry.key.to_vec(), value.to_vec(), entry.deadline);
            splice(&mut value, offset, bytes);
            return self.put_string(
                hash,
                Some(place),
                &key,
                Text { value: &value, annex: b"", deadline, fence },
            );
        }
        self.recounting(place, |store| {
            splice(store.boxed_string(place), offset, bytes);
            store.set_fence(place, fence);
        });
        place
    }

    #[inline]
    fn remove(&mut self, hash: KeyHash, place: Place) {
        self.uncount(place);
        self.index.remove(hash, place.into());
        if let Some(from) = self.store.swap_remove(place, &mut self.removed) {
            self.index.relocate(self.hash(self.store.get(place).key), from.into(), place.into());
        }
    }

    fn recounting(&mut self, place: Place, change: impl FnOnce(&mut Store)) {
        self.uncount(place);
        change(&mut self.store);
        let entry = self.store.get(place);
        self.count(place, entry.footprint(), entry.deadline);
    }

    #[inline]
    fn count(&mut self, place: Place, footprint: usize, deadline: ServerTime) {
        self.len += 1;
        self.expiring += usize::from(deadline != ServerTime::NEVER);
        self.footprint += footprint;
        self.cached_bytes += if place.class == CACHED { footprint } else { 0 };
        self.earliest = self.earliest.min(deadline);
    }

    #[inline]
    fn uncount(&mut self, place: Place) {
        let entry = self.store.get(place);
        self.len -= 1;
        self.expiring -= usize::from(entry.deadline != ServerTime::NEVER);
        let footprint = entry.footprint();
        self.footprint -= footprint;
        self.cached_bytes -= if place.class == CACHED { footprint } else { 0 };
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
