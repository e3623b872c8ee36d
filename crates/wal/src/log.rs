//! Appending to the log. After any error the log must be dropped: a failed sync is never retried.

use crate::frame::Kind;
use crate::layout::SNAPSHOT;
use crate::segment::Segment;
use crate::{Disk, DiskFile, Options, Result};

pub struct Log<D: Disk> {
    disk: D,
    options: Options,
    salts: fastrand::Rng,
    segment: Segment<D::File>,
    /// Written since a snapshot last became due.
    unsnapshotted_bytes: u64,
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
        unsnapshotted_bytes: u64,
    ) -> Self {
        Self { disk, options, salts, segment, unsnapshotted_bytes }
    }

    /// Writes record `number`, given in parts, and returns once it is on disk.
    pub fn append(&mut self, number: u64, payload: &[&[u8]]) -> Result<Appended> {
        assert_eq!(number, self.segment.next, "records are appended in order");
        let mut appended = Appended::default();
        if self.segment.is_too_full_for(payload.iter().map(|part| part.len() as u64).sum()) {
            let (salt, size) = (self.salts.u64(..), self.options.segment_bytes);
            let next = Segment::create(&self.disk, number, salt, size)?;
            // The marker tells recovery to expect another file, so it follows that file's creation.
            std::mem::replace(&mut self.segment, next).write(&self.disk, Kind::End, &[])?;
            // A snapshot that starts just after a new segment makes all the others obsolete.
            appended = Appended { new_segment: true, snapshot_due: self.take_snapshot_due() };
        }
        self.unsnapshotted_bytes += self.segment.write(&self.disk, Kind::Data, payload)?;
        Ok(appended)
    }

    /// Waiting until the log outgrows the snapshot keeps the cost of snapshots linear in the writes.
    fn take_snapshot_due(&mut self) -> bool {
        let snapshot_bytes = self.disk.open(SNAPSHOT).and_then(|file| file.size()).unwrap_or(0);
        let due = self.unsnapshotted_bytes >= self.options.min_log_bytes.max(snapshot_bytes);
        if due {
            self.unsnapshotted_bytes = 0;
        }
        due
    }
}
