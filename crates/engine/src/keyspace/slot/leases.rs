//! Leases: who holds a key, and granting, renewing and releasing it.
//!
//! A lease with one holder is a string whose value is the token. One with several is a map from
//! token to terms, in order of deadline, and the key lasts as long as the last of them.

use super::Slot;
use super::witness::Standing;
use crate::Result;
use crate::collection::{Collection, Edit, Kind, score};
use crate::effect::Change;
use crate::keyspace::{Annex, DbId, Fence, KeyEvent, Keyspace, Text, Value, What};
use crate::time::ServerTime;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Exclusive,
    Shared,
    /// A semaphore with this many permits.
    Limit(u64),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub mode: Mode,
    pub fence: Fence,
    pub deadline: ServerTime,
    /// Unknown for a lock that a Redis command took.
    pub since: Option<ServerTime>,
    pub label: &'a [u8],
}

impl<'a> Holder<'a> {
    /// The deadline comes first and as a float, so that it serves as the map's score.
    fn encode(&self) -> Vec<u8> {
        let limit = if let Mode::Limit(limit) = self.mode { limit } else { 0 };
        let words = [
            (self.deadline.0 as f64).to_bits(),
            self.fence.0,
            self.since.unwrap_or_default().0,
            limit,
        ];
        [words.map(u64::to_le_bytes).as_flattened(), self.label].concat()
    }

    fn decode(terms: &'a [u8]) -> Self {
        let [_, fence, since, limit] =
            std::array::from_fn(|at| u64::from_le_bytes(terms.as_chunks().0[at]));
        let mode = if limit == 0 { Mode::Shared } else { Mode::Limit(limit) };
        let (deadline, since) = (ServerTime(score(terms) as u64), Some(ServerTime(since)));
        Self {
            mode,
            fence: Fence(fence),
            deadline,
            since,
            label: &terms[Kind::Holders.least_value_bytes()..],
        }
    }
}

impl Keyspace {
    /// `find`, with any holders that have lapsed removed.
    #[inline(always)]
    pub(crate) fn find_lease<'a>(&'a mut self, db: DbId, key: &'a [u8]) -> Slot<'a> {
        let mut slot = self.find(db, key);
        if slot.place.is_some_and(|place| place.is_boxed()) {
            slot.drop_lapsed_holders();
        }
        slot
    }

    /// The lease that `token` holds under this name: on the key itself, or else to fill it.
    #[inline(always)]
    pub(crate) fn find_held<'a>(
        &'a mut self,
        db: DbId,
        key: &'a [u8],
        token: &[u8],
    ) -> Option<Slot<'a>> {
        let is_filling =
            self.len(db.fills()) > 0 && self.find(db.fills(), key).holder(token).is_some();
        Some(self.find_lease(if is_filling { db.fills() } else { db }, key))
            .filter(|slot| slot.holder(token).is_some())
    }
}

impl Slot<'_> {
    #[inline(always)]
    pub(crate) fn holder(&self, token: &[u8]) -> Option<Holder<'_>> {
        match self.get()?.value {
            Value::String(value) if value == token => self.sole_holder(),
            Value::Collection(Collection::Map(Kind::Holders, map)) => {
                Some(Holder::decode(map.get(token)?))
            }
            _ => None,
        }
    }

    /// Everyone who holds the key as a lease, in no set order.
    pub(crate) fn holders(&self) -> impl Iterator<Item = Holder<'_>> {
        let several =
            self.map(Kind::Holders).unwrap_or_default().into_iter().flat_map(|map| map.iter());
        self.sole_holder().into_iter().chain(several.map(|(_, terms)| Holder::decode(terms)))
    }

    /// How many share the key.
    pub(crate) fn sharers(&self) -> usize {
        self.collection(Kind::Holders).unwrap_or_default().map_or(0, Collection::len)
    }

    /// The next deadline at which a waiter might get in.
    pub(crate) fn next_lapse(&self) -> ServerTime {
        self.deadline().min(self.holder_deadline(|_| 0).unwrap_or(ServerTime::NEVER))
    }

    /// Replaces the key with a string that has an annex, under `fence` or else a new one.
    #[inline(always)]
    pub(crate) fn put_annexed(
        &mut self,
        value: &[u8],
        annex: Annex<'_>,
        deadline: ServerTime,
        fence: Option<Fence>,
    ) -> Result<Fence> {
        let annex = annex.encode();
        self.keys.admit(self.growth(value.len(), &annex))?;
        self.keys.meter.charge_bytes(value.len());
        let fence = fence.unwrap_or_else(|| self.keys.next_fence());
        self.grant(value, &annex, deadline, fence);
        Ok(fence)
    }

    /// Gives a free key to `token` alone, or rewrites its lease. The growth must have been admitted.
    #[inline(always)]
    pub(crate) fn grant(&mut self, token: &[u8], annex: &[u8], deadline: ServerTime, fence: Fence) {
        let old_type = self.type_name();
        self.commit(Change::Put(Text { value: token, annex, deadline, fence }));
        self.mark_used();
        if self.keys.notices.is_wanted() {
            self.announce_replacement(old_type);
            self.announce(KeyEvent::SET);
            self.announce(KeyEvent::EXPIRE);
        }
    }

    /// Adds `token` to those who share a key, or changes its terms.
    pub(crate) fn share(&mut self, token: &[u8], holder: Holder<'_>) -> Result {
        let terms = holder.encode();
        self.admit_pairs(Kind::Holders, [(token, &terms[..])].into_iter())?;
        let what = if self.holder(token).is_some() { What::Renewed } else { What::Joined };
        self.edit_holders("lock", Edit::Insert { field: token, value: &terms });
        self.witness_holder(what, holder.into());
        Ok(())
    }

    /// `token` must hold the lease.
    #[inline]
    pub(crate) fn renew(&mut self, token: &[u8], deadline: ServerTime) {
        match self.holder(token).filter(|holder| holder.mode != Mode::Exclusive) {
            None => self.set_deadline(deadline),
            Some(holder) => {
                let renewed = Holder { deadline, ..holder };
                let terms = renewed.encode();
                self.witness_holder(What::Renewed, renewed.into());
                self.edit_holders("renew", Edit::Insert { field: token, value: &terms });
            }
        }
    }

    /// `token` must hold the lease.
    #[inline(always)]
    pub(crate) fn release(&mut self, token: &[u8]) {
        if self.place.is_some_and(|place| place.is_boxed()) && self.sharers() > 0 {
            self.witness_leaving(What::Left, token);
            self.edit_holders("unlock", Edit::Remove { field: token });
        } else {
            self.delete();
        }
    }

    #[inline(always)]
    fn sole_holder(&self) -> Option<Holder<'_>> {
        let entry = self.get().filter(|entry| matches!(entry.value, Value::String(_)))?;
        let (since, label) = match entry.annex() {
            Annex::None => (None, &b""[..]),
            Annex::Lease { since, label } => (Some(since), label),
            Annex::Running { since, .. } => (Some(since), &b""[..]),
            Annex::Done { .. } | Annex::Cached { .. } => return None,
        };
        Some(Holder {
            mode: Mode::Exclusive,
            fence: entry.fence,
            deadline: entry.deadline,
            since,
            label,
        })
    }

    /// A shared lock lasts as long as its holders, so EXPIRE can only end their leases sooner.
    pub(super) fn cut_holders_short(&mut self, deadline: ServerTime) {
        let Ok(Some(map)) = self.map(Kind::Holders) else { return };
        let first = map.count_by_score(|theirs| theirs as u64 <= deadline.0);
        let tokens: Vec<_> =
            map.ranked(first..map.len()).into_iter().map(|(token, _)| token.to_vec()).collect();
        tokens.iter().for_each(|token| self.renew(token, deadline));
    }

    /// The deadline at the rank that `pick` chooses, given how many share the key.
    fn holder_deadline(&self, pick: fn(usize) -> usize) -> Option<ServerTime> {
        let map = self.map(Kind::Holders).ok()??;
        let rank = pick(map.len());
        Some(ServerTime(map.ranked(rank..rank + 1)[0].1 as u64))
    }

    fn edit_holders(&mut self, event: &'static str, edit: Edit<'_>) {
        self.edit(Kind::Holders, event, |editor| editor.apply(edit));
        if let Some(last) =
            self.holder_deadline(|len| len - 1).filter(|last| *last != self.deadline())
        {
            self.commit(Change::Deadline(last));
        }
    }

    fn witness_leaving(&mut self, what: What, token: &[u8]) {
        if let Some(holder) = self.holder(token).map(Standing::from) {
            self.witness_holder(what, holder);
        }
    }

    fn drop_lapsed_holders(&mut self) {
        let (Ok(Some(map)), now) = (self.map(Kind::Holders), self.keys.now) else { return };
        let count = map.count_by_score(|deadline| now.has_passed(ServerTime(deadline as u64)));
        let lapsed: Vec<_> =
            map.ranked(0..count).into_iter().map(|(token, _)| token.to_vec()).collect();
        lapsed.iter().for_each(|token| self.witness_leaving(What::Dropped, token));
        self.edit(Kind::Holders, "unlock", |editor| {
            lapsed.iter().for_each(|field| _ = editor.apply(Edit::Remove { field }))
        });
    }
}
