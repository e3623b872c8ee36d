//! Passes over many keys: the expiry sweep, KEYS, SCAN and RANDOMKEY.
//!
//! Whatever hides a lapsed key from a client also removes it, so that the log agrees with what
//! the client was told.

use super::store::{CLASSES, Place, Store};
use super::{DbId, Entry, Keyspace};
use crate::index::BANDS;
use crate::limits::work;
use crate::time::ServerTime;

/// The least time between the starts of two sweeps.
const SWEEP_INTERVAL_MILLIS: u64 = 50;
const WORK_PER_LAPSE: u64 = 200;

/// A pass down each array of one store. It survives changes between its steps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Descent {
    class: u8,
    /// The slots below this one are still to be visited.
    above: u32,
}

impl Default for Descent {
    fn default() -> Self {
        Self::START
    }
}

impl Descent {
    const START: Self = Self { class: 0, above: u32::MAX };

    pub(super) fn next(&mut self, store: &Store) -> Option<Place> {
        while usize::from(self.class) < CLASSES {
            if let Some(index) = self.above.min(store.len(self.class)).checked_sub(1) {
                self.above = index;
                return Some(Place { class: self.class, index });
            }
            *self = Self { class: self.class + 1, ..Self::START };
        }
        None
    }
}

#[derive(Debug, Default)]
pub(super) struct Sweep {
    running: Option<(DbId, Descent)>,
    /// Databases take turns, so that a busy one cannot starve the rest.
    next_db: usize,
    not_before: ServerTime,
}

impl Keyspace {
    /// When the sweep next has something to do.
    pub(super) fn sweep_due(&self) -> ServerTime {
        if self.sweep.running.is_some() {
            return self.now.server;
        }
        let earliest = DbId::stored().map(|db| self.dbs[db].earliest).min();
        earliest.unwrap_or(ServerTime::NEVER).after(1).max(self.sweep.not_before)
    }

    /// Removes lapsed keys until about `budget` work is done or none are left.
    pub(super) fn sweep(&mut self, mut budget: u64) {
        let mut scratch = Vec::new();
        while budget > 0
            && let Some((db, mut descent)) = self.sweep.running.take().or_else(|| self.next_sweep())
        {
            let Some(top) = descent.next(&self.dbs[db].store) else { continue };
            let (bottom, spent) = self.sweep_page(db, top, &mut scratch);
            self.sweep.running = Some((db, Descent { above: bottom, ..descent }));
            budget = budget.saturating_sub(spent);
        }
    }

    fn next_sweep(&mut self) -> Option<(DbId, Descent)> {
        if self.sweep.next_db == 0 && self.now.server < self.sweep.not_before {
            return None;
        }
        let is_due = |db: &DbId| self.now.has_passed(self.dbs[*db].earliest);
        let Some(db) = DbId::stored().skip(self.sweep.next_db).find(is_due) else {
            if std::mem::take(&mut self.sweep.next_db) > 0 {
                self.sweep.not_before = self.now.server.after(SWEEP_INTERVAL_MILLIS);
            }
            return None;
        };
        self.sweep.next_db = db.index() + 1;
        // The pass lowers this again, page by page.
        self.dbs[db].earliest = ServerTime::NEVER;
        Some((db, Descent::START))
    }

    /// Sweeps the page whose highest entry is `top`. Returns its first slot and the work done.
    fn sweep_page(&mut self, db: DbId, top: Place, scratch: &mut Vec<u8>) -> (u32, u64) {
        let (bottom, &mut mut earliest) = self.dbs[db].store.page_of(top);
        let mut spent = 5;
        if self.now.has_passed(earliest) {
            // Entries that move into the page lower its bound as they come.
            *self.dbs[db].store.page_of(top).1 = ServerTime::NEVER;
            earliest = ServerTime::NEVER;
            for place in (bottom..=top.index).rev().map(|index| Place { index, ..top }) {
                let deadline = self.dbs[db].store.deadline(place);
                if self.now.has_passed(deadline) {
                    self.lapse_at(db, place, scratch);
                    spent += WORK_PER_LAPSE + scratch.len() as u64;
                } else {
                    earliest = earliest.min(deadline);
                    spent += 5;
                }
            }
            let (_, bound) = self.dbs[db].store.page_of(top);
            *bound = earliest.min(*bound);
        }
        self.dbs[db].earliest = self.dbs[db].earliest.min(earliest);
        (bottom, spent)
    }

    /// Every entry of a database, including any that has lapsed.
    pub(crate) fn entries(&self, db: DbId) -> impl Iterator<Item = Entry<'_>> {
        let (store, mut descent) = (&self.dbs[db].store, Descent::START);
        std::iter::from_fn(move || Some(store.get(descent.next(store)?)))
    }

    /// Removes every lapsed key of a database at once.
    pub(crate) fn purge(&mut self, db: DbId) {
        let (mut descent, mut scratch) = (Descent::START, Vec::new());
        while let Some(top) = descent.next(&self.dbs[db].store) {
            let (bottom, spent) = self.sweep_page(db, top, &mut scratch);
            descent.above = bottom;
            self.meter.charge(spent);
        }
    }

    /// About `wanted` live keys from `cursor` on, and the cursor for the rest: zero at the end.
    /// Keys whose type does not pass `has_type` are left out.
    pub(crate) fn scan(
        &mut self,
        db: DbId,
        cursor: u64,
        wanted: usize,
        has_type: impl Fn(&str) -> bool,
    ) -> (u64, Vec<Box<[u8]>>) {
        let mut addresses = Vec::new();
        let next = self.dbs[db].index.scan(cursor, wanted, &mut addresses);
        self.meter.charge((addresses.len() + self.len(db) / 2048) as u64 * work::ELEMENT);
        let entries = addresses.iter().map(|&address| self.dbs[db].store.get(address.into()));
        let entries = entries.filter(|entry| has_type(entry.value.type_name()));
        let mut keys: Vec<_> =
            entries.map(|entry| (entry.deadline, Box::from(entry.key))).collect();
        keys.retain(|(deadline, key): &(_, Box<[u8]>)| {
            self.meter.charge_bytes(key.len());
            !self.now.has_passed(*deadline) || self.find(db, key).exists()
        });
        (next % BANDS, keys.into_iter().map(|(_, key)| key).collect())
    }

    pub(crate) fn random_key(&mut self, db: DbId) -> Option<&[u8]> {
        let mut scratch = Vec::new();
        loop {
            let table = &self.dbs[db];
            let place = table.nth(self.rng.usize(..table.len.max(1)))?;
            if !self.now.has_passed(table.store.get(place).deadline) {
                return Some(self.dbs[db].store.get(place).key);
            }
            self.lapse_at(db, place, &mut scratch);
            self.meter.charge(WORK_PER_LAPSE);
        }
    }
}
