//! The backup file, and making a data directory of one. docs/backup.md describes the format.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use crc32c::Crc32cWriter;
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

const CUT_SHORT: &str = "it is cut short or damaged";

fn take<const N: usize>(file: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    match file.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => bail!(CUT_SHORT),
        outcome => Ok(outcome.map(|()| bytes)?),
    }
}

/// Passes each frame of the `wanted` kind to `visit`, and returns the point that the last frame
/// gives. No other is held in memory, since a damaged length could take in the rest of the file.
fn read(
    file: &mut (impl Read + Seek),
    wanted: Option<Kind>,
    mut visit: impl FnMut(Vec<u8>) -> Result<()>,
) -> Result<BackupPoint> {
    file.rewind()?;
    ensure!(take(file).is_ok_and(|magic| magic == MAGIC), "it is not a Leasehold backup");
    ensure!(take(file)? == VERSION.to_le_bytes(), "a later version of Leasehold wrote it");
    let mut checksum = 0;
    loop {
        let head @ [kind, len @ ..] = take::<9>(file)?;
        let len = u64::from_le_bytes(len);
        let kind = match (kind, len) {
            (1, _) => Kind::Keys,
            (2, _) => Kind::Log,
            (3, 24) => Kind::End,
            _ => bail!("it is damaged"),
        };
        let (mut payload, mut sink) = (Vec::new(), io::sink());
        let is_kept = kind == Kind::End || Some(kind) == wanted;
        let out: &mut dyn Write = if is_kept { &mut payload } else { &mut sink };
        let mut out = Crc32cWriter::new_with_seed(out, crc32c::crc32c_append(checksum, &head));
        ensure!(io::copy(&mut file.by_ref().take(len), &mut out)? == len, CUT_SHORT);
        checksum = out.crc32c();
        ensure!(take(file)? == checksum.to_le_bytes(), "it is damaged");
        if kind == Kind::End {
            let words = std::array::from_fn(|at| u64::from_le_bytes(payload.as_chunks().0[at]));
            return BackupPoint::stored(words).context("its fence or its time is out of range");
        } else if !payload.is_empty() {
            visit(payload)?;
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
        let point = read(&mut file, None, |_| Ok(()))?;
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
        self,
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
        // Whatever cannot be erased still makes a server refuse the directory.
        self.write(Arc::clone(&disk), options, point)
            .inspect_err(|_| _ = leasehold_wal::erase(&disk))?;
        Ok(point.last_fence)
    }

    fn write(mut self, disk: Arc<dyn Disk>, options: Options, point: BackupPoint) -> Result<()> {
        let mut files = leasehold_wal::recover(disk, options, |_| Ok(()))?;
        // Until the snapshot is there, no server will take this for a directory with no keys.
        files.compactor.mark(1)?;
        for wanted in [Kind::Keys, Kind::Log] {
            read(&mut self.file, Some(wanted), |effects| {
                Ok(files.compactor.write_chunk(&Record::restored(point, effects).parts())?)
            })?;
        }
        files.compactor.publish(Format::Standalone, 0, 0)?;
        files.log.append(1, &Record::restored(point, Vec::new()).parts(), 0)?;
        Ok(())
    }
}
