//! Appending to the log. After any error the log must be dropped: a failed sync is never retried.

use crate::frame::Kind;
use crate::segment::Segment;
use crate::{Disk, Options, Result};

pub struct Log<D: Disk> {
    disk: D,
    options: Options,
    salts: fastrand::Rng,
    segment: Segment<D::File>,
    /// About the size of the latest snapshot and of the log after it.
    stored_bytes: u64,
}

/// What an append means for the `Compactor`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Appended {
    /// A spare may have been used up.
    pub new_segment: bool,
    pub snapshot_due: bool,
}

impl<D: Disk> Log<D> {
    pub(crate) fn new(
        disk: D,
        options: Options,
        salts: fastrand::Rng,
        segment: Segment<D::File>,
        stored_bytes: u64,
    ) -> Self {
        Self { disk, options, salts, segment, stored_bytes }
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
            std::mem::replace(&mut self.segment, next).write(&self.disk, Kind::End, &[])?;
        }
        self.stored_bytes += self.segment.write(&self.disk, Kind::Data, payload)?;

        // A snapshot is due once it would halve the files, which keeps the cost of snapshots linear
        // in the writes. It frees the most just after a new segment, so it waits for one unless
        // the data has shrunk.
        let patience = if new_segment { 0 } else { 2 * segment_bytes };
        let snapshot_due = self.stored_bytes >= min_log_bytes + 2 * live_bytes + patience;
        if snapshot_due {
            self.stored_bytes = live_bytes;
        }
        Ok(Appended { new_segment, snapshot_due })
    }
}
