//! A large map from fields to values: a dense array, and an index into it.
//!
//! As in the key store, a removal moves the last pair into the hole. So a pass from the top meets
//! every pair that stays, which serves both HSCAN and snapshots.

use std::rc::Rc;

use ahash::RandomState;

use crate::effect::{put_bytes, take_bytes};
use crate::index::{Index, KeyHash};

/// The size at which the index is split into shards, while that is still quick.
const SHARD_AT: usize = 16 << 10;
const CHUNK_PAIRS: usize = 1024;

/// A field and its value in one allocation, which a sorted set's order shares.
#[derive(Debug, Clone)]
pub(super) struct Pair(Rc<[u8]>);

impl Pair {
    fn new(field: &[u8], value: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(field.len() + value.len() + 5);
        put_bytes(&mut bytes, field);
        bytes.extend_from_slice(value);
        Self(bytes.into())
    }

    pub fn split(&self) -> (&[u8], &[u8]) {
        let mut value = &*self.0;
        (take_bytes(&mut value).expect("a pair starts with its field"), value)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Table {
    hasher: RandomState,
    index: Index,
    /// In chunks, all full but the last, so that growing never copies much at once.
    chunks: Vec<Vec<Pair>>,
    len: usize,
    bytes: usize,
}

impl Table {
    /// What a pair costs beyond its own bytes.
    pub(super) const PAIR_OVERHEAD: usize = 64;

    pub(super) fn new(hasher: &RandomState) -> Self {
        Self {
            hasher: hasher.clone(),
            index: Index::unsharded(),
            chunks: Vec::new(),
            len: 0,
            bytes: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn pair(&self, at: usize) -> &Pair {
        &self.chunks[at / CHUNK_PAIRS][at % CHUNK_PAIRS]
    }

    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes + self.len * Self::PAIR_OVERHEAD
    }

    pub(super) fn get(&self, field: &[u8]) -> Option<&Pair> {
        Some(self.pair(self.find(field).1?))
    }

    #[inline]
    pub(crate) fn hash(&self, field: &[u8]) -> KeyHash {
        KeyHash::of(&self.hasher, field)
    }

    #[inline]
    pub(crate) fn index(&self) -> &Index {
        &self.index
    }

    #[inline]
    pub(crate) fn warm(&self, at: usize) {
        std::hint::black_box(self.pair(at).0.first().copied());
    }

    /// Returns the new pair, and the one that it replaced.
    pub(super) fn insert(&mut self, field: &[u8], value: &[u8]) -> (&Pair, Option<Pair>) {
        let (pair, (hash, found)) = (Pair::new(field, value), self.find(field));
        self.bytes += pair.0.len();
        if let Some(at) = found {
            let old = self.replace(at, pair);
            self.bytes -= old.0.len();
            return (self.pair(at), Some(old));
        }
        if self.len == SHARD_AT && !self.index.is_sharded() {
            self.reindex(Index::sharded());
        }
        if self.len.is_multiple_of(CHUNK_PAIRS) {
            self.chunks.push(Vec::new());
        }
        self.index.insert(hash, self.len as u64);
        self.len += 1;
        (self.chunks[(self.len - 1) / CHUNK_PAIRS].push_mut(pair), None)
    }

    pub(super) fn remove(&mut self, field: &[u8]) -> Option<Pair> {
        let (hash, Some(at)) = self.find(field) else { return None };
        self.index.remove(hash, at as u64);
        let mut old = self.pop()?;
        if at < self.len {
            self.index.relocate(
                KeyHash::of(&self.hasher, old.split().0),
                self.len as u64,
                at as u64,
            );
            old = self.replace(at, old);
        }
        self.bytes -= old.0.len();
        self.shrink();
        Some(old)
    }

    /// Gives back spare room, which the memory cap does not see.
    fn shrink(&mut self) {
        if self.len < SHARD_AT / 4 && self.index.is_sharded() {
            self.reindex(Index::unsharded());
            self.chunks.shrink_to_fit();
        }
        if let [only] = &mut self.chunks[..]
            && only.capacity() > 4 * only.len()
        {
            only.shrink_to(2 * only.len());
        }
    }

    fn reindex(&mut self, empty: Index) {
        self.index = empty;
        for (pair, at) in self.chunks.iter().flatten().zip(0..) {
            self.index.insert(KeyHash::of(&self.hasher, pair.split().0), at);
        }
    }

    /// Frees about `count` blocks of a table that is being discarded, and tells whether it did.
    pub(super) fn dismantle(&mut self, count: usize) -> bool {
        if self.len == 0 {
            return self.index.free_shard();
        }
        for _ in 0..count {
            self.bytes -= self.pop().map_or(0, |pair| pair.0.len());
        }
        true
    }

    fn pop(&mut self) -> Option<Pair> {
        let last = self.chunks.last_mut()?.pop()?;
        self.chunks.pop_if(|chunk| chunk.is_empty());
        self.len -= 1;
        Some(last)
    }

    fn replace(&mut self, at: usize, pair: Pair) -> Pair {
        std::mem::replace(&mut self.chunks[at / CHUNK_PAIRS][at % CHUNK_PAIRS], pair)
    }

    fn find(&self, field: &[u8]) -> (KeyHash, Option<usize>) {
        let hash = self.hash(field);
        let found = self.index.find(hash, |at| self.pair(at as usize).split().0 == field);
        (hash, found.map(|at| at as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_has_shrunk_gives_its_room_back() {
        let mut table = Table::new(&RandomState::with_seeds(1, 2, 3, 4));
        let fields = || (0..2 * SHARD_AT).map(usize::to_le_bytes);
        fields().for_each(|field| _ = table.insert(&field, b""));
        fields().skip(1).for_each(|field| assert!(table.remove(&field).is_some()));
        assert!(!table.index.is_sharded() && table.chunks[0].capacity() <= 4);
        assert!(table.get(&0usize.to_le_bytes()).is_some());
    }
}
