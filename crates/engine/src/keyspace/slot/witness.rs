//! Tells the history and the lock statistics of each change that a slot makes.

use super::{Holder, Slot};
use crate::collection::{Collection, Kind};
use crate::effect::Change;
use crate::keyspace::history::Outcome;
use crate::keyspace::{Annex, Entry, Fence, Mark, Value, What};
use crate::time::ServerTime;

/// A key as the history sees it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Standing {
    fence: Fence,
    deadline: ServerTime,
    mark: Mark,
    /// When a native command granted it.
    since: Option<ServerTime>,
    /// A shared lock's events are those of its holders.
    is_shared: bool,
}

impl Standing {
    #[inline(always)]
    fn new(fence: Fence, deadline: ServerTime, mark: Mark, annex: &[u8]) -> Self {
        let (mark, since) = match Annex::decode(annex) {
            Some(Annex::None) => (mark, None),
            Some(Annex::Lease { since, .. } | Annex::Running { since, .. }) => {
                (Mark::Claimed, Some(since))
            }
            _ => (Mark::Plain, None),
        };
        Self { fence, deadline, mark, since, is_shared: false }
    }

    #[inline(always)]
    fn is_lock(self) -> bool {
        self.mark.is_lock(self.deadline)
    }

    #[inline(always)]
    fn expires(self) -> bool {
        self.deadline != ServerTime::NEVER
    }
}

impl Slot<'_> {
    /// Counts a request that found this key taken. It may yet wait, and so not be refused.
    pub(crate) fn note_conflict(&mut self, is_refused: bool) {
        let stats = &mut self.keys.stats;
        stats.refusals += u64::from(is_refused);
        stats.contention.note(self.db.visible(), self.hash, self.key, self.keys.now.server);
    }

    /// Says that the write to come takes a lock, as SET NX does.
    #[inline(always)]
    pub(crate) fn claim(&mut self) {
        self.keys.history.cause.mark = Mark::Claimed;
    }

    #[inline(always)]
    pub(super) fn standing(&self) -> Option<Standing> {
        let Entry { value, annex, deadline, fence, mark, .. } = self.get()?;
        let is_shared = matches!(value, Value::Collection(Collection::Map(Kind::Holders, _)));
        Some(Standing { is_shared, ..Standing::new(fence, deadline, mark, annex) })
    }

    /// Call this just before a removal, while the holders can still be read.
    #[inline(always)]
    pub(super) fn witness_removal(&mut self, old: Standing, mut what: What) {
        let is_lock = !self.db.is_fills() && (old.is_shared || old.is_lock());
        match what {
            What::Deleted if self.keys.history.cause.is_break => what = What::Broken,
            What::Deleted if is_lock || self.db.is_fills() => what = What::Released,
            _ => {}
        }
        if old.is_shared {
            // The last holder's going has been told already.
            if self.sharers() == 0 {
                return;
            }
            self.count_sharers_out(what);
        } else if is_lock || what == What::Broken {
            self.count_out(old, what);
        }
        let is_kept_longer = is_lock || old.mark != Mark::Plain || what == What::Broken;
        self.record(is_kept_longer, what, old, old.expires());
    }

    /// Call this just after any other change.
    #[inline(always)]
    pub(super) fn witness(&mut self, old: Option<Standing>, change: Change<'_>) {
        let mark = self.keys.history.cause.mark;
        match (change, old) {
            (Change::Create { kind: Kind::Holders, .. }, _) => {}
            (Change::Put(text), _) => {
                self.witness_write(old, Standing::new(text.fence, text.deadline, mark, text.annex))
            }
            (Change::Create { deadline, fence, .. }, _) => {
                self.witness_write(old, Standing::new(fence, deadline, mark, b""))
            }
            (Change::Deadline(deadline), Some(old)) if !old.is_shared => {
                self.witness_deadline(old, deadline)
            }
            (Change::Splice { fence, .. }, Some(old)) => {
                self.witness_write(Some(old), Standing::new(fence, old.deadline, mark, b""))
            }
            _ => {}
        }
    }

    /// For a whole collection that has been put here.
    pub(super) fn witness_arrival(&mut self, old: Option<Standing>) {
        let new = self.standing().expect("it has arrived");
        self.witness_write(old, Standing { mark: self.keys.history.cause.mark, ..new });
    }

    /// For an edit to a collection that was there before.
    pub(super) fn witness_edit(&mut self) {
        if let Some(it) = self.standing().filter(|it| !it.is_shared) {
            self.record(it.mark != Mark::Plain, What::Modified, it, it.expires());
        }
    }

    /// For one holder of a shared lock.
    pub(super) fn witness_holder(&mut self, what: What, holder: Standing) {
        match what {
            What::Joined => self.keys.stats.grants += 1,
            What::Left | What::Dropped => self.count_out(holder, what),
            _ => {}
        }
        self.record(true, what, holder, what != What::Joined);
    }

    #[inline(always)]
    fn witness_write(&mut self, old: Option<Standing>, mut new: Standing) {
        let is_counted = !self.db.is_fills();
        let what = match old {
            None => What::Created,
            Some(old) if old.fence == new.fence => {
                return self.record(old.mark != Mark::Plain, What::Modified, new, old.expires());
            }
            Some(old) => {
                if is_counted && old.is_lock() {
                    self.count_out(old, What::Overwritten);
                }
                // A script that changes a value over and over is keeping a count or a cache.
                if new.mark == Mark::Scripted {
                    new.mark = Mark::Plain;
                }
                // A lock that a careless write has made permanent is the one to keep in sight.
                if old.mark == Mark::Claimed && old.expires() && !new.expires() {
                    new.mark = Mark::Claimed;
                }
                What::Overwritten
            }
        };
        if let Some(place) = self.place.filter(|_| new.mark != Mark::Plain && new.since.is_none()) {
            self.keys.dbs[self.db].store.set_mark(place, new.mark);
            self.keys.stats.births.note(new.fence, self.keys.now.server);
        }
        self.keys.stats.grants += u64::from(is_counted && new.is_lock());
        let was_lock = old.is_some_and(|old| old.mark != Mark::Plain || old.is_shared);
        let had_expiry = old.is_some_and(Standing::expires);
        self.record(was_lock || new.mark != Mark::Plain, what, new, had_expiry);
    }

    #[inline]
    fn witness_deadline(&mut self, old: Standing, deadline: ServerTime) {
        let new = Standing { deadline, ..old };
        self.keys.stats.grants += u64::from(new.is_lock() && !old.is_lock());
        let what = match (old.expires(), new.expires()) {
            (true, false) => What::Persisted,
            (_, true) if old.deadline != deadline => What::Renewed,
            _ => What::Modified,
        };
        self.record(old.mark != Mark::Plain, what, new, old.expires());
    }

    #[inline(always)]
    fn count_out(&mut self, lock: Standing, what: What) {
        let stats = &mut self.keys.stats;
        *stats.endings(what) += 1;
        if let Some(since) =
            lock.since.or_else(|| stats.births.of(lock.fence).filter(|_| lock.is_lock()))
        {
            stats.holds.add(self.keys.now.server.min(lock.deadline).millis_since(since));
        }
    }

    #[inline(never)]
    fn count_sharers_out(&mut self, what: What) {
        /// Removing a key must not take time in proportion to its holders.
        const MOST_TIMED: usize = 1000;
        let timed: Vec<_> = self.holders().take(MOST_TIMED).map(Standing::from).collect();
        *self.keys.stats.endings(what) += (self.sharers() - timed.len()) as u64;
        timed.into_iter().for_each(|holder| self.count_out(holder, what));
    }

    #[inline(always)]
    fn record(&mut self, is_lock: bool, what: What, lease: Standing, had_expiry: bool) {
        let outcome = Outcome { what, fence: lease.fence, deadline: lease.deadline, had_expiry };
        // Fill leases come and go with cache traffic.
        let is_lock = is_lock && !self.db.is_fills();
        self.keys.history.record(self.keys.now.server, (self.db, self.hash), is_lock, outcome);
    }
}

impl From<Holder<'_>> for Standing {
    fn from(Holder { fence, deadline, since, .. }: Holder<'_>) -> Self {
        Self { fence, deadline, since, mark: Mark::Claimed, is_shared: true }
    }
}
