//! Reading and changing a hash, list, set or sorted set. None is ever left empty.

use super::Slot;
use crate::collection::{Collection, Edit, Kind, List, Map};
use crate::effect::{Change, Effect};
use crate::keyspace::store::boxed_footprint;
use crate::keyspace::{EventClasses, KeyEvent, Value};
use crate::limits::work;
use crate::time::ServerTime;
use crate::{Error, Result};

/// Applies one command's edits to a collection, which the first of them creates if need be.
pub(crate) struct Editor<'s, 'a> {
    slot: &'s mut Slot<'a>,
    kind: Kind,
    changed: bool,
    /// The edits so far, encoded, if they are logged.
    edits: Option<Vec<u8>>,
}

fn event(kind: Kind, name: &'static str) -> KeyEvent {
    let class = match kind {
        Kind::Hash => EventClasses::HASH,
        Kind::List => EventClasses::LIST,
        Kind::Set => EventClasses::SET,
        Kind::Sorted => EventClasses::SORTED,
        Kind::Holders => EventClasses::GENERIC,
    };
    KeyEvent(class, name)
}

impl<'a> Slot<'a> {
    pub(crate) fn collection(&self, kind: Kind) -> Result<Option<&Collection>> {
        match self.get().map(|entry| entry.value) {
            None => Ok(None),
            Some(Value::Collection(found)) if found.kind() == kind => Ok(Some(found)),
            Some(_) => Err(Error::WRONG_TYPE),
        }
    }

    pub(crate) fn map(&self, kind: Kind) -> Result<Option<&Map>> {
        Ok(if let Some(Collection::Map(_, map)) = self.collection(kind)? {
            Some(map)
        } else {
            None
        })
    }

    pub(crate) fn list(&self) -> Result<Option<&List>> {
        Ok(if let Some(Collection::List(list)) = self.collection(Kind::List)? {
            Some(list)
        } else {
            None
        })
    }

    /// Refuses elements that take `bytes` more, with the key itself if it is new, unless they fit.
    pub(crate) fn admit_elements(&mut self, bytes: usize) -> Result {
        let is_new = !self.exists() && bytes > 0;
        let key = if is_new { boxed_footprint(self.key.len(), Collection::OVERHEAD) } else { 0 };
        self.keys.admit(key + bytes)
    }

    /// Checks that the key is missing or a map of `kind`, and that these pairs fit in memory.
    pub(crate) fn admit_pairs<'p>(
        &mut self,
        kind: Kind,
        pairs: impl Iterator<Item = (&'p [u8], &'p [u8])> + Clone,
    ) -> Result {
        let map = self.map(kind)?;
        let at_most: usize = pairs
            .clone()
            .map(|(field, value)| field.len() + value.len() + Map::MOST_OVERHEAD)
            .sum();
        // Looking each field up is worth it only near the cap.
        let has_room =
            self.keys.memory.fits_under_cap(at_most + self.key.len() + 2 * Collection::OVERHEAD);
        let growth = if has_room { at_most } else { Map::growth(map, pairs) };
        self.admit_elements(growth)
    }

    /// Runs `edits` on a key that is missing or of `kind`, and announces `name` if they did anything.
    /// Their growth must have been admitted.
    pub(crate) fn edit<T>(
        &mut self,
        kind: Kind,
        name: &'static str,
        edits: impl FnOnce(&mut Editor<'_, 'a>) -> T,
    ) -> T {
        let (logged, existed) = (self.keys.effects.is_some().then(Vec::new), self.exists());
        let mut editor = Editor { slot: self, kind, changed: false, edits: logged };
        let result = edits(&mut editor);
        let Editor { changed, edits, .. } = editor;
        let Some(place) = self.place.filter(|_| changed) else { return result };
        let (db, key) = (self.db, self.key);
        let collection = self.keys.dbs[db].store.collection_mut(place).expect("it was edited");
        let (version, is_empty) = (collection.version(), collection.len() == 0);
        collection.advance_version();
        self.announce(event(kind, name));
        if is_empty {
            self.delete();
        } else {
            let edits = edits.as_deref().unwrap_or_default();
            self.keys.record(Effect::Change {
                db,
                key,
                change: Change::Edit { kind, version, edits },
            });
            self.keys.touch(db, key, false);
            if existed {
                self.witness_edit();
            }
        }
        result
    }

    /// Replaces whatever is there, and its deadline, as the STORE commands do.
    pub(crate) fn store(&mut self, collection: Collection, name: &'static str) -> Result {
        if collection.len() == 0 {
            self.delete();
            return Ok(());
        }
        let footprint = Value::Collection(&collection).footprint(self.key.len(), b"");
        self.keys.admit(footprint.saturating_sub(self.footprint()))?;
        let (old_type, kind) = (self.type_name(), collection.kind());
        self.install(collection, ServerTime::NEVER);
        self.announce_replacement(old_type);
        self.announce(event(kind, name));
        Ok(())
    }

    /// Puts a whole collection here under a new fence.
    pub(super) fn install(&mut self, collection: Collection, deadline: ServerTime) {
        let Self { db, key, hash, place, .. } = *self;
        let (old, fence) = (self.standing(), self.keys.next_fence());
        self.keys.meter.charge_bytes(collection.footprint());
        let put = |table: &mut crate::keyspace::db::Db| {
            table.put_collection(hash, place, key, collection, deadline, fence)
        };
        let place = self.keys.change_db(db, put);
        self.place = Some(place);
        self.witness_arrival(old);
        self.keys.touch(db, key, false);
        self.keys.void_fill(db, key);
        if let Some(effects) = &mut self.keys.effects {
            Effect::encode_entry(db, self.keys.dbs[db].store.get(place), effects);
        }
    }
}

impl Editor<'_, '_> {
    /// The map as the edits so far have left it.
    pub(crate) fn map(&self) -> Option<&Map> {
        self.slot.map(self.kind).expect("the kind was checked")
    }

    pub(crate) fn mark_changed(&mut self) {
        self.changed = true;
    }

    /// Tells whether the edit added or removed anything.
    pub(crate) fn apply(&mut self, edit: Edit<'_>) -> bool {
        let (slot, kind) = (&mut *self.slot, self.kind);
        let only_removes =
            matches!(edit, Edit::Remove { .. } | Edit::Pop { .. } | Edit::RemoveMatching { .. });
        if !slot.exists() && !only_removes {
            let (fence, version) = (slot.keys.next_fence(), u64::from(kind == Kind::List));
            slot.commit(Change::Create { kind, version, deadline: ServerTime::NEVER, fence });
            slot.announce(KeyEvent::NEW);
        }
        let Some(place) = slot.place else { return false };
        let resized = slot.keys.change_db(slot.db, |table| table.edit(place, edit));
        slot.keys.meter.charge(work::ELEMENT);
        if resized || !(only_removes || kind == Kind::Set) {
            self.changed = true;
            self.edits.iter_mut().for_each(|edits| edit.encode(edits));
        }
        resized
    }
}
