//! The Raft log in memory: every entry's place, and the newest payloads.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use bytes::Bytes;
use leasehold_wal::{Options, Position};
use openraft::EntryPayload;

use crate::format::{self, Batch, Step};
use crate::types::{Entry, LogId, Vote};

struct Slot {
    /// Its payload is empty once it has left the cache.
    entry: Entry,
    len: usize,
    /// The number of the batch that has it.
    batch: u64,
}

/// An entry, or where to read it.
pub(super) enum Found {
    Cached(Entry),
    Stored(LogId, Position),
}

#[derive(Default)]
pub(crate) struct Index {
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
    slots: BTreeMap<u64, Slot>,
    /// Where each synced batch is.
    positions: BTreeMap<u64, Position>,
    /// Entries from this index on have their payloads.
    cached_from: u64,
    cached_bytes: usize,
    /// Older payloads are read back from the disk, so that the log never doubles the memory.
    most_cached_bytes: usize,
}

impl Index {
    pub fn new(options: Options) -> Self {
        Self { most_cached_bytes: options.min_log_bytes as usize / 2, ..Self::default() }
    }

    pub fn last(&self) -> Option<LogId> {
        self.slots.last_key_value().map(|(_, slot)| slot.entry.log_id).or(self.purged)
    }

    /// Takes in a batch that was read from the disk.
    pub fn replay(&mut self, number: u64, position: Position, bytes: &[u8]) -> Result<(), String> {
        let mut bytes = Bytes::copy_from_slice(bytes);
        let Batch { steps, committed } = format::decode(&mut bytes)?;
        for step in steps {
            match step {
                Step::Vote { term, voted_for, is_committed } => {
                    self.vote =
                        Some(Vote { committed: is_committed, ..Vote::new(term, voted_for) });
                }
                Step::Append { entry, received } => {
                    self.insert(entry.join(&mut bytes, received)?, number);
                }
                Step::Truncate { from } => self.truncate(from),
            }
        }
        self.committed = committed.map(Into::into);
        self.note_synced(number, position);
        Ok(())
    }

    /// Ends a replay over a snapshot that covers `covered`, and checks that no entry is missing.
    pub fn finish_replay(&mut self, covered: Option<LogId>) -> Result<(), String> {
        covered.into_iter().for_each(|covered| self.purge(covered));
        let holds = |id: &LogId| self.slots.get(&id.index).is_some_and(|it| it.entry.log_id == *id);
        self.committed = self.committed.filter(holds);
        if !covered.into_iter().chain(self.slots.values().map(|it| it.entry.log_id)).is_sorted() {
            return Err("the log's terms are out of order".into());
        }
        let mut indexes = self.slots.keys().zip(covered.map_or(0, |id| id.index + 1)..);
        match indexes.find(|(found, expected)| *found != expected) {
            Some((_, expected)) => Err(format!("the log lacks entry {expected}")),
            None => Ok(()),
        }
    }

    pub(super) fn insert(&mut self, entry: Entry, batch: u64) {
        let len = match &entry.payload {
            EntryPayload::Normal(record) => record.payload.len(),
            _ => 0,
        };
        let index = entry.log_id.index;
        self.truncate(index);
        self.cached_bytes += len;
        self.slots.insert(index, Slot { entry, len, batch });
    }

    pub(super) fn truncate(&mut self, from: u64) {
        while let Some(last) = self.slots.last_entry().filter(|last| *last.key() >= from) {
            let slot = last.remove();
            self.uncount(&slot);
        }
        self.cached_from = self.cached_from.min(from);
    }

    pub(super) fn purge(&mut self, through: LogId) {
        while let Some(first) = self.slots.first_entry().filter(|it| *it.key() <= through.index) {
            let slot = first.remove();
            self.uncount(&slot);
        }
        self.purged = self.purged.max(Some(through));
        self.positions = self.positions.split_off(&self.first_batch(0).unwrap_or(u64::MAX));
    }

    /// The batch with the first entry from `index` on. No later entry is in an earlier one.
    pub(super) fn first_batch(&self, index: u64) -> Option<u64> {
        self.slots.range(index..).next().map(|(_, slot)| slot.batch)
    }

    pub(super) fn note_synced(&mut self, batch: u64, position: Position) {
        self.positions.insert(batch, position);
        for (index, slot) in self.slots.range_mut(self.cached_from..) {
            if self.cached_bytes <= self.most_cached_bytes || slot.batch > batch {
                break;
            }
            if let EntryPayload::Normal(record) = &mut slot.entry.payload {
                record.payload = Bytes::new();
            }
            (self.cached_from, self.cached_bytes) = (index + 1, self.cached_bytes - slot.len);
        }
    }

    /// The entries in a range, up to the one that reaches `most_bytes`.
    pub(super) fn find(&self, range: impl RangeBounds<u64>, most_bytes: usize) -> Vec<Found> {
        let mut bytes = 0;
        let slots = self.slots.range(range).take_while(|(_, slot)| {
            let before = bytes;
            bytes += slot.len;
            before < most_bytes
        });
        let found = |(index, slot): (&u64, &Slot)| {
            if *index >= self.cached_from || slot.len == 0 {
                Found::Cached(slot.entry.clone())
            } else {
                Found::Stored(slot.entry.log_id, self.positions[&slot.batch])
            }
        };
        slots.map(found).collect()
    }

    fn uncount(&mut self, slot: &Slot) {
        if slot.entry.log_id.index >= self.cached_from {
            self.cached_bytes -= slot.len;
        }
    }
}
