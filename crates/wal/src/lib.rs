//! A write-ahead log with snapshots. Payloads are opaque and numbered from one.
//!
//! A record is on disk when `Log::append` returns, and `recover` gives back every such record or
//! says which file is damaged. docs/storage.md describes the files.

mod blocks;
mod disk;
mod error;
#[cfg(feature = "fake")]
pub mod fake;
mod frame;
mod layout;
mod log;
mod mark;
mod recovery;
mod segment;
mod snapshot;

pub use disk::{Directory, Disk, DiskFile};
pub use error::{Error, Result};
pub use layout::erase;
pub use log::{Appended, Log, Position};
pub use recovery::{Recovered, Replay, recover};
pub use snapshot::{Compactor, SnapshotReader, format_of};

/// What a directory's payloads are. It is the version in the snapshot's header, so publishing a
/// snapshot changes it in one step. Logs are framed alike in both, and always say 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Standalone = 1,
    ClusterMember = 2,
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The size of a log file. A record larger than this gets a larger file.
    pub segment_bytes: u64,
    /// The least log that makes a snapshot due.
    pub min_log_bytes: u64,
    /// Whether records are read back while the log grows, and so belong in the page cache.
    pub is_read_back: bool,
    /// Salts the checksums. Clients must not be able to guess it.
    pub seed: u64,
}

impl Options {
    pub fn new(seed: u64) -> Self {
        Self { segment_bytes: 8 << 20, min_log_bytes: 32 << 20, is_read_back: false, seed }
    }
}

/// Slow work calls this between its steps. On a shared core, the kernel alone would let it keep
/// replies waiting for several milliseconds.
fn give_way() {
    std::thread::yield_now();
}
