//! The header at the start of each file, and the frames that follow it.

use std::sync::Arc;

use crate::layout::{Context, corrupt};
use crate::{Disk, DiskFile, Error, Format, Result};

pub(crate) const HEADER_BYTES: usize = 40;
/// No record has this number, and counting on from below it cannot overflow.
const NUMBER_LIMIT: u64 = 1 << 63;

/// Both kinds of header are four words, a 32-bit field, and a checksum of all that.
fn pack(words: [u64; 4], field: u32) -> [u8; HEADER_BYTES] {
    let mut bytes = [0; HEADER_BYTES];
    bytes[..32].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    bytes[32..36].copy_from_slice(&field.to_le_bytes());
    let checksum = crc32c::crc32c(&bytes[..36]);
    bytes[36..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

fn unpack(bytes: &[u8; HEADER_BYTES]) -> Option<([u64; 4], u32)> {
    let words = std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]));
    let field = u32::from_le_bytes(bytes.as_chunks().0[8]);
    (pack(words, field) == *bytes).then_some((words, field))
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct FileHeader {
    pub magic: [u8; 8],
    pub format: Format,
    /// Random, and repeated in each frame. Frames left in a reused file have another, and a
    /// client cannot make its data look like a frame.
    pub salt: u64,
    /// A segment's first record, or the record after which a snapshot began.
    pub number: u64,
    /// The least size of the file, so that truncation is noticed.
    pub size: u64,
}

impl FileHeader {
    pub fn encode(self) -> [u8; HEADER_BYTES] {
        let words = [u64::from_le_bytes(self.magic), self.salt, self.number, self.size];
        pack(words, self.format as u32)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Data = 1,
    /// Ends a snapshot, or a segment that has a successor.
    End = 2,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct FrameHeader {
    pub kind: Kind,
    pub number: u64,
    pub len: u64,
    checksum: u32,
}

impl FrameHeader {
    pub fn new(salt: u64, kind: Kind, number: u64, payload: &[&[u8]]) -> Self {
        let len = payload.iter().map(|part| part.len() as u64).sum();
        let checksum =
            payload.iter().fold(salt as u32, |sum, part| crc32c::crc32c_append(sum, part));
        Self { kind, number, len, checksum }
    }

    pub fn encode(self, salt: u64) -> [u8; HEADER_BYTES] {
        pack([salt, self.kind as u64, self.number, self.len], self.checksum)
    }

    fn decode(bytes: &[u8; HEADER_BYTES], salt: u64) -> Option<Self> {
        let ([_, kind, number, len], checksum) =
            unpack(bytes).filter(|(words, _)| words[0] == salt)?;
        let kind = [Kind::Data, Kind::End].into_iter().find(|known| *known as u64 == kind)?;
        Some(Self { kind, number, len, checksum })
    }
}

/// Reads a file's frames through a buffer.
#[derive(Clone)]
pub(crate) struct FrameReader {
    pub disk: Arc<dyn Disk>,
    name: String,
    pub file: Arc<dyn DiskFile>,
    pub header: FileHeader,
    pub size: u64,
    pub read_ahead: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
}

impl FrameReader {
    pub fn open(disk: &Arc<dyn Disk>, name: &str, magic: [u8; 8]) -> Result<Self> {
        let file = disk.open(name).context(disk, "open", name)?;
        let size = file.size().context(disk, "read", name)?;
        let mut bytes = [0; HEADER_BYTES];
        if size >= HEADER_BYTES as u64 {
            file.read_at(0, &mut bytes).context(disk, "read", name)?;
        }
        let header = unpack(&bytes).filter(|(words, _)| words[0].to_le_bytes() == magic);
        let ([_, salt, number, least_size], version) =
            header.ok_or_else(|| corrupt(disk, name, 0, "its header is damaged"))?;
        let format = match version {
            1 => Format::Standalone,
            2 => Format::ClusterMember,
            _ => return Err(Error::UnknownFormat { path: disk.path(name), version }),
        };
        if number >= NUMBER_LIMIT {
            return Err(corrupt(disk, name, 0, "its header has an impossible record number"));
        }
        let header = FileHeader { magic, format, salt, number, size: least_size };
        if size < header.size {
            return Err(corrupt(disk, name, size, "the file has been cut short"));
        }
        let (disk, name) = (Arc::clone(disk), name.into());
        Ok(Self {
            disk,
            name,
            file,
            header,
            size,
            read_ahead: 1 << 20,
            buffer: Vec::new(),
            buffer_offset: 0,
        })
    }

    /// The header of the frame at `offset`, if an undamaged one is there.
    pub fn header_at(&mut self, offset: u64) -> Result<Option<FrameHeader>> {
        let salt = self.header.salt;
        let bytes = self.bytes(offset, HEADER_BYTES as u64)?.and_then(<[u8]>::first_chunk);
        Ok(bytes.and_then(|bytes| FrameHeader::decode(bytes, salt)))
    }

    /// The frame at `offset`, if a whole and undamaged one is there.
    pub fn frame_at(&mut self, offset: u64) -> Result<Option<(FrameHeader, &[u8])>> {
        let (Some(header), salt) = (self.header_at(offset)?, self.header.salt) else {
            return Ok(None);
        };
        let is_intact =
            |payload: &&[u8]| crc32c::crc32c_append(salt as u32, payload) == header.checksum;
        let payload = self.bytes(offset + HEADER_BYTES as u64, header.len)?;
        Ok(payload.filter(is_intact).map(|payload| (header, payload)))
    }

    fn bytes(&mut self, offset: u64, len: u64) -> Result<Option<&[u8]>> {
        if offset.saturating_add(len) > self.size {
            return Ok(None);
        }
        if offset < self.buffer_offset
            || offset + len > self.buffer_offset + self.buffer.len() as u64
        {
            self.buffer.resize(len.max(self.read_ahead).min(self.size - offset) as usize, 0);
            self.buffer_offset = offset;
            self.file.read_at(offset, &mut self.buffer).context(&self.disk, "read", &self.name)?;
        }
        Ok(Some(&self.buffer[(offset - self.buffer_offset) as usize..][..len as usize]))
    }
}
