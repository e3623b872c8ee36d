//! Hashes, sets and sorted sets: all three map fields to values.
//!
//! A set's values are empty, and a sorted set's are scores. A small map is one pack of pairs, in
//! order of insertion or of score; it becomes a table for good once it outgrows that.

use std::ops::Range;

use ahash::RandomState;

use super::pack::Pack;
use super::ranked::Ranked;
use super::table::{Pair, Table};

const SMALL_PAIRS: usize = 128;
const SMALL_ITEM_BYTES: usize = 128;
/// What a member of a large sorted set costs beyond its pair.
const ORDER_OVERHEAD: usize = 48;

#[derive(Debug, Clone)]
pub(crate) struct Map {
    is_sorted: bool,
    layout: Layout,
}

#[derive(Debug, Clone)]
enum Layout {
    Small(Pack),
    Large(Box<Large>),
}

#[derive(Debug, Clone)]
struct Large {
    table: Table,
    /// Empty unless the map is sorted. The score is repeated here so that a search rarely has to
    /// follow a pointer.
    order: Ranked<(f64, Pair)>,
}

/// Reads a sorted set's value.
pub(crate) fn score(value: &[u8]) -> f64 {
    f64::from_le_bytes(*value.first_chunk().expect("a score is eight bytes"))
}

impl Map {
    pub fn new(is_sorted: bool) -> Self {
        Self { is_sorted, layout: Layout::Small(Pack::default()) }
    }

    pub fn len(&self) -> usize {
        match &self.layout {
            Layout::Small(pack) => pack.len() / 2,
            Layout::Large(large) => large.table.len(),
        }
    }

    pub fn is_small(&self) -> bool {
        matches!(self.layout, Layout::Small(_))
    }

    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match &self.layout {
            Layout::Small(pack) => pack.pairs().find(|pair| pair.0 == field).map(|pair| pair.1),
            Layout::Large(large) => Some(large.table.get(field)?.split().1),
        }
    }

    /// The pairs at some positions. In a large map a pair's position only ever goes down.
    pub fn slice(&self, range: Range<usize>) -> impl Iterator<Item = (&[u8], &[u8])> {
        let (small, large) = match &self.layout {
            Layout::Small(pack) => (Some(pack.pairs().take(range.end).skip(range.start)), None),
            Layout::Large(large) => (None, Some(range.map(|at| large.table.pair(at).split()))),
        };
        small.into_iter().flatten().chain(large.into_iter().flatten())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.slice(0..self.len())
    }

    /// The members of a sorted set at some ranks, with their scores.
    pub fn ranked(&self, ranks: Range<usize>) -> Vec<(&[u8], f64)> {
        let mut found = Vec::with_capacity(ranks.len());
        match &self.layout {
            Layout::Small(_) => {
                found.extend(self.slice(ranks).map(|(member, value)| (member, score(value))))
            }
            Layout::Large(large) => {
                large
                    .order
                    .for_each(ranks, &mut |(score, pair)| found.push((pair.split().0, *score)));
            }
        }
        found
    }

    /// How many members of a sorted set have a score that passes `is_below`.
    pub fn count_by_score(&self, is_below: impl Fn(f64) -> bool) -> usize {
        match &self.layout {
            Layout::Small(pack) => pack.pairs().take_while(|pair| is_below(score(pair.1))).count(),
            Layout::Large(large) => large.order.partition_point(&|(score, _)| is_below(*score)),
        }
    }

    /// The same by name, which means something only if all the scores are equal.
    pub fn count_by_member(&self, is_below: impl Fn(&[u8]) -> bool) -> usize {
        match &self.layout {
            Layout::Small(pack) => pack.pairs().take_while(|pair| is_below(pair.0)).count(),
            Layout::Large(large) => {
                large.order.partition_point(&|(_, pair)| is_below(pair.split().0))
            }
        }
    }

    /// The rank that a member with this score has, or would have.
    pub fn rank(&self, member: &[u8], of: f64) -> usize {
        match &self.layout {
            Layout::Small(pack) => small_rank(pack, member, of),
            Layout::Large(large) => large.rank(member, of),
        }
    }

    #[inline]
    pub(super) fn warm(&self) -> Option<&Table> {
        match &self.layout {
            Layout::Small(pack) => pack.warm(),
            // What follows a sorted set's key is usually a score, and no use as a member.
            Layout::Large(large) => return (!self.is_sorted).then_some(&large.table),
        }
        None
    }

    pub fn footprint(&self) -> usize {
        match &self.layout {
            Layout::Small(pack) => pack.size(),
            Layout::Large(large) if self.is_sorted => {
                large.table.footprint() + self.len() * ORDER_OVERHEAD
            }
            Layout::Large(large) => large.table.footprint(),
        }
    }

    /// The most that a pair costs beyond its own bytes.
    pub const MOST_OVERHEAD: usize = Table::PAIR_OVERHEAD + ORDER_OVERHEAD;

    /// About how much more memory inserting `pairs` would take.
    pub fn growth<'a>(
        map: Option<&Self>,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> usize {
        let (mut bytes, mut added) = (0, 0);
        for (field, value) in pairs {
            match map.and_then(|map| map.get(field)) {
                Some(old) => bytes += value.len().saturating_sub(old.len()),
                None => (bytes, added) = (bytes + field.len() + value.len(), added + 1),
            }
        }
        let stays_small =
            map.is_none_or(Self::is_small) && map.map_or(0, Self::len) + added <= SMALL_PAIRS;
        bytes + added * if stays_small { 2 } else { Self::MOST_OVERHEAD }
    }

    /// Tells whether the field is new.
    pub fn insert(&mut self, field: &[u8], value: &[u8], hasher: &RandomState) -> bool {
        let pack = match &mut self.layout {
            Layout::Large(large) => return large.insert(field, value, self.is_sorted),
            Layout::Small(pack) => pack,
        };
        let found = pack.pairs().position(|pair| pair.0 == field);
        let is_full = found.is_none() && pack.len() == 2 * SMALL_PAIRS;
        if is_full || field.len().max(value.len()) > SMALL_ITEM_BYTES {
            let mut large = Box::new(Large { table: Table::new(hasher), order: Ranked::EMPTY });
            for (field, value) in pack.pairs().chain([(field, value)]) {
                large.insert(field, value, self.is_sorted);
            }
            self.layout = Layout::Large(large);
        } else if self.is_sorted {
            found.inspect(|at| pack.splice(2 * at, 2, &[]));
            pack.splice(2 * small_rank(pack, field, score(value)), 0, &[field, value]);
        } else if let Some(at) = found {
            pack.splice(2 * at + 1, 1, &[value]);
        } else {
            pack.splice(pack.len(), 0, &[field, value]);
        }
        found.is_none()
    }

    /// Tells whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match &mut self.layout {
            Layout::Small(pack) => {
                let found = pack.pairs().position(|pair| pair.0 == field);
                found.inspect(|at| pack.splice(2 * at, 2, &[])).is_some()
            }
            Layout::Large(large) => {
                let old = large.table.remove(field);
                old.iter().filter(|_| self.is_sorted).for_each(|old| large.unorder(old));
                old.is_some()
            }
        }
    }

    /// Frees about `count` blocks of a map that is being discarded, and tells whether it did.
    pub fn dismantle(&mut self, count: usize) -> bool {
        let Layout::Large(large) = &mut self.layout else { return false };
        large.order.dismantle() || large.table.dismantle(count)
    }
}

fn small_rank(pack: &Pack, member: &[u8], of: f64) -> usize {
    pack.pairs().take_while(|(other, value)| (score(value), *other) < (of, member)).count()
}

impl Large {
    fn rank(&self, member: &[u8], of: f64) -> usize {
        let is_before =
            |(score, pair): &(f64, Pair)| *score < of || (*score == of && pair.split().0 < member);
        self.order.partition_point(&is_before)
    }

    fn insert(&mut self, field: &[u8], value: &[u8], is_sorted: bool) -> bool {
        let (new, old) = self.table.insert(field, value);
        if is_sorted {
            let entry = (score(value), new.clone());
            old.iter().for_each(|old| self.unorder(old));
            self.order.insert(self.rank(field, entry.0), entry);
        }
        old.is_none()
    }

    fn unorder(&mut self, pair: &Pair) {
        let (member, value) = pair.split();
        self.order.remove(self.rank(member, score(value)));
    }
}
