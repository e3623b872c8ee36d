//! Reads ahead of a pipeline. One lookup is a chain of cache misses, but the processor can wait
//! for many at once if the same step of each is taken together. Nothing here changes any result.

use std::hint::black_box;

use smallvec::SmallVec;

use super::store::Place;
use super::{DbId, Keyspace, Value};
use crate::index::{Index, KeyHash};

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
        let keys = hints.map(|hint| (&db.index, db.hash(hint.key), hint.field)).collect();
        let found = guess_all(keys);
        found.iter().for_each(|(address, _)| db.store.warm(Place::from(*address)));

        let mut fields = Batch::new();
        for (address, field) in found {
            match db.store.boxed_value(address.into()) {
                Some(Value::String(value)) => _ = black_box(value.first().copied()),
                Some(Value::Collection(collection)) => {
                    let table = collection.warm();
                    fields.extend(table.map(|table| (table.index(), table.hash(field), table)));
                }
                None => {}
            }
        }
        guess_all(fields).into_iter().for_each(|(at, table)| table.warm(at as usize));
    }
}

/// The likely address of each name that is present, with what came along with the name.
#[inline]
fn guess_all<T: Copy>(names: Batch<(&Index, KeyHash, T)>) -> Batch<(u64, T)> {
    let guesses: Batch<_> = names.iter().map(|(index, hash, _)| index.guess(*hash)).collect();
    let mut found = Batch::new();
    for (&(index, hash, along), guess) in names.iter().zip(guesses) {
        match guess {
            Some(address) => found.push((address, along)),
            None => index.warm_vacancy(hash),
        }
    }
    found
}
