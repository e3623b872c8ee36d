//! The keys that requests most often find taken, in a table of fixed size.
//!
//! A key's hash picks a group of places. A newcomer to a full group wears the weakest down by one,
//! and takes its place at zero, so keys that are refused once cannot push out one that is fought
//! over. Heat halves each minute, so that yesterday's fight makes way for today's.

use super::DbId;
use crate::index::KeyHash;
use crate::time::ServerTime;

const GROUPS: usize = 64;
const PLACES: usize = 4;
const HALF_LIFE_MILLIS: u64 = 60_000;
/// A longer key is not listed, as its start alone could not be checked against an ACL.
const LONGEST_KEY: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Contended {
    hash: KeyHash,
    pub db: DbId,
    pub key: Vec<u8>,
    /// Since it last entered the table.
    pub conflicts: u64,
    /// Zero for a free place.
    heat: u64,
}

#[derive(Debug)]
pub(crate) struct Contention {
    groups: Box<[[Contended; PLACES]; GROUPS]>,
    /// The half-life in which heat was last brought up to date.
    period: u64,
}

impl Default for Contention {
    fn default() -> Self {
        Self { groups: Box::new(std::array::from_fn(|_| Default::default())), period: 0 }
    }
}

impl Contention {
    pub(super) fn note(&mut self, db: DbId, hash: KeyHash, key: &[u8], now: ServerTime) {
        self.cool(now);
        let group = &mut self.groups[hash.group(GROUPS)];
        if let Some(known) = group.iter_mut().find(|it| (it.hash, it.db) == (hash, db)) {
            known.conflicts += 1;
            known.heat += 1;
            return;
        }
        let weakest = group.iter_mut().min_by_key(|it| it.heat).expect("groups have places");
        if weakest.heat > 0 {
            weakest.heat -= 1;
        } else if key.len() <= LONGEST_KEY {
            key.clone_into(&mut weakest.key);
            (weakest.hash, weakest.db, weakest.conflicts, weakest.heat) = (hash, db, 1, 1);
        }
    }

    pub fn hottest_first(&mut self, now: ServerTime) -> Vec<&Contended> {
        self.cool(now);
        let mut keys: Vec<_> = self.groups.iter().flatten().filter(|it| it.heat > 0).collect();
        keys.sort_by_key(|it| (std::cmp::Reverse(it.heat), &it.key));
        keys
    }

    #[inline]
    fn cool(&mut self, now: ServerTime) {
        let period = now.0 / HALF_LIFE_MILLIS;
        let halvings = period - std::mem::replace(&mut self.period, period);
        if halvings > 0 {
            self.groups.iter_mut().flatten().for_each(|it| it.heat >>= halvings.min(63));
        }
    }
}
