//! Versions of the keys that some client is watching.

use ahash::RandomState;
use hashbrown::HashMap;

use super::DbId;
use crate::limits::DATABASES;

#[derive(Debug)]
struct Watched {
    version: u64,
    watchers: usize,
}

#[derive(Debug)]
pub(crate) struct Watches {
    dbs: [HashMap<Box<[u8]>, Watched, RandomState>; DATABASES],
}

impl Watches {
    pub(super) fn new(hasher: &RandomState) -> Self {
        Self { dbs: std::array::from_fn(|_| HashMap::with_hasher(hasher.clone())) }
    }

    /// Adds a watcher and returns the key's version.
    pub(crate) fn add(&mut self, db: DbId, key: &[u8]) -> u64 {
        let watched =
            self.dbs[db.index()].entry(key.into()).or_insert(Watched { version: 0, watchers: 0 });
        watched.watchers += 1;
        watched.version
    }

    /// Removes a watcher and returns the key's version.
    pub(crate) fn remove(&mut self, db: DbId, key: &[u8]) -> u64 {
        let keys = &mut self.dbs[db.index()];
        let watched = keys.get_mut(key).expect("only a watcher unwatches");
        watched.watchers -= 1;
        let version = watched.version;
        if watched.watchers == 0 {
            keys.remove(key);
            if keys.capacity() > 1024.max(keys.len() * 8) {
                keys.shrink_to_fit();
            }
        }
        version
    }

    #[inline]
    pub(super) fn touch(&mut self, db: DbId, key: &[u8]) {
        let keys = &mut self.dbs[db.index()];
        if !keys.is_empty()
            && let Some(watched) = keys.get_mut(key)
        {
            watched.version += 1;
        }
    }

    /// Touches each watched key that `exists`, and returns how many were looked at.
    pub(super) fn touch_existing(&mut self, db: DbId, exists: impl Fn(&[u8]) -> bool) -> usize {
        let keys = &mut self.dbs[db.index()];
        keys.iter_mut().for_each(|(key, watched)| watched.version += u64::from(exists(key)));
        keys.len()
    }
}
