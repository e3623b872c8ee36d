//! Finds where something is stored from the hash of its name.
//!
//! A large index is split into fixed shards so that growing never rehashes much at once, and each
//! eight-byte link carries enough of the hash to be rehashed without reading the name. Shards
//! fill evenly, so each resizes at a load of its own, or they would all do so in the same turn.

use ahash::RandomState;
use hashbrown::HashTable;

const SHARDS: usize = 256;
/// The width of what the index stores for each name.
pub(crate) const ADDRESS_BITS: u32 = 38;
const TAG_BITS: u32 = 64 - ADDRESS_BITS;
/// SCAN visits a large shard in this many parts.
const BANDS_PER_SHARD: u64 = 64;
pub(crate) const BANDS: u64 = SHARDS as u64 * BANDS_PER_SHARD;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub fn of(hasher: &RandomState, name: &[u8]) -> Self {
        Self(hasher.hash_one(name))
    }

    /// Which of so many groups the name falls in.
    #[inline]
    pub fn group(self, groups: usize) -> usize {
        self.0 as usize % groups
    }

    #[inline]
    fn tag(self) -> u64 {
        self.0 & ((1 << TAG_BITS) - 1)
    }
}

/// A hash tag above an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Link(u64);

impl Link {
    #[inline]
    fn new(hash: KeyHash, address: u64) -> Self {
        Self(hash.tag() << ADDRESS_BITS | address)
    }

    #[inline]
    fn tag(self) -> u64 {
        self.0 >> ADDRESS_BITS
    }

    #[inline]
    fn address(self) -> u64 {
        self.0 & ((1 << ADDRESS_BITS) - 1)
    }

    #[inline]
    fn spread(&self) -> u64 {
        spread(self.tag())
    }
}

/// hashbrown picks a bucket by the low bits and filters by the top seven, so the tag goes in both.
#[inline]
fn spread(tag: u64) -> u64 {
    tag << ADDRESS_BITS | tag
}

#[derive(Debug, Clone)]
pub(crate) struct Index {
    /// A power of two of them.
    shards: Vec<HashTable<Link>>,
}

impl Index {
    pub fn sharded() -> Self {
        Self { shards: vec![HashTable::new(); SHARDS] }
    }

    pub fn unsharded() -> Self {
        Self { shards: vec![HashTable::new()] }
    }

    pub fn is_sharded(&self) -> bool {
        self.shards.len() > 1
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, holds_name: impl Fn(u64) -> bool) -> Option<u64> {
        let is_match = |link: &Link| link.tag() == hash.tag() && holds_name(link.address());
        Some(self.shards[self.shard(hash)].find(spread(hash.tag()), is_match)?.address())
    }

    /// The address of a name that very likely has this hash, found without reading it.
    #[inline]
    pub fn guess(&self, hash: KeyHash) -> Option<u64> {
        self.find(hash, |_| true)
    }

    /// Brings the links beside which a new one would go into the processor's cache.
    #[inline]
    pub fn warm_vacancy(&self, hash: KeyHash) {
        let shard = &self.shards[self.shard(hash)];
        let first = spread(hash.tag()) as usize & (shard.num_buckets() - 1);
        std::hint::black_box((first..first + 6).find_map(|at| shard.get_bucket(at)).copied());
    }

    /// Adds a name that is absent, and returns how many links had to be rehashed to make room.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, address: u64) -> usize {
        let (number, shard) = (self.shard(hash), self.shard_mut(hash));
        let (room, mut rehashed) = (shard.capacity() - shard.len(), 0);
        if room <= shard.len() * number / (8 * SHARDS) {
            shard.reserve(room + 1, Link::spread);
            rehashed = shard.len();
        }
        shard.insert_unique(spread(hash.tag()), Link::new(hash, address), Link::spread);
        rehashed
    }

    #[inline]
    pub fn remove(&mut self, hash: KeyHash, address: u64) {
        let (number, shard, link) =
            (self.shard(hash), self.shard_mut(hash), Link::new(hash, address));
        shard.find_entry(spread(hash.tag()), |other| *other == link).expect("indexed").remove();
        if shard.capacity() > 16.max(8 * shard.len() * (SHARDS + number) / SHARDS) {
            shard.shrink_to(shard.len() * 2, Link::spread);
        }
    }

    #[inline]
    pub fn relocate(&mut self, hash: KeyHash, from: u64, to: u64) {
        let (shard, old) = (self.shard_mut(hash), Link::new(hash, from));
        *shard.find_mut(spread(hash.tag()), |link| *link == old).expect("indexed") =
            Link::new(hash, to);
    }

    /// Collects about `wanted` addresses from band `cursor` on, and returns the next band.
    /// A name's band depends on its hash alone, so a full pass meets every name that stays.
    pub fn scan(&self, mut cursor: u64, wanted: usize, found: &mut Vec<u64>) -> u64 {
        while found.len() < wanted {
            let Some(shard) = self.shards.get((cursor / BANDS_PER_SHARD) as usize) else {
                return BANDS;
            };
            let first = cursor % BANDS_PER_SHARD;
            let missing = (wanted - found.len()) as u64;
            let bands = (missing * BANDS_PER_SHARD).div_ceil(shard.len().max(1) as u64);
            let bands = bands.min(BANDS_PER_SHARD - first);
            let in_bands =
                |link: &&Link| (link.tag() % BANDS_PER_SHARD).wrapping_sub(first) < bands;
            found.extend(shard.iter().filter(in_bands).map(|link| link.address()));
            cursor += bands;
        }
        cursor
    }

    /// Frees one shard of an index that is being discarded.
    pub fn free_shard(&mut self) -> bool {
        self.shards.pop().is_some()
    }

    #[inline]
    fn shard(&self, hash: KeyHash) -> usize {
        (hash.0 >> 48) as usize & (self.shards.len() - 1)
    }

    #[inline]
    fn shard_mut(&mut self, hash: KeyHash) -> &mut HashTable<Link> {
        let shard = self.shard(hash);
        &mut self.shards[shard]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_do_not_grow_together() {
        let (mut index, mut rng) = (Index::sharded(), fastrand::Rng::with_seed(1));
        let mut add = |count| (0..count).map(|_| index.insert(KeyHash(rng.u64(..)), 0)).sum();
        let most: Option<usize> = (0..1000).map(|_| add(2000)).max();
        // The largest shards have about 7,000 links. In step, about ten would grow in each batch.
        assert!(most < Some(8 * 7000), "{most:?}");
    }
}
