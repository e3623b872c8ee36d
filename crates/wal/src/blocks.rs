//! Writes whole blocks from aligned memory, so that they need not pass through the page cache.

use std::io;

use crate::DiskFile;

pub(crate) const BLOCK_BYTES: u64 = 4096;
/// More than this is written in several pieces.
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct BlockWriter(Vec<u8>);

impl BlockWriter {
    /// Writes the parts end to end, with zeros up to the end of a block, and syncs them.
    pub fn write(
        &mut self,
        file: &dyn DiskFile,
        mut offset: u64,
        parts: &[&[u8]],
    ) -> io::Result<()> {
        const BLOCK: usize = BLOCK_BYTES as usize;
        if self.0.is_empty() {
            self.0 = vec![0; BUFFER_BYTES + BLOCK];
        }
        let misalignment = self.0.as_ptr().addr().wrapping_neg() % BLOCK;
        let (buffer, mut len) = (&mut self.0[misalignment..][..BUFFER_BYTES], 0);
        let is_one_piece = parts.iter().map(|part| part.len()).sum::<usize>() <= BUFFER_BYTES;
        for mut part in parts.iter().copied() {
            while !part.is_empty() {
                if len == BUFFER_BYTES {
                    file.write_at(offset, &[buffer])?;
                    (offset, len) = (offset + BUFFER_BYTES as u64, 0);
                }
                let piece;
                (piece, part) = part.split_at(part.len().min(BUFFER_BYTES - len));
                buffer[len..][..piece.len()].copy_from_slice(piece);
                len += piece.len();
            }
        }
        let blocks = &mut buffer[..len.next_multiple_of(BLOCK)];
        blocks[len..].fill(0);
        if is_one_piece {
            return file.write_synced(offset, blocks);
        }
        file.write_at(offset, &[blocks]).and_then(|()| file.sync())
    }
}
