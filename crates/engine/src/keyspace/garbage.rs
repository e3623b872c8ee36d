//! Flushed databases and large deleted collections, freed a little at a time so that no client
//! waits for them.

use super::db::Db;
use crate::collection::Collection;

/// What one `step` costs, about.
pub(super) const WORK_PER_STEP: u64 = 4_000;

#[derive(Debug, Default)]
pub(super) struct Garbage {
    dbs: Vec<Db>,
    collections: Vec<Collection>,
    /// About how much memory is still held.
    pub bytes: usize,
}

impl Garbage {
    pub fn is_empty(&self) -> bool {
        self.dbs.is_empty() && self.collections.is_empty()
    }

    pub fn add_db(&mut self, db: Db) {
        const WORTH_DEFERRING_BYTES: usize = 256 << 10;
        if db.footprint >= WORTH_DEFERRING_BYTES {
            self.bytes += db.footprint;
            self.dbs.push(db);
        }
    }

    pub fn add_collection(&mut self, collection: Collection) {
        const WORTH_DEFERRING_ELEMENTS: usize = 256;
        if collection.len() >= WORTH_DEFERRING_ELEMENTS {
            self.bytes += collection.footprint();
            self.collections.push(collection);
        }
    }

    /// Frees a little, and tells whether there was anything to free.
    pub fn step(&mut self) -> bool {
        if let Some(collection) = self.collections.last_mut() {
            let before = collection.footprint();
            let after = if collection.dismantle() { collection.footprint() } else { 0 };
            self.bytes = self.bytes.saturating_sub(before - after);
            self.collections.pop_if(|_| after == 0);
        } else if let Some(db) = self.dbs.last_mut() {
            match db.store.take_page() {
                Some((bytes, collections)) => {
                    self.bytes = self.bytes.saturating_sub(bytes);
                    collections.for_each(|collection| self.add_collection(collection));
                }
                None => drop(self.dbs.pop_if(|db| !db.index.free_shard())),
            }
        } else {
            self.bytes = 0;
            return false;
        }
        true
    }
}
