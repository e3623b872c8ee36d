//! Appending to the log. After any error the log must be dropped: a failed sync is never retried.

use std::sync::Arc;

use crate::blocks::BlockWriter;
use crate::frame::Kind;
use crate::segment::{self, Segment};
use crate::{Disk, Options, Result};

pub struct Log {
    disk: Arc<dyn Disk>,
    options: Options,
    salts: fastrand::Rng,
    segment: Segment,
    blocks: BlockWriter,
    /// About the size of the latest snapshot and of the log after it.
    stored_bytes: u64,
}

/// Where a record is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub(crate) segment: u64,
    pub(crate) offset: u64,
}

impl Position {
    /// The record must not have been retired.
    pub fn read(self, disk: &Arc<dyn Disk>) -> Result<Vec<u8>> {
        segment::read_record(disk, self)
    }
}

/// Where an append went, and what it means for the `Compactor`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended {
    pub position: Position,
    /// A spare may have been used up.
    pub new_segment: bool,
    pub snapshot_due: bool,
}

impl Log {
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        options: Options,
        salts: fastrand::Rng,
        segment: Segment,
        stored_bytes: u64,
    ) -> Result<Self> {
        let log =
            Self { disk, options, salts, segment, blocks: BlockWriter::default(), stored_bytes };
        log.prepare_segment().map(|()| log)
    }

    fn prepare_segment(&self) -> Result {
        if self.options.is_read_back { Ok(()) } else { self.segment.bypass_cache(&self.disk) }
    }

    /// Writes record `number`, given in parts, and returns once it is on disk. `live_bytes` is
    /// about how large a snapshot would be now.
    pub fn append(&mut self, number: u64, payload: &[&[u8]], live_bytes: u64) -> Result<Appended> {
        assert_eq!(number, self.segment.next, "records are appended in order");
        let Options { segment_bytes, min_log_bytes, .. } = self.options;
        let new_segment =
            self.segment.is_too_full_for(payload.iter().map(|part| part.len() as u64).sum());
        if new_segment {
            let next = Segment::create(&self.disk, number, self.salts.u64(..), segment_bytes)?;
            // The marker tells recovery to expect another file, so it follows that file's creation.
            std::mem::replace(&mut self.segment, next).write(
                &self.disk,
                &mut self.blocks,
                Kind::End,
                &[],
            )?;
            self.prepare_segment()?;
        }
        let position = self.segment.end();
        self.stored_bytes +=
            self.segment.write(&self.disk, &mut self.blocks, Kind::Data, payload)?;

        // A snapshot is due once it would halve the files, which keeps the cost of snapshots linear
        // in the writes. It frees the most just after a new segment, so it waits for one unless
        // the data has shrunk.
        let patience = if new_segment { 0 } else { 2 * segment_bytes };
        let snapshot_due = self.stored_bytes >= min_log_bytes + 2 * live_bytes + patience;
        if snapshot_due {
            self.stored_bytes = live_bytes;
        }
        Ok(Appended { position, new_segment, snapshot_due })
    }
}
