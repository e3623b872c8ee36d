//! One file of the log.
//!
//! Each frame starts on a block of its own and is synced before the next is written. So no write
//! touches a sector that holds acknowledged data, and every frame proves that all before it
//! reached the disk: damage followed by a later frame is corruption, and otherwise a torn tail.

use std::io;
use std::sync::Arc;

use crate::blocks::{BLOCK_BYTES, BlockWriter};
use crate::frame::{FileHeader, FrameHeader, FrameReader, HEADER_BYTES, Kind};
use crate::layout::{self, Context, Listing, corrupt};
use crate::{Disk, DiskFile, Format, Position, Result, give_way};

const MAGIC: [u8; 8] = *b"LEASELOG";
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

fn padded(payload_len: u64) -> u64 {
    (HEADER_BYTES as u64 + payload_len).next_multiple_of(BLOCK_BYTES)
}

pub(crate) struct Segment {
    file: Arc<dyn DiskFile>,
    name: String,
    header: FileHeader,
    /// Where the next frame goes.
    pub offset: u64,
    /// The number of the next record.
    pub next: u64,
}

impl Segment {
    /// Starts a segment in a spare file if there is one, since syncing over written space is quicker.
    pub fn create(disk: &Arc<dyn Disk>, first: u64, salt: u64, size: u64) -> Result<Self> {
        let spare = Listing::read(disk)?.spares.first().copied().map(layout::spare_name);
        let draft = spare.as_deref().unwrap_or(layout::UNFINISHED_SEGMENT);
        let header =
            FileHeader { magic: MAGIC, format: Format::Standalone, salt, number: first, size };
        let write_header = |file: Arc<dyn DiskFile>| {
            file.resize(size)?;
            file.write_at(0, &[&header.encode(), &ZEROS[HEADER_BYTES..BLOCK_BYTES as usize]])?;
            file.sync().map(|()| file)
        };
        let file = if spare.is_some() { disk.open(draft) } else { disk.create(draft) };
        let file = file.and_then(write_header).context(disk, "write", draft)?;
        let name = layout::segment_name(first);
        layout::publish(disk, draft, &name)?;
        Ok(Self { file, name, header, offset: BLOCK_BYTES, next: first })
    }

    /// Reads a segment, passing each record to `visit`, and tells whether it has a successor.
    pub fn read(
        disk: &Arc<dyn Disk>,
        first: u64,
        mut visit: impl FnMut(u64, Position, &[u8]) -> std::result::Result<(), String>,
    ) -> Result<(Self, bool)> {
        let name = layout::segment_name(first);
        let mut reader = FrameReader::open(disk, &name, MAGIC)?;
        if reader.header.number != first {
            return Err(corrupt(disk, &name, 0, "its header names another file"));
        }
        let (mut offset, mut next, mut ended) = (BLOCK_BYTES, first, false);
        while !ended && let Some((frame, payload)) = reader.frame_at(offset)? {
            if frame.number != next {
                return Err(corrupt(disk, &name, offset, "its records are out of order"));
            }
            ended = frame.kind == Kind::End;
            if !ended {
                visit(next, Position { segment: first, offset }, payload)
                    .map_err(|reason| corrupt(disk, &name, offset, reason))?;
                (offset, next) = (offset + padded(frame.len), next + 1);
            }
        }
        for later in (offset..reader.size).step_by(BLOCK_BYTES as usize).take_while(|_| !ended) {
            if reader.header_at(later)?.is_some_and(|frame| frame.number > next) {
                return Err(corrupt(disk, &name, offset, "a record that was synced is damaged"));
            }
        }
        let FrameReader { file, header, .. } = reader;
        Ok((Self { file, name, header, offset, next }, ended))
    }

    /// Copying a record to the page cache, and writing it back from there, adds a tenth to a sync.
    pub fn bypass_cache(&self, disk: &Arc<dyn Disk>) -> Result {
        self.file.expect_only_blocks().context(disk, "open", &self.name)
    }

    pub fn end(&self) -> Position {
        Position { segment: self.header.number, offset: self.offset }
    }

    /// Whether a record should go to a new segment. The last block is kept for the end marker.
    pub fn is_too_full_for(&self, payload_len: u64) -> bool {
        let is_empty = self.offset == BLOCK_BYTES;
        !is_empty && self.offset + padded(payload_len) + BLOCK_BYTES > self.header.size
    }

    /// Writes and syncs one frame, and returns the room that it took.
    pub fn write(
        &mut self,
        disk: &Arc<dyn Disk>,
        blocks: &mut BlockWriter,
        kind: Kind,
        payload: &[&[u8]],
    ) -> Result<u64> {
        let frame = FrameHeader::new(self.header.salt, kind, self.next, payload);
        let (header, size) = (frame.encode(self.header.salt), padded(frame.len));
        let parts = [&[&header[..]], payload].concat();
        blocks.write(&*self.file, self.offset, &parts).context(disk, "write", &self.name)?;
        self.offset += size;
        self.next += u64::from(kind == Kind::Data);
        Ok(size)
    }
}

/// Reads back one record that was synced.
pub(crate) fn read_record(disk: &Arc<dyn Disk>, at: Position) -> Result<Vec<u8>> {
    let name = layout::segment_name(at.segment);
    let mut reader = FrameReader::open(disk, &name, MAGIC)?;
    reader.read_ahead = 0;
    let record = reader.frame_at(at.offset)?.map(|(_, payload)| payload.to_vec());
    record.ok_or_else(|| corrupt(disk, &name, at.offset, "a record that was synced is damaged"))
}

/// Makes a spare of `size` zeros, unless there is a spare already.
pub(crate) fn ensure_spare(disk: &Arc<dyn Disk>, size: u64) -> Result {
    if !Listing::read(disk)?.spares.is_empty() {
        return Ok(());
    }
    let fill = || -> io::Result<()> {
        let file = disk.create(layout::UNFINISHED_SPARE)?;
        for offset in (0..size).step_by(ZEROS.len()) {
            file.write_at(offset, &[&ZEROS[..ZEROS.len().min((size - offset) as usize)]])?;
            if offset.is_multiple_of(1 << 20) {
                give_way();
            }
        }
        file.sync()?;
        // Cached in large folios, these pages would make every later four-kilobyte write dearer.
        file.drop_cache()
    };
    fill().context(disk, "write", layout::UNFINISHED_SPARE)?;
    layout::publish(disk, layout::UNFINISHED_SPARE, &layout::spare_name(0))
}
