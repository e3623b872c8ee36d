//! The seam to the log: records and requests out, events in. Nothing here knows about files.

use leasehold_engine::Fence;

use crate::clock::{Anchor, BootId};

/// The number of a record. Each is one more than the last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seq(pub u64);

impl Seq {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A period under one leader. A single node begins a new one at each start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub u64);

#[derive(Debug)]
pub enum LogRequest {
    /// `live_bytes` is about the size that a snapshot would have, for judging when one is due.
    Append { record: Record, live_bytes: u64 },
    /// A piece of the snapshot under way. Answer with `ChunkWritten`.
    WriteChunk(Record),
    /// The snapshot is complete. Every record up to `through` has committed.
    PublishSnapshot { after: Seq, through: Seq },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogEvent {
    /// This record, and all before it, will survive.
    Committed(Seq),
    SnapshotDue,
    ChunkWritten,
    SnapshotPublished,
}

/// The fence counter and the clocks at the end of a backup.
#[derive(Debug, Clone, Copy)]
pub struct BackupPoint {
    pub last_fence: u64,
    pub server_millis: u64,
    pub wall_offset: i64,
}

impl BackupPoint {
    /// From the words that end a backup, unless they are out of range.
    pub fn stored([last_fence, server_millis, wall_offset]: [u64; 3]) -> Option<Self> {
        let (last_fence, wall_offset) = (Fence::stored(last_fence)?.0, wall_offset as i64);
        let is_in_range = are_times(server_millis, wall_offset);
        is_in_range.then_some(Self { last_fence, server_millis, wall_offset })
    }

    pub fn raised_to(self, wall_micros: i64) -> Self {
        Self { last_fence: self.last_fence.max(first_fence(wall_micros).0), ..self }
    }
}

/// With no past to go by, the wall clock is the best bound on the fences given out before.
pub(crate) fn first_fence(wall_micros: i64) -> Fence {
    Fence(wall_micros.clamp(0, 1 << 52) as u64)
}

/// No clock reads two thousand years, and sums of less cannot overflow.
fn are_times(server_millis: u64, wall_offset: i64) -> bool {
    server_millis.max(wall_offset.unsigned_abs()) < 1 << 46
}

const HEADER_BYTES: usize = 64;
/// No term or record has this number, and counting on from below it cannot overflow.
const NUMBER_LIMIT: u64 = 1 << 63;

/// The effects of any number of commands, under a header that stands on its own.
#[derive(Debug)]
pub struct Record {
    pub term: Term,
    pub seq: Seq,
    header: [u8; HEADER_BYTES],
    effects: Vec<u8>,
}

impl Record {
    pub(crate) fn new(header: Header, effects: Vec<u8>) -> Self {
        Self { term: header.term, seq: header.seq, header: header.encode(), effects }
    }

    /// A piece of a restored directory, whose first record is its only one.
    pub fn restored(point: BackupPoint, effects: Vec<u8>) -> Self {
        let BackupPoint { last_fence, server_millis, wall_offset } = point;
        // No boot has this id, so the time since is taken from the wall clock.
        let (server_micros, boot) = (server_millis * 1000, BootId::default());
        let anchor = Anchor { server_micros, boot, boot_micros: 0, wall_offset };
        Self::new(
            Header { term: Term(0), seq: Seq(1), last_fence: Fence(last_fence), anchor },
            effects,
        )
    }

    /// The bytes to store, end to end.
    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.header, &self.effects]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header {
    pub term: Term,
    pub seq: Seq,
    pub last_fence: Fence,
    pub anchor: Anchor,
}

impl Header {
    fn encode(self) -> [u8; HEADER_BYTES] {
        let Anchor { server_micros, boot, boot_micros, wall_offset } = self.anchor;
        let (term, seq, fence) = (self.term.0, self.seq.0, self.last_fence.0);
        let (low, high) = (boot.0 as u64, (boot.0 >> 64) as u64);
        let words = [term, seq, fence, server_micros, wall_offset as u64, boot_micros, low, high];
        words.map(u64::to_le_bytes).as_flattened().try_into().expect("eight words")
    }

    /// Splits a stored record into its header and its effects, unless the header is impossible.
    pub fn decode(record: &[u8]) -> Option<(Self, &[u8])> {
        let (header, effects) = record.split_first_chunk::<HEADER_BYTES>()?;
        let [term, seq, fence, server_micros, wall_offset, boot_micros, low, high] =
            std::array::from_fn(|at| u64::from_le_bytes(header.as_chunks().0[at]));
        let boot = BootId(u128::from(high) << 64 | u128::from(low));
        let anchor = Anchor { server_micros, boot, boot_micros, wall_offset: wall_offset as i64 };
        let (term, seq, last_fence) = (Term(term), Seq(seq), Fence::stored(fence)?);
        let is_in_range =
            term.0.max(seq.0) < NUMBER_LIMIT && are_times(server_micros / 1000, anchor.wall_offset);
        is_in_range.then_some((Self { term, seq, last_fence, anchor }, effects))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_with_an_impossible_count_or_time_is_refused() {
        let point = BackupPoint::stored([5, 1_800_000_000_000, -7i64 as u64]).unwrap();
        let record = Record::restored(point, Vec::new()).parts().concat();
        assert!(Header::decode(&record).is_some());
        // The term, the number, the fence, server time and the wall clock's offset.
        for word in 0..5 {
            let mut record = record.clone();
            record[8 * word + 7] ^= 0x80;
            assert_eq!(Header::decode(&record), None, "word {word}");
        }
    }
}
