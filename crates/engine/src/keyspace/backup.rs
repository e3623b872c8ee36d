//! A backup: a snapshot's walk, and a copy of every effect made while it lasts.

use super::{Keyspace, SnapshotCursor};
use crate::ClientKey;

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Backup {
    owner: ClientKey,
    cursor: SnapshotCursor,
    /// Effects that records have taken since the last step.
    taken: Vec<u8>,
    /// How much of the open record it has, or does not need.
    seen: usize,
    /// It is given up once it is this far behind the writes.
    most_bytes: usize,
}

/// The data is as it was at the last step once all the `keys` are replayed, and then all the `log`.
pub(crate) struct BackupStep {
    pub keys: Vec<u8>,
    pub log: Vec<u8>,
    pub is_last: bool,
}

impl Keyspace {
    pub(crate) fn backup_owner(&self) -> Option<ClientKey> {
        self.backup.as_ref().map(|backup| backup.owner)
    }

    pub(crate) fn begin_backup(&mut self, owner: ClientKey, most_bytes: usize) {
        let (cursor, seen) =
            (SnapshotCursor::default(), self.effects.get_or_insert_default().len());
        self.backup = Some(Box::new(Backup { owner, cursor, taken: Vec::new(), seen, most_bytes }));
    }

    pub(crate) fn step_backup(&mut self) -> BackupStep {
        let mut backup = self.backup.take().expect("one is under way");
        let (mut keys, mut log) = (Vec::new(), std::mem::take(&mut backup.taken));
        let is_last = self.walk(&mut backup.cursor, CHUNK_BYTES, &mut keys);
        let effects = self.effects.as_mut().expect("a backup keeps them");
        log.extend_from_slice(&effects[backup.seen..]);
        if !self.is_logged {
            effects.clear();
        }
        backup.seen = effects.len();
        self.backup = Some(backup);
        if is_last {
            self.end_backup();
        }
        BackupStep { keys, log, is_last }
    }

    pub(crate) fn end_backup(&mut self) {
        self.backup = None;
        self.effects.take_if(|_| !self.is_logged);
    }

    pub(super) fn backup_has_fallen_behind(&self) -> bool {
        self.backup.as_ref().is_some_and(|backup| {
            let open = self.effects.as_ref().map_or(0, Vec::len);
            backup.taken.len() + (open - backup.seen) > backup.most_bytes
        })
    }

    /// Takes the effects made since the last call.
    pub(crate) fn take_effects(&mut self) -> Vec<u8> {
        const TYPICAL_LIMIT: usize = 1 << 20;
        let Some(effects) = &mut self.effects else { return Vec::new() };
        if let Some(backup) = &mut self.backup {
            backup.taken.extend_from_slice(&effects[std::mem::take(&mut backup.seen)..]);
        }
        let next = Vec::with_capacity(effects.len().next_power_of_two().min(TYPICAL_LIMIT));
        std::mem::replace(effects, next)
    }
}
