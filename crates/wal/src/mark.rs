//! A note, outside the log, of how far the log is known to go.
//!
//! Damage at the end of the log looks just like a torn write, and a deleted log like a new
//! directory. The mark tells them apart. It may lag, and a damaged one is ignored.

use std::sync::Arc;

use crate::frame::{FileHeader, FrameReader};
use crate::layout::{Context, MARK};
use crate::{Disk, Error, Format, Result};

const MAGIC: [u8; 8] = *b"LEASEMRK";

/// Record `last` must already be on disk.
pub(crate) fn write(disk: &Arc<dyn Disk>, last: u64) -> Result {
    let header =
        FileHeader { magic: MAGIC, format: Format::Standalone, salt: 0, number: last, size: 0 }
            .encode();
    let written =
        disk.open(MARK).and_then(|file| file.write_at(0, &[&header]).and_then(|()| file.sync()));
    written.context(disk, "write", MARK)
}

pub(crate) fn read(disk: &Arc<dyn Disk>) -> Result<u64> {
    match FrameReader::open(disk, MARK, MAGIC) {
        Err(Error::Corrupt { .. }) => Ok(0),
        reader => Ok(reader?.header.number),
    }
}
