//! Walks the keyspace for a snapshot while commands go on changing it.

use super::walk::Descent;
use super::{DbId, Entry, Fence, Keyspace, Value};
use crate::collection::Collection;
use crate::effect::Effect;

/// A collection with more elements than this is written in pieces.
const WHOLE_ELEMENTS: usize = 128;

/// How far a snapshot has got.
#[derive(Debug, Default)]
pub struct SnapshotCursor {
    db: usize,
    descent: Descent,
    unfinished: Option<Unfinished>,
}

#[derive(Debug)]
struct Unfinished {
    key: Box<[u8]>,
    rest: Rest,
}

#[derive(Debug)]
enum Rest {
    /// The pairs below a position, for as long as the key is the same map. The log has every
    /// change to it meanwhile.
    Map { fence: Fence, below: usize },
    /// What is left of a copy, which shares its memory with the list.
    List(Collection),
}

impl Keyspace {
    /// Appends about `bytes` of entries as effects, and tells whether that was the last of them.
    pub(crate) fn snapshot(
        &mut self,
        at: &mut SnapshotCursor,
        bytes: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        self.is_snapshotting = !self.walk(at, bytes, out);
        !self.is_snapshotting
    }

    /// Whether a walk may be under way, here or on another node.
    pub(super) fn may_be_walked(&self) -> bool {
        self.is_snapshotting || self.is_replicated || self.backup.is_some()
    }

    pub(super) fn walk(&self, at: &mut SnapshotCursor, bytes: usize, out: &mut Vec<u8>) -> bool {
        while out.len() < bytes {
            let Some(db) = DbId::stored().nth(at.db) else { return true };
            if let Some(unfinished) = &mut at.unfinished {
                if !self.continue_collection(db, unfinished, bytes - out.len(), out) {
                    at.unfinished = None;
                }
            } else if let Some(place) = at.descent.next(&self.dbs[db].store) {
                at.unfinished = begin_entry(db, self.dbs[db].store.get(place), out);
            } else {
                *at = SnapshotCursor { db: at.db + 1, ..SnapshotCursor::default() };
            }
        }
        false
    }

    /// Writes the next piece, and tells whether there is more.
    fn continue_collection(
        &self,
        db: DbId,
        at: &mut Unfinished,
        bytes: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        let piece = |collection: &Collection| {
            let per_element = collection.footprint() / collection.len().max(1);
            (bytes / per_element.max(1)).max(1)
        };
        match &mut at.rest {
            Rest::Map { fence, below } => {
                let entry = self.peek(db, &at.key).filter(|entry| entry.fence == *fence);
                let Some(Entry { value: Value::Collection(map), .. }) = entry else { return false };
                let end = map.len().min(*below);
                *below = end.saturating_sub(piece(map));
                Effect::encode_elements(db, &at.key, map, *below..end, out);
                *below > 0
            }
            Rest::List(copy) => {
                let count = piece(copy).min(copy.len());
                Effect::encode_elements(db, &at.key, copy, 0..count, out);
                if let Collection::List(list) = copy {
                    list.pop(crate::collection::End::Front, count);
                }
                copy.len() > 0
            }
        }
    }
}

fn begin_entry(db: DbId, entry: Entry<'_>, out: &mut Vec<u8>) -> Option<Unfinished> {
    let rest = match entry.value {
        Value::Collection(map @ Collection::Map(..)) if map.len() > WHOLE_ELEMENTS => {
            Rest::Map { fence: entry.fence, below: map.len() }
        }
        Value::Collection(list) if list.len() > WHOLE_ELEMENTS => Rest::List(list.clone()),
        _ => {
            Effect::encode_entry(db, entry, out);
            return None;
        }
    };
    Effect::start_of(db, entry).encode(out);
    Some(Unfinished { key: entry.key.into(), rest })
}
