//! What can go wrong with a data directory, each with the way out.

use std::io;
use std::path::PathBuf;

pub type Result<T = ()> = std::result::Result<T, Error>;

const RESTORE: &str = "The files are left as they were. Restore the directory from a backup, or \
    move it aside and start empty once the longest lease has run out";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}. {}", path.display(), advice(cause))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "the data directory {} is in use by another Leasehold process. Stop that one, or choose \
         another directory with --dir", .0.display()
    )]
    InUse(PathBuf),
    #[error("{} is corrupt at offset {offset}: {reason}. {RESTORE}", path.display())]
    Corrupt { path: PathBuf, offset: u64, reason: String },
    #[error("{} is missing. {RESTORE}", .0.display())]
    Missing(PathBuf),
    #[error(
        "{} is in format {version}, and this Leasehold reads formats 1 and 2. Run the \
         version that wrote it, or a later one", path.display()
    )]
    UnknownFormat { path: PathBuf, version: u32 },
}

fn advice(cause: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            "The disk is full. Free some space and start again; no acknowledged write is lost"
        }
        PermissionDenied | ReadOnlyFilesystem | NotADirectory | AlreadyExists => {
            "Give --dir a directory that this user can write to"
        }
        NotFound => "Was the data directory removed? Check --dir and start again",
        _ => "Check the disk and start again; no acknowledged write is lost",
    }
}
