//! Reads ahead of a pipeline. One lookup is a chain of cache misses, but the processor can wait
//! for many at once if the same step of each is taken together. Nothing here changes any result.

use std::hint::black_box;

use smallvec::SmallVec;

use super::store::Place;
use super::{DbId, Keyspace, Value};

/// About as many misses as a core can have outstanding.
pub(crate) const WARM_BATCH: usize = 16;
/// A smaller database is in the processor's caches already.
const COLD_BYTES: usize = 2 << 20;

/// A guess at what a request will look up.
#[derive(Clone, Copy)]
pub(crate) struct Hint<'a> {
    pub key: &'a [u8],
    pub field: &'a [u8],
}

type Batch<T> = SmallVec<T, WARM_BATCH>;

impl Keyspace {
    #[inline]
    pub(crate) fn may_be_cold(&self, db: DbId) -> bool {
        self.dbs[db].footprint > COLD_BYTES
    }

    pub(crate) fn warm<'a>(&self, db: DbId, hints: impl Iterator<Item = Hint<'a>>) {
        let db = &self.dbs[db];
        let hashes: Batch<_> = hints.map(|hint| (db.hash(hint.key), hint.field)).collect();
        let places: Batch<(Place, _)> = hashes
            .iter()
            .filter_map(|(hash, field)| Some((db.index.guess(*hash)?.into(), *field)))
            .collect();
        places.iter().for_each(|(place, _)| db.store.warm(*place));

        let mut tables = Batch::new();
        for (place, field) in places.into_iter().filter(|(place, _)| place.is_boxed()) {
            match db.store.boxed_value(place) {
                Value::String(value) => _ = black_box(value.first().copied()),
                Value::Collection(collection) => {
                    tables.extend(collection.warm().map(|table| (table, table.hash(field))));
                }
            }
        }
        let pairs: Batch<_> =
            tables.iter().filter_map(|(table, hash)| Some((table, table.guess(*hash)?))).collect();
        pairs.into_iter().for_each(|(table, at)| table.warm(at));
    }
}
