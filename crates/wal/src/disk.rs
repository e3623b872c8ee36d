//! The few file operations that the log needs, so that tests can fake them.

use std::fs::{self, File, TryLockError};
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Dir, DirEntry, Mode, OFlags, StatxFlags};
use rustix::io::ReadWriteFlags;

use crate::blocks::BLOCK_BYTES;
use crate::{Error, Result, give_way};

/// One directory. Changes to its names are durable only after `sync`.
pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self, name: &str) -> PathBuf;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Creates a file, or empties one that exists.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// One file. Changes to its bytes and size are durable only after `sync`.
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes the parts end to end.
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes the next reads come from the disk and not from the page cache.
    fn drop_cache(&self) -> io::Result<()>;

    /// Empties the file in steps if it has no name left. Closing it would do that in one go, and
    /// hold up the log's syncs.
    fn free_if_unnamed(&self) -> io::Result<()> {
        Ok(())
    }

    /// Promises that all further calls write whole blocks, from memory that is aligned to a block.
    fn expect_only_blocks(&self) -> io::Result<()> {
        Ok(())
    }

    /// Writes bytes and makes them durable, though not necessarily any earlier write.
    fn write_synced(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_at(offset, &[bytes]).and_then(|()| self.sync())
    }
}

/// A real directory, locked against other processes while it lives.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    /// The lock is on the directory itself, so there is no lock file to delete by mistake.
    handle: File,
}

impl Directory {
    /// Opens and locks the directory, creating it for its owner alone if need be.
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let failed = |action| move |cause| Error::Io { action, path: path.into(), cause };
        let path = std::path::absolute(path).map_err(failed("find"))?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .map_err(failed("create"))?;
        for parent in path.ancestors().skip(1).take(missing) {
            File::open(parent).and_then(|parent| parent.sync_all()).map_err(failed("create"))?;
        }
        let handle = File::open(&path).map_err(failed("open"))?;
        match handle.try_lock() {
            Ok(()) => Ok(Arc::new(Self { path, handle })),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(path)),
            Err(TryLockError::Error(cause)) => Err(failed("lock")(cause)),
        }
    }

    /// Names are taken from the handle, so that a directory put in this one's place is never touched.
    fn open_with(&self, name: &str, flags: OFlags) -> io::Result<Arc<dyn DiskFile>> {
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?;
        Ok(Arc::new(File::from(file)))
    }
}

impl Disk for Directory {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: DirEntry| entry.file_name().to_string_lossy().into_owned();
        Dir::read_from(&self.handle)?.map(|entry| Ok(name(entry?))).collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.open_with(name, OFlags::CREATE | OFlags::TRUNC)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.open_with(name, OFlags::empty())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.handle, from, &self.handle, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.handle, name, AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, mut offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let parts = parts.iter().filter(|part| !part.is_empty());
        let mut slices: Vec<_> = parts.map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, rest, offset))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cache(&self) -> io::Result<()> {
        Ok(rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?)
    }

    fn free_if_unnamed(&self) -> io::Result<()> {
        const STEP_BYTES: u64 = 8 << 20;
        let status = self.metadata()?;
        if status.nlink() == 0 {
            for step in (0..status.len() / STEP_BYTES).rev() {
                self.set_len(step * STEP_BYTES)?;
                give_way();
            }
        }
        Ok(())
    }

    /// Bypasses the page cache, if the file system says that it can for blocks of our size.
    fn expect_only_blocks(&self) -> io::Result<()> {
        let fits = |alignment: u32| (1..=BLOCK_BYTES).contains(&alignment.into());
        let status = rustix::fs::statx(self, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN);
        if status.is_ok_and(|it| fits(it.stx_dio_mem_align) && fits(it.stx_dio_offset_align)) {
            rustix::fs::fcntl_setfl(self, OFlags::DIRECT)?;
        }
        Ok(())
    }

    /// One call, and on a disk that can force a write through its cache, one request.
    fn write_synced(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let write =
            || rustix::io::pwritev2(self, &[IoSlice::new(bytes)], offset, ReadWriteFlags::DSYNC);
        match rustix::io::retry_on_intr(write)? {
            all if all == bytes.len() => Ok(()),
            some => {
                self.write_all_at(&bytes[some..], offset + some as u64).and_then(|()| self.sync())
            }
        }
    }
}
