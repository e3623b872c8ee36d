//! A disk in memory that keeps only the promises a real one makes.
//!
//! When the power is cut, each sector written since its file's last sync is old, new or garbage,
//! and each change of name since the directory's last sync has happened or not.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::{Disk, DiskFile};

const SECTOR_BYTES: usize = 512;

#[derive(Debug, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty: BTreeSet<usize>,
}

/// An atomic change to the directory: a name that goes, a name that comes, or both.
#[derive(Debug)]
struct Relink {
    remove: Option<String>,
    add: Option<(String, usize)>,
}

impl Relink {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        if let Some(name) = &self.remove {
            names.remove(name);
        }
        if let Some((name, inode)) = &self.add {
            // A file has one name, even if an earlier rename of it was lost.
            names.retain(|_, other| other != inode);
            names.insert(name.clone(), *inode);
        }
    }
}

#[derive(Debug)]
struct State {
    rng: fastrand::Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced: Vec<Relink>,
    /// How many more changes succeed before all fail.
    fuse: Option<u64>,
    ignores_syncs: bool,
}

#[derive(Debug, Clone)]
pub struct FakeDisk(Arc<Mutex<State>>);

#[derive(Debug)]
struct FakeFile(FakeDisk, usize);

impl FakeDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: fastrand::Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced: Vec::new(),
            fuse: None,
            ignores_syncs: false,
        })))
    }

    /// Lets `changes` more writes, syncs and renames succeed, and fails every one after.
    pub fn fail_after(&self, changes: u64) {
        self.state().fuse = Some(changes);
    }

    /// Makes file syncs do nothing, to show that a test notices.
    pub fn ignore_syncs(&self) {
        self.state().ignores_syncs = true;
    }

    /// The process starts again and the page cache survives.
    pub fn restart_process(&self) {
        self.state().fuse = None;
    }

    /// The machine starts again with what reached the disk.
    pub fn cut_power(&self) {
        let State { rng, inodes, names, durable_names, unsynced, fuse, .. } = &mut *self.state();
        for relink in unsynced.drain(..).filter(|_| rng.bool()) {
            relink.apply(durable_names);
        }
        names.clone_from(durable_names);
        for (number, inode) in inodes.iter_mut().enumerate() {
            if !names.values().any(|named| *named == number) {
                *inode = Inode::default();
            }
            let survival = [0.0, 0.5, 0.95, 1.0][rng.usize(..4)];
            if rng.f64() < survival {
                inode.durable.resize(inode.cached.len(), 0);
            }
            for sector in std::mem::take(&mut inode.dirty) {
                if rng.f64() < survival {
                    inode.persist(sector);
                } else if rng.u8(..8) == 0 {
                    let range = inode.sector(sector);
                    rng.fill(&mut inode.durable[range]);
                }
            }
            inode.cached.clone_from(&inode.durable);
        }
        *fuse = None;
    }

    /// Damages a file's bytes in place, as a failing disk or a careless hand would.
    pub fn damage(&self, name: &str, harm: impl Fn(&mut Vec<u8>)) {
        let state = &mut *self.state();
        let inode = &mut state.inodes[state.names[name]];
        harm(&mut inode.cached);
        harm(&mut inode.durable);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let state = &mut *self.state();
        match &mut state.fuse {
            Some(0) => return Err(io::ErrorKind::StorageFull.into()),
            Some(left) => *left -= 1,
            None => {}
        }
        change(state)
    }
}

impl State {
    fn inode(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn relink(&mut self, remove: Option<&str>, add: Option<(&str, usize)>) {
        let add = add.map(|(name, inode)| (name.into(), inode));
        let relink = Relink { remove: remove.map(Into::into), add };
        relink.apply(&mut self.names);
        self.unsynced.push(relink);
    }
}

impl Inode {
    /// The part of a sector that lies within both copies.
    fn sector(&self, sector: usize) -> std::ops::Range<usize> {
        let len = self.cached.len().min(self.durable.len());
        (sector * SECTOR_BYTES).min(len)..((sector + 1) * SECTOR_BYTES).min(len)
    }

    fn persist(&mut self, sector: usize) {
        let range = self.sector(sector);
        self.durable[range.clone()].copy_from_slice(&self.cached[range]);
    }
}

impl Disk for FakeDisk {
    fn path(&self, name: &str) -> PathBuf {
        PathBuf::from("fake").join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.change(|state| {
            state.inodes.push(Inode::default());
            state.relink(None, Some((name, state.inodes.len() - 1)));
            Ok(Arc::new(FakeFile(self.clone(), state.inodes.len() - 1)) as _)
        })
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(FakeFile(self.clone(), self.state().inode(name)?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(|state| {
            state.inode(from).map(|inode| state.relink(Some(from), Some((to, inode))))
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change(|state| state.inode(name).map(|_| state.relink(Some(name), None)))
    }

    fn sync(&self) -> io::Result<()> {
        self.change(|state| {
            state.unsynced.clear();
            state.durable_names.clone_from(&state.names);
            Ok(())
        })
    }
}

impl FakeFile {
    fn with<T>(&self, access: impl FnOnce(&mut Inode) -> T) -> T {
        access(&mut self.0.state().inodes[self.1])
    }
}

impl DiskFile for FakeFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.with(|inode| inode.cached.len() as u64))
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.change(|_| Ok(()))?;
        self.with(|inode| inode.cached.resize(size as usize, 0));
        Ok(())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let range = offset as usize..offset as usize + buffer.len();
        self.with(|inode| inode.cached.get(range).map(|bytes| buffer.copy_from_slice(bytes)))
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.0.change(|_| Ok(()))?;
        let (start, bytes) = (offset as usize, parts.concat());
        let end = start + bytes.len();
        self.with(|inode| {
            inode.cached.resize(end.max(inode.cached.len()), 0);
            inode.cached[start..end].copy_from_slice(&bytes);
            inode.dirty.extend(start / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
        });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let outcome = self.0.change(|state| Ok(state.ignores_syncs));
        let forgets = self.0.state().rng.bool();
        self.with(|inode| match outcome {
            Ok(false) => {
                inode.durable.resize(inode.cached.len(), 0);
                std::mem::take(&mut inode.dirty)
                    .into_iter()
                    .for_each(|sector| inode.persist(sector));
            }
            // Linux marks pages clean after a failed sync, and goes on serving them from the cache.
            Err(_) if forgets => inode.dirty.clear(),
            _ => {}
        });
        outcome.map(drop)
    }

    fn drop_cache(&self) -> io::Result<()> {
        self.with(|inode| {
            let mut fresh = inode.durable.clone();
            fresh.resize(inode.cached.len(), 0);
            for (sector, (cached, fresh)) in
                inode.cached.chunks_mut(SECTOR_BYTES).zip(fresh.chunks(SECTOR_BYTES)).enumerate()
            {
                if !inode.dirty.contains(&sector) {
                    cached.copy_from_slice(fresh);
                }
            }
        });
        Ok(())
    }
}
