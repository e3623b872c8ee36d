//! Paces a snapshot: a chunk at a time between commands, with no fork and no pause.

use leasehold_engine::{Engine, SnapshotCursor};

use crate::record::{Header, LogEvent, LogRequest, Record, Seq};

const CHUNK_BYTES: usize = 256 << 10;
/// Bounds the memory that a slow disk can tie up.
const MAX_CHUNKS_IN_FLIGHT: usize = 8;

#[derive(Debug, Default)]
enum Phase {
    #[default]
    Idle,
    Walking {
        after: Seq,
        cursor: SnapshotCursor,
    },
    /// It may hold effects that have not committed, and must not be published until they have.
    AwaitingCommit {
        after: Seq,
        through: Seq,
    },
    Publishing,
}

#[derive(Debug)]
pub(crate) struct Snapshotter {
    phase: Phase,
    due: bool,
    chunks_in_flight: usize,
    pub chunk_bytes: usize,
}

impl Default for Snapshotter {
    fn default() -> Self {
        Self { phase: Phase::Idle, due: false, chunks_in_flight: 0, chunk_bytes: CHUNK_BYTES }
    }
}

impl Snapshotter {
    pub fn handle(&mut self, event: LogEvent, engine: &mut Engine) {
        match event {
            LogEvent::SnapshotDue => self.due = true,
            LogEvent::ChunkWritten => self.chunks_in_flight -= 1,
            LogEvent::SnapshotPublished => {
                self.phase = Phase::Idle;
                engine.counters().snapshots += 1;
                engine.counters().snapshot_in_progress = false;
            }
            LogEvent::Committed(_) => {}
        }
    }

    /// Tells whether one was due or under way.
    pub fn abandon(&mut self, engine: &mut Engine) -> bool {
        engine.counters().snapshot_in_progress = false;
        std::mem::take(&mut self.due) | !matches!(std::mem::take(&mut self.phase), Phase::Idle)
    }

    /// Whether `poll` would have a request now.
    pub fn is_ready(&self, engine: &Engine, committed: Seq) -> bool {
        match self.phase {
            // It starts between records, so that every effect replayed over it was made knowing so.
            Phase::Idle => self.due && engine.unlogged_bytes() == 0,
            Phase::Walking { .. } => self.chunks_in_flight < MAX_CHUNKS_IN_FLIGHT,
            Phase::AwaitingCommit { through, .. } => through <= committed,
            Phase::Publishing => false,
        }
    }

    /// `header` describes the present, with the number of the last sealed record.
    pub fn poll(
        &mut self,
        engine: &mut Engine,
        header: Header,
        committed: Seq,
    ) -> Option<LogRequest> {
        if !self.is_ready(engine, committed) {
            return None;
        }
        let (after, mut cursor) = match std::mem::replace(&mut self.phase, Phase::Publishing) {
            Phase::AwaitingCommit { after, through } => {
                return Some(LogRequest::PublishSnapshot { after, through });
            }
            Phase::Walking { after, cursor } => (after, cursor),
            Phase::Idle | Phase::Publishing => {
                self.due = false;
                engine.counters().snapshot_in_progress = true;
                (header.seq, SnapshotCursor::default())
            }
        };
        let mut effects = Vec::with_capacity(self.chunk_bytes + self.chunk_bytes / 8);
        self.phase = if engine.snapshot(&mut cursor, self.chunk_bytes, &mut effects) {
            let through = if engine.unlogged_bytes() > 0 { header.seq.next() } else { header.seq };
            Phase::AwaitingCommit { after, through }
        } else {
            Phase::Walking { after, cursor }
        };
        self.chunks_in_flight += 1;
        Some(LogRequest::WriteChunk(Record::new(header, effects)))
    }
}

/// A whole snapshot at once, of an engine that runs nothing meanwhile.
pub(crate) fn chunks(mut engine: Engine, header: Header) -> impl Iterator<Item = Record> {
    let mut cursor = Some(SnapshotCursor::default());
    std::iter::from_fn(move || {
        let mut effects = Vec::new();
        if engine.snapshot(cursor.as_mut()?, CHUNK_BYTES, &mut effects) {
            cursor = None;
        }
        Some(Record::new(header, effects))
    })
}
