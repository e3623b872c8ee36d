//! Making room at the memory cap. Only entries written by CACHE.FILL ever go.

use super::store::{CACHED, Place};
use super::{Annex, DbId, Keyspace};
use crate::limits::work;

/// The worst of this many is among the worst twentieth of all, more often than not.
const SAMPLE: usize = 16;

impl Keyspace {
    /// Evicts enough for the write that was just refused, and tells whether it may now fit.
    /// A write that could not fit anyway costs the cache nothing.
    pub(crate) fn make_room(&mut self) -> bool {
        let (shortfall, used) = (self.memory.take_shortfall(), self.memory.used());
        if shortfall == 0
            || DbId::all().map(|db| self.dbs[db].cached_bytes).sum::<usize>() < shortfall
        {
            return false;
        }
        let mut scratch = Vec::new();
        while used - self.memory.used() < shortfall
            && let Some((db, place)) = self.least_useful()
        {
            self.meter.charge(SAMPLE as u64 * work::KEY);
            self.evict_at(db, place, &mut scratch);
        }
        true
    }

    /// Of a sample, one that has lapsed, or else is stale, or else has gone longest unread.
    fn least_useful(&mut self) -> Option<(DbId, Place)> {
        let counts = || DbId::all().map(|db| (db, self.dbs[db].store.len(CACHED) as usize));
        let total: usize = counts().map(|(_, count)| count).sum();
        let nth = |mut n: usize| {
            let (db, _) = counts()
                .find(|(_, count)| n.checked_sub(*count).inspect(|rest| n = *rest).is_none())?;
            Some((db, Place { class: CACHED, index: n as u32 }))
        };
        let picks = (0..total.min(SAMPLE))
            .map(|n| if total <= SAMPLE { n } else { self.rng.usize(..total) });
        picks.filter_map(nth).min_by_key(|&(db, place)| {
            let (store, now) = (&self.dbs[db].store, self.now);
            let entry = store.get(place);
            let is_fresh = matches!(entry.annex(), Annex::Cached { fresh_until } if !now.has_passed(fresh_until));
            (!now.has_passed(entry.deadline), is_fresh, store.used_at(place))
        })
    }
}
