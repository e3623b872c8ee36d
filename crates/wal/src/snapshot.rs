//! Writing and reading the snapshot, and retiring the log that it replaces.

use std::sync::Arc;

use crate::frame::{FileHeader, FrameHeader, FrameReader, HEADER_BYTES, Kind};
use crate::layout::{self, Context, Listing, SNAPSHOT, UNFINISHED_SNAPSHOT, corrupt};
use crate::{Disk, DiskFile, Format, Options, Result, give_way, mark, segment};

const MAGIC: [u8; 8] = *b"LEASESNP";
/// A snapshot is synced and dropped from the page cache as it grows. All at once, the first would
/// delay the log's own syncs, and the second would keep a core from the loop.
const SYNC_EVERY_BYTES: u64 = 2 << 20;

/// The slow work on a directory, meant for another thread than the `Log`'s.
pub struct Compactor {
    disk: Arc<dyn Disk>,
    options: Options,
    salts: fastrand::Rng,
    draft: Option<Draft>,
}

struct Draft {
    file: Arc<dyn DiskFile>,
    salt: u64,
    chunks: u64,
    size: u64,
    synced: u64,
}

/// Which records a snapshot needs replayed over it, and its size.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Coverage {
    /// It has all the effects of this record and those before.
    pub after: u64,
    /// It has some effects of the records up to this one.
    pub through: u64,
    pub bytes: u64,
}

impl Compactor {
    pub(crate) fn new(disk: Arc<dyn Disk>, options: Options, salts: fastrand::Rng) -> Self {
        Self { disk, options, salts, draft: None }
    }

    /// Another, so that spares and marks need not wait for a snapshot. Only one may write chunks.
    pub fn fork(&mut self) -> Self {
        Self::new(Arc::clone(&self.disk), self.options, self.salts.fork())
    }

    /// Makes the next chunk begin a new snapshot.
    pub fn discard_chunks(&mut self) {
        self.draft = None;
    }

    /// Adds a chunk, given in parts, to the unfinished snapshot.
    pub fn write_chunk(&mut self, payload: &[&[u8]]) -> Result {
        let chunks = self.draft.as_ref().map_or(0, |draft| draft.chunks);
        let draft = self.write_frame(Kind::Data, chunks, payload)?;
        self.draft = Some(draft);
        give_way();
        Ok(())
    }

    /// Makes the unfinished snapshot the current one. It was begun after record `after`, and
    /// record `through`, the last that it has anything of, must already be in the log.
    pub fn publish(&mut self, format: Format, after: u64, through: u64) -> Result {
        let Draft { file, salt, size, .. } = self.write_frame(Kind::End, through, &[])?;
        let header = FileHeader { magic: MAGIC, format, salt, number: after, size }.encode();
        let finished = file.write_at(0, &[&header]).and_then(|()| file.sync());
        finished.and_then(|()| file.drop_cache()).context(
            &self.disk,
            "write",
            UNFINISHED_SNAPSHOT,
        )?;
        // A cluster's old snapshot may still be on its way to a follower.
        let replaced = self.disk.open(SNAPSHOT).ok().filter(|_| format == Format::Standalone);
        layout::publish(&self.disk, UNFINISHED_SNAPSHOT, SNAPSHOT)?;
        replaced.map_or(Ok(()), |file| file.free_if_unnamed()).context(
            &self.disk,
            "free the old",
            SNAPSHOT,
        )
    }

    /// Notes that the log has reached record `last`, so that recovery will insist on that much.
    pub fn mark(&mut self, last: u64) -> Result {
        mark::write(&self.disk, last)
    }

    /// Makes sure that the log's next segment has a written file to go into.
    pub fn prepare_spare(&mut self) -> Result {
        segment::ensure_spare(&self.disk, self.options.segment_bytes)
    }

    /// Drops the segments with nothing later than record `after`, which a published snapshot must
    /// cover. It keeps enough as spares to last until the next snapshot.
    pub fn retire_log(&mut self, after: u64) -> Result {
        let (disk, listing) = (&self.disk, Listing::read(&self.disk)?);
        let wanted = (self.options.min_log_bytes / self.options.segment_bytes + 2) as usize;
        for (kept, &first) in (listing.spares.len()..).zip(listing.split_segments(after).0) {
            let name = layout::segment_name(first);
            let size =
                disk.open(&name).and_then(|file| file.size()).context(disk, "open", &name)?;
            if kept < wanted && size == self.options.segment_bytes {
                disk.rename(&name, &layout::spare_name(first)).context(disk, "rename", &name)?;
            } else {
                disk.remove(&name).context(disk, "remove", &name)?;
                give_way();
            }
        }
        Ok(())
    }

    fn write_frame(&mut self, kind: Kind, number: u64, payload: &[&[u8]]) -> Result<Draft> {
        let disk = &self.disk;
        let mut draft = match self.draft.take() {
            Some(draft) => draft,
            None => Draft {
                file: disk.create(UNFINISHED_SNAPSHOT).context(
                    disk,
                    "create",
                    UNFINISHED_SNAPSHOT,
                )?,
                salt: self.salts.u64(..),
                chunks: 0,
                size: HEADER_BYTES as u64,
                synced: 0,
            },
        };
        let frame = FrameHeader::new(draft.salt, kind, number, payload);
        let header = frame.encode(draft.salt);
        let written = draft.file.write_at(draft.size, &[&[&header[..]], payload].concat());
        written.context(disk, "write", UNFINISHED_SNAPSHOT)?;
        draft.chunks += 1;
        draft.size += HEADER_BYTES as u64 + frame.len;
        if draft.size - draft.synced >= SYNC_EVERY_BYTES {
            let settled = draft.file.sync().and_then(|()| draft.file.drop_cache());
            settled.context(disk, "sync", UNFINISHED_SNAPSHOT)?;
            draft.synced = draft.size;
        }
        Ok(draft)
    }
}

/// Gives a snapshot's chunks in order, in a cluster even after another has been published. It was
/// synced whole, so any damage is corruption.
#[derive(Clone)]
pub struct SnapshotReader {
    frames: FrameReader,
    chunks: u64,
    coverage: Coverage,
}

impl SnapshotReader {
    pub fn open(disk: &Arc<dyn Disk>) -> Result<Self> {
        let frames = FrameReader::open(disk, SNAPSHOT, MAGIC)?;
        let (after, bytes) = (frames.header.number, HEADER_BYTES as u64);
        Ok(Self { frames, chunks: 0, coverage: Coverage { after, through: 0, bytes } })
    }

    /// The record after which the snapshot was begun.
    pub fn after(&self) -> u64 {
        self.coverage.after
    }

    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>> {
        let (disk, offset) = (Arc::clone(&self.frames.disk), self.coverage.bytes);
        match self.frames.frame_at(offset)? {
            Some((FrameHeader { kind: Kind::End, number, .. }, _)) => {
                // Records appended to a shorter log would be taken for ones that it covers.
                self.coverage.through = number.max(self.coverage.after);
                Ok(None)
            }
            Some((frame, chunk)) if frame.number == self.chunks => {
                self.coverage.bytes += HEADER_BYTES as u64 + frame.len;
                self.chunks += 1;
                Ok(Some(chunk))
            }
            _ => Err(corrupt(&disk, SNAPSHOT, offset, "a checksum does not match")),
        }
    }
}

/// A directory with no snapshot, a new one included, is a standalone server's.
pub fn format_of(disk: &Arc<dyn Disk>) -> Result<Format> {
    if !Listing::read(disk)?.has(SNAPSHOT) {
        return Ok(Format::Standalone);
    }
    Ok(SnapshotReader::open(disk)?.frames.header.format)
}

pub(crate) fn read(
    disk: &Arc<dyn Disk>,
    mut visit: impl FnMut(&[u8]) -> std::result::Result<(), String>,
) -> Result<Coverage> {
    let mut reader = SnapshotReader::open(disk)?;
    loop {
        let offset = reader.coverage.bytes;
        let Some(chunk) = reader.next_chunk()? else { return Ok(reader.coverage) };
        visit(chunk).map_err(|reason| corrupt(disk, SNAPSHOT, offset, reason))?;
    }
}
