//! Finds an entry's place from its key's hash.
//!
//! The table is split into fixed shards so that growing never rehashes much at once, and each
//! eight-byte link carries enough of the hash to be rehashed without reading its key.

use hashbrown::HashTable;

use super::store::{CLASS_BITS, Place};

const SHARD_BITS: u32 = 8;
const SHARDS: usize = 1 << SHARD_BITS;
const TAG_BITS: u32 = 32 - CLASS_BITS;
/// SCAN visits a large shard in this many parts.
const BANDS_PER_SHARD: u64 = 64;
pub(super) const BANDS: u64 = SHARDS as u64 * BANDS_PER_SHARD;

#[derive(Debug, Clone, Copy)]
pub(super) struct KeyHash(pub u64);

impl KeyHash {
    #[inline]
    fn shard(self) -> usize {
        (self.0 >> (64 - SHARD_BITS)) as usize
    }

    #[inline]
    fn tag(self) -> u64 {
        self.0 & ((1 << TAG_BITS) - 1)
    }
}

/// A hash tag, a class and an index, from the high bits down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Link(u64);

impl Link {
    #[inline]
    fn new(hash: KeyHash, place: Place) -> Self {
        Self(hash.tag() << (64 - TAG_BITS) | u64::from(place.class) << 32 | u64::from(place.index))
    }

    #[inline]
    fn tag(self) -> u64 {
        self.0 >> (64 - TAG_BITS)
    }

    #[inline]
    fn place(self) -> Place {
        Place { class: (self.0 >> 32) as u8 % (1 << CLASS_BITS), index: self.0 as u32 }
    }
}

/// hashbrown picks a bucket by the low bits and filters by the top seven, so the tag goes in both.
#[inline]
fn spread(tag: u64) -> u64 {
    tag << (64 - TAG_BITS) | tag
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Empty until the first insertion, as most databases are never used.
    shards: Vec<HashTable<Link>>,
}

impl Index {
    #[inline]
    pub fn find(&self, hash: KeyHash, holds_key: impl Fn(Place) -> bool) -> Option<Place> {
        let is_match = |link: &Link| link.tag() == hash.tag() && holds_key(link.place());
        Some(self.shards.get(hash.shard())?.find(spread(hash.tag()), is_match)?.place())
    }

    /// Adds a key that is absent, and returns how many links had to be rehashed to make room.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, place: Place) -> usize {
        if self.shards.is_empty() {
            self.shards.resize_with(SHARDS, HashTable::new);
        }
        let shard = &mut self.shards[hash.shard()];
        let rehashed = if shard.len() == shard.capacity() { shard.len() } else { 0 };
        shard.insert_unique(spread(hash.tag()), Link::new(hash, place), |link| spread(link.tag()));
        rehashed
    }

    #[inline]
    pub fn remove(&mut self, hash: KeyHash, place: Place) {
        let (shard, link) = (&mut self.shards[hash.shard()], Link::new(hash, place));
        shard.find_entry(spread(hash.tag()), |other| *other == link).expect("indexed").remove();
        if shard.capacity() > 64.max(shard.len() * 8) {
            shard.shrink_to(shard.len() * 2, |link| spread(link.tag()));
        }
    }

    #[inline]
    pub fn relocate(&mut self, hash: KeyHash, from: Place, to: Place) {
        let (shard, old) = (&mut self.shards[hash.shard()], Link::new(hash, from));
        *shard.find_mut(spread(hash.tag()), |link| *link == old).expect("indexed") =
            Link::new(hash, to);
    }

    /// Collects about `wanted` places from band `cursor` on, and returns the next band.
    /// A key's band depends on its hash alone, so a full pass meets every key that stays.
    pub fn scan(&self, mut cursor: u64, wanted: usize, found: &mut Vec<Place>) -> u64 {
        while found.len() < wanted {
            let Some(shard) = self.shards.get((cursor / BANDS_PER_SHARD) as usize) else {
                return BANDS;
            };
            let first = cursor % BANDS_PER_SHARD;
            let per_band = shard.len() as u64 / BANDS_PER_SHARD + 1;
            let needed = ((wanted - found.len()) as u64).div_ceil(per_band);
            let bands = if per_band == 1 { BANDS_PER_SHARD } else { needed };
            let bands = bands.min(BANDS_PER_SHARD - first);
            let in_bands =
                |link: &&Link| (link.tag() % BANDS_PER_SHARD).wrapping_sub(first) < bands;
            found.extend(shard.iter().filter(in_bands).map(|link| link.place()));
            cursor += bands;
        }
        cursor
    }

    /// Frees one shard of an index that is being discarded.
    pub fn free_shard(&mut self) -> bool {
        self.shards.pop().is_some()
    }
}
