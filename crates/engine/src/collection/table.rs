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
    pairs: Vec<Pair>,
    bytes: usize,
}

impl Table {
    /// What a pair costs beyond its own bytes.
    pub(super) const PAIR_OVERHEAD: usize = 64;

    pub(super) fn new(hasher: &RandomState) -> Self {
        Self { hasher: hasher.clone(), index: Index::unsharded(), pairs: Vec::new(), bytes: 0 }
    }

    pub(super) fn pairs(&self) -> &[Pair] {
        &self.pairs
    }

    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes + self.pairs.len() * Self::PAIR_OVERHEAD
    }

    pub(super) fn get(&self, field: &[u8]) -> Option<&Pair> {
        Some(&self.pairs[self.find(field).1?])
    }

    /// Returns the new pair, and the one that it replaced.
    pub(super) fn insert(&mut self, field: &[u8], value: &[u8]) -> (&Pair, Option<Pair>) {
        let (pair, (hash, found)) = (Pair::new(field, value), self.find(field));
        self.bytes += pair.0.len();
        if let Some(at) = found {
            let old = std::mem::replace(&mut self.pairs[at], pair);
            self.bytes -= old.0.len();
            return (&self.pairs[at], Some(old));
        }
        if self.pairs.len() == SHARD_AT && !self.index.is_sharded() {
            self.index = Index::sharded();
            for (pair, at) in self.pairs.iter().zip(0..) {
                self.index.insert(KeyHash::of(&self.hasher, pair.split().0), at);
            }
        }
        self.index.insert(hash, self.pairs.len() as u64);
        (self.pairs.push_mut(pair), None)
    }

    pub(super) fn remove(&mut self, field: &[u8]) -> Option<Pair> {
        let (hash, Some(at)) = self.find(field) else { return None };
        self.index.remove(hash, at as u64);
        let old = self.pairs.swap_remove(at);
        self.bytes -= old.0.len();
        if let Some(moved) = self.pairs.get(at) {
            let hash = KeyHash::of(&self.hasher, moved.split().0);
            self.index.relocate(hash, self.pairs.len() as u64, at as u64);
        }
        if self.pairs.capacity() > 64 + 4 * self.pairs.len() {
            self.pairs.shrink_to(2 * self.pairs.len());
        }
        Some(old)
    }

    /// Frees about `count` blocks of a table that is being discarded, and tells whether it did.
    pub(super) fn dismantle(&mut self, count: usize) -> bool {
        if self.pairs.is_empty() {
            return self.index.free_shard();
        }
        let freed = self.pairs.drain(self.pairs.len().saturating_sub(count)..);
        self.bytes -= freed.map(|pair| pair.0.len()).sum::<usize>();
        if self.pairs.capacity() > self.pairs.len() + (64 << 10) {
            self.pairs.shrink_to_fit();
        }
        true
    }

    fn find(&self, field: &[u8]) -> (KeyHash, Option<usize>) {
        let hash = KeyHash::of(&self.hasher, field);
        let found = self.index.find(hash, |at| self.pairs[at as usize].split().0 == field);
        (hash, found.map(|at| at as usize))
    }
}
