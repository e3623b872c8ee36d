//! Opening a directory: the snapshot, then the log after it.

use std::sync::Arc;

use crate::layout::{self, Context, Listing, MARK, SNAPSHOT, corrupt};
use crate::segment::{self, Segment};
use crate::snapshot::{self, Coverage};
use crate::{Compactor, Disk, DiskFile, Error, Log, Options, Position, Result, mark};

/// Something that was stored, in the order in which to apply it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replay<'a> {
    SnapshotChunk(&'a [u8]),
    Record { number: u64, position: Position, payload: &'a [u8] },
}

pub struct Recovered {
    pub log: Log,
    pub compactor: Compactor,
    /// The number of the last record, or zero in a new directory.
    pub last: u64,
}

/// Passes all that is stored to `visit`, whose error says why a payload makes no sense.
///
/// A torn tail is not cut off here: the next append overwrites it. Until then a crash could bring
/// it back, so append a record before acting on what was recovered.
pub fn recover(
    disk: Arc<dyn Disk>,
    options: Options,
    mut visit: impl FnMut(Replay<'_>) -> std::result::Result<(), String>,
) -> Result<Recovered> {
    let mut salts = fastrand::Rng::with_seed(options.seed);
    // The last process may have died between a rename and the sync after it.
    disk.sync().context(&disk, "sync", "")?;
    let listing = Listing::read(&disk)?;
    for name in [layout::UNFINISHED_SNAPSHOT, layout::UNFINISHED_SEGMENT, layout::UNFINISHED_SPARE]
    {
        if listing.has(name) {
            disk.remove(name).context(&disk, "remove", name)?;
        }
    }

    let has_snapshot = listing.has(SNAPSHOT);
    let mut coverage = Coverage::default();
    if has_snapshot {
        coverage = snapshot::read(&disk, |chunk| visit(Replay::SnapshotChunk(chunk)))?;
    }
    if listing.has(MARK) {
        coverage.through = coverage.through.max(mark::read(&disk)?);
    }
    let (segment, log_bytes) = match listing.split_segments(coverage.after).1 {
        [] if !has_snapshot && !listing.has(MARK) => {
            segment::ensure_spare(&disk, options.segment_bytes)?;
            (Segment::create(&disk, 1, salts.u64(..), options.segment_bytes)?, 0)
        }
        [first, ..] if !has_snapshot && *first > 1 => {
            return Err(Error::Missing(disk.path(SNAPSHOT)));
        }
        live => replay_log(&disk, live, coverage, visit)?,
    };

    let mut compactor = Compactor::new(disk.clone(), options, salts.fork());
    if !listing.has(MARK) {
        disk.create(MARK).and_then(|_| disk.sync()).context(&disk, "create", MARK)?;
    }
    compactor.retire_log(coverage.after)?;
    let last = segment.next - 1;
    Ok(Recovered {
        log: Log::new(disk, options, salts, segment, coverage.bytes + log_bytes)?,
        compactor,
        last,
    })
}

/// Returns the last segment, and the size of the log.
fn replay_log(
    disk: &Arc<dyn Disk>,
    live: &[u64],
    coverage: Coverage,
    mut visit: impl FnMut(Replay<'_>) -> std::result::Result<(), String>,
) -> Result<(Segment, u64)> {
    let missing = |first| Error::Missing(disk.path(&layout::segment_name(first)));
    let (Some(&start), Some(&newest)) = (live.first(), live.last()) else {
        return Err(Error::Missing(disk.path("log-*")));
    };
    if start > coverage.after + 1 {
        return Err(missing(coverage.after + 1));
    }
    // The page cache can show bytes that never reached the disk, and after a failed sync Linux
    // marks them clean. So sync what can be synced, and then believe only the disk.
    let name = layout::segment_name(newest);
    let settle = |file: Arc<dyn DiskFile>| file.sync().and_then(|()| file.drop_cache());
    disk.open(&name).and_then(settle).context(disk, "sync", &name)?;

    let (mut first, mut log_bytes) = (start, 0);
    let mut successors = live[1..].iter().copied();
    loop {
        let (segment, ended) =
            Segment::read(disk, first, |number, position, payload| match number {
                _ if number <= coverage.after => Ok(()),
                _ => visit(Replay::Record { number, position, payload }),
            })?;
        log_bytes += segment.offset;
        match successors.next() {
            Some(next) if next == segment.next => first = next,
            _ if ended => return Err(missing(segment.next)),
            None if segment.next > coverage.through => return Ok((segment, log_bytes)),
            _ => {
                let name = layout::segment_name(first);
                return Err(corrupt(
                    disk,
                    &name,
                    segment.offset,
                    "a record that was synced is damaged",
                ));
            }
        }
    }
}
