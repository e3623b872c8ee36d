//! The backup file, and making a data directory of one. docs/backup.md describes the format.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use leasehold_node::{BackupPoint, Record};
use leasehold_wal::{Directory, Disk, Format, Options};

use crate::machine;

const MAGIC: [u8; 8] = *b"LEASEBAK";
const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Keys = 1,
    Log = 2,
    End = 3,
}

/// Each frame's checksum covers all the frames up to it, so that none can be lost or moved.
pub struct BackupWriter<W> {
    out: W,
    checksum: u32,
}

impl<W: Write> BackupWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { out, checksum: 0 })
    }

    /// Takes the two runs of effects in a reply to `BACKUP NEXT`.
    pub fn write_step(&mut self, keys: &[u8], log: &[u8]) -> io::Result<()> {
        self.write_frame(Kind::Keys, keys)?;
        self.write_frame(Kind::Log, log)
    }

    /// Takes the three numbers in the last reply.
    pub fn finish(mut self, point: [i64; 3]) -> io::Result<W> {
        self.write_frame(Kind::End, point.map(i64::to_le_bytes).as_flattened())?;
        Ok(self.out)
    }

    fn write_frame(&mut self, kind: Kind, payload: &[u8]) -> io::Result<()> {
        let head = [&[kind as u8][..], &(payload.len() as u64).to_le_bytes()].concat();
        self.checksum = crc32c::crc32c_append(crc32c::crc32c_append(self.checksum, &head), payload);
        [&head, payload, &self.checksum.to_le_bytes()]
            .iter()
            .try_for_each(|it| self.out.write_all(it))
    }
}

/// Passes each frame to `visit`, and returns the point that the last one gives.
fn read(
    file: &mut (impl Read + Seek),
    mut visit: impl FnMut(Kind, Vec<u8>) -> Result<()>,
) -> Result<BackupPoint> {
    file.rewind()?;
    let mut take = |len: u64| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.by_ref().take(len).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 == len, "it is cut short or damaged");
        Ok(bytes)
    };
    ensure!(take(8).is_ok_and(|magic| magic == MAGIC), "it is not a Leasehold backup");
    ensure!(take(4)? == VERSION.to_le_bytes(), "a later version of Leasehold wrote it");
    let mut checksum = 0;
    loop {
        let head = take(9)?;
        let payload = take(u64::from_le_bytes(head[1..].try_into()?))?;
        checksum = crc32c::crc32c_append(crc32c::crc32c_append(checksum, &head), &payload);
        ensure!(take(4)? == checksum.to_le_bytes(), "it is damaged");
        match (head[0], payload.as_chunks()) {
            (1, _) => visit(Kind::Keys, payload)?,
            (2, _) => visit(Kind::Log, payload)?,
            (3, (&[fence, time, offset], [])) => {
                let (last_fence, server_millis) =
                    (u64::from_le_bytes(fence), u64::from_le_bytes(time));
                return Ok(BackupPoint {
                    last_fence,
                    server_millis,
                    wall_offset: i64::from_le_bytes(offset),
                });
            }
            _ => bail!("it is damaged"),
        }
    }
}

/// A backup whose checksums have all been checked.
pub struct Backup<F> {
    file: F,
    point: BackupPoint,
}

impl<F: Read + Seek> Backup<F> {
    pub fn check(mut file: F) -> Result<Self> {
        let point = read(&mut file, |_, _| Ok(()))?;
        Ok(Self { file, point })
    }

    /// When it was finished, in milliseconds since 1970.
    pub fn wall_millis(&self) -> i64 {
        self.point.server_millis as i64 + self.point.wall_offset
    }

    /// Makes a data directory, and returns the number that its fences go on from.
    pub fn restore(self, dir: &Path) -> Result<u64> {
        let ([seed], now) = (machine::random()?, machine::read_clocks());
        self.restore_onto(Directory::open(dir)?, Options::new(seed), now.wall_micros)
    }

    /// Fills an empty directory. The old server went on granting after the backup, and the wall
    /// clock, `wall_micros`, is the best bound on those fences. Returns the raised counter.
    pub fn restore_onto(
        mut self,
        disk: Arc<dyn Disk>,
        options: Options,
        wall_micros: i64,
    ) -> Result<u64> {
        let names = disk.list().context("cannot list the directory")?;
        ensure!(
            names.iter().all(|name| matches!(&**name, "." | ".." | "lost+found")),
            "the directory is not empty. Choose a new one with --dir"
        );
        let point = self.point.raised_to(wall_micros);
        let mut files = leasehold_wal::recover(disk, options, |_| Ok(()))?;
        // Until the snapshot is there, no server will take this for a directory with no keys.
        files.compactor.mark(1)?;
        for wanted in [Kind::Keys, Kind::Log] {
            read(&mut self.file, |kind, effects| {
                if kind == wanted && !effects.is_empty() {
                    files.compactor.write_chunk(&Record::restored(point, effects).parts())?;
                }
                Ok(())
            })?;
        }
        files.compactor.publish(Format::Standalone, 0, 0)?;
        files.log.append(1, &Record::restored(point, Vec::new()).parts(), 0)?;
        Ok(point.last_fence)
    }
}
