//! The snapshot file: writing a new one, and reading the current one.
//!
//! A snapshot is taken while commands run, so it also holds some effects of later records. Those
//! have all committed, and a node serves only once it has applied them, so Raft can treat it as
//! standing at the entry where it began.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use leasehold_wal::{Compactor, Disk, Format, SnapshotReader};
use tokio::sync::{OwnedMutexGuard, watch};

use crate::format::{self, Progress, Trailer};
use crate::journal::Journal;
use crate::seam::Outbox;
use crate::store::Contents;
use crate::types::Identity;
use crate::{NodeId, Platform};

/// A published snapshot, and a place in it.
#[derive(Clone)]
pub(crate) struct Stored {
    pub reader: SnapshotReader,
    /// Its count of chunks goes down as they are read.
    pub trailer: Trailer,
}

/// What openraft passes around as a snapshot's data.
pub enum Data {
    Nothing,
    Stored(Box<Stored>),
    Received(Draft, Box<Progress>),
}

/// The one unfinished snapshot. While it is held, the current one does not change.
pub struct Draft(OwnedMutexGuard<Pen>);

struct Pen {
    compactor: Compactor,
    chunks: u64,
}

pub(crate) struct Snapshots {
    pub id: NodeId,
    pub identity: Identity,
    /// Set to its sender's term whenever a snapshot begins to arrive. Whoever has the draft and is
    /// waiting for a chunk gives it up then, as that chunk may never come.
    pub arrivals: watch::Sender<u64>,
    pen: Arc<tokio::sync::Mutex<Pen>>,
    /// `None` while the directory is still a standalone server's.
    current: Mutex<Option<Stored>>,
    journal: Journal,
    disk: Arc<dyn Disk>,
    platform: Arc<dyn Platform>,
    outbox: Outbox,
}

impl Draft {
    fn blank(mut pen: OwnedMutexGuard<Pen>) -> Self {
        pen.compactor.discard_chunks();
        pen.chunks = 0;
        Self(pen)
    }
}

impl Snapshots {
    pub fn new(
        id: NodeId,
        contents: Contents,
        compactor: Compactor,
        journal: Journal,
        disk: Arc<dyn Disk>,
        platform: Arc<dyn Platform>,
        outbox: Outbox,
    ) -> Self {
        let (identity, current, chunks) = match contents {
            Contents::Member(stored) => {
                journal.note_snapshot(stored.reader.after());
                (stored.trailer.identity, Some(*stored), 0)
            }
            Contents::Standalone { chunks } => (Identity(platform.random()), None, chunks),
        };
        let (pen, current) = (Arc::new(Pen { compactor, chunks }.into()), Mutex::new(current));
        Self {
            id,
            identity,
            arrivals: Default::default(),
            pen,
            current,
            journal,
            disk,
            platform,
            outbox,
        }
    }

    pub fn current(&self) -> Option<Stored> {
        self.current.lock().expect("a panic aborts").clone()
    }

    pub async fn draft(&self) -> Draft {
        Draft::blank(self.resume_draft().await.0)
    }

    pub fn try_draft(&self) -> Option<Draft> {
        Arc::clone(&self.pen).try_lock_owned().ok().map(Draft::blank)
    }

    /// The draft with the chunks that it was opened with.
    pub async fn resume_draft(&self) -> Draft {
        Draft(Arc::clone(&self.pen).lock_owned().await)
    }

    pub async fn write(&self, mut draft: Draft, chunk: Bytes) -> io::Result<Draft> {
        draft.0.chunks += 1;
        self.on_disk(move || draft.0.compactor.write_chunk(&[&chunk]).map(|()| draft)).await
    }

    pub async fn publish(&self, mut draft: Draft, progress: Progress) -> io::Result<Stored> {
        let is_adopting = self.current().is_none();
        // The first one must be published before the journal writes anything.
        let (after, through) = match self.journal.synced() {
            last if is_adopting => (last, last),
            _ => self.journal.checkpoint(progress.last).await,
        };
        let (chunks, written, disk) = (draft.0.chunks, self.platform.now(), Arc::clone(&self.disk));
        let trailer = Trailer { id: self.id, identity: self.identity, progress, chunks, written };
        let finish = move || {
            draft.0.compactor.write_chunk(&[&format::encode(&trailer)])?;
            draft.0.compactor.publish(Format::ClusterMember, after, through)?;
            draft.0.chunks = 0;
            Ok((Stored { reader: SnapshotReader::open(&disk)?, trailer }, draft))
        };
        let (stored, _draft) = self.on_disk(finish).await?;
        self.journal.note_snapshot(after);
        *self.current.lock().expect("a panic aborts") = Some(stored.clone());
        Ok(stored)
    }

    /// The next chunk, and the rest of the snapshot.
    pub async fn next_chunk(&self, mut stored: Stored) -> io::Result<Option<(Bytes, Stored)>> {
        let Some(left) = stored.trailer.chunks.checked_sub(1) else { return Ok(None) };
        stored.trailer.chunks = left;
        let read = move || {
            let chunk = stored.reader.next_chunk()?.map(Bytes::copy_from_slice);
            Ok(Some((chunk.expect("the trailer counts the chunks"), stored)))
        };
        self.on_disk(read).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> leasehold_wal::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.platform.blocking(work).await.map_err(|error| self.outbox.fail(error))
    }
}
