//! Opening a member's data directory.

use std::sync::Arc;

use bytes::Bytes;
use leasehold_wal::{Disk, Error, Options, Recovered, Replay, SnapshotReader};

use crate::format::{self, Trailer};
use crate::journal::Index;
use crate::snapshots::Stored;

/// A directory that has been read, and that nothing has been written to yet.
pub struct Store {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) files: Recovered,
    pub(crate) index: Index,
    pub(crate) contents: Contents,
}

pub(crate) enum Contents {
    Member(Box<Stored>),
    /// A standalone server's data is in this many chunks of an unfinished snapshot.
    Standalone {
        chunks: u64,
    },
}

impl Store {
    /// Opens a directory in `Format::ClusterMember`.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Self, Error> {
        // A follower that has fallen behind is sent records from the files.
        let options = Options { is_read_back: true, ..options };
        let (mut index, mut last_chunk) = (Index::new(options), Vec::new());
        let mut chunks = 0;
        let files = leasehold_wal::recover(Arc::clone(&disk), options, |stored| match stored {
            Replay::SnapshotChunk(chunk) => {
                chunk.clone_into(&mut last_chunk);
                chunks += 1;
                Ok(())
            }
            Replay::Record { number, position, payload } => index.replay(number, position, payload),
        })?;
        let corrupt = |reason| Error::Corrupt { path: disk.path("snapshot"), offset: 0, reason };
        let trailer: Trailer = format::decode(&mut Bytes::from(last_chunk)).map_err(corrupt)?;
        if trailer.chunks != chunks - 1 {
            return Err(corrupt("its trailer miscounts its chunks".into()));
        }
        index.finish_replay(trailer.progress.last).map_err(corrupt)?;
        let stored = Stored { reader: SnapshotReader::open(&disk)?, trailer };
        Ok(Self { disk, files, index, contents: Contents::Member(stored.into()) })
    }

    /// Takes over a standalone server's directory, or a new one. The caller has written the data,
    /// if there is any, as `chunks` chunks. The directory stays as it was until the cluster forms.
    pub fn adopt(disk: Arc<dyn Disk>, options: Options, files: Recovered, chunks: u64) -> Self {
        Self { disk, files, index: Index::new(options), contents: Contents::Standalone { chunks } }
    }
}
