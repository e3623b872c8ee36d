//! The names in a data directory, and operations on them whose errors name the file.

use std::io;
use std::sync::Arc;

use crate::{Disk, Error, Result};

pub(crate) const MARK: &str = "mark";
pub(crate) const SNAPSHOT: &str = "snapshot";
pub(crate) const UNFINISHED_SNAPSHOT: &str = "snapshot.unfinished";
/// A segment that is getting its header.
pub(crate) const UNFINISHED_SEGMENT: &str = "log.unfinished";
/// A spare that is being filled with zeros.
pub(crate) const UNFINISHED_SPARE: &str = "spare.unfinished";

const SEGMENT_PREFIX: &str = "log-";
const SPARE_PREFIX: &str = "spare-";

pub(crate) fn segment_name(first: u64) -> String {
    format!("{SEGMENT_PREFIX}{first:020}")
}

pub(crate) fn spare_name(number: u64) -> String {
    format!("{SPARE_PREFIX}{number:020}")
}

/// What a directory holds. Files with other names are left alone.
pub(crate) struct Listing {
    pub names: Vec<String>,
    /// The number of each segment's first record, in order.
    pub segments: Vec<u64>,
    pub spares: Vec<u64>,
}

impl Listing {
    pub fn read(disk: &Arc<dyn Disk>) -> Result<Self> {
        let names = disk.list().context(disk, "list", "")?;
        let numbered = |prefix| {
            let digits = names.iter().filter_map(|name| name.strip_prefix(prefix));
            let digits = digits.filter(|digits| digits.len() == 20);
            let mut numbers: Vec<u64> = digits.filter_map(|digits| digits.parse().ok()).collect();
            numbers.sort_unstable();
            numbers
        };
        Ok(Self { segments: numbered(SEGMENT_PREFIX), spares: numbered(SPARE_PREFIX), names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|other| other == name)
    }

    /// Splits the segments into those that a snapshot taken after record `after` has made
    /// obsolete, and the rest.
    pub fn split_segments(&self, after: u64) -> (&[u64], &[u64]) {
        let obsolete = self.segments.iter().skip(1).take_while(|first| **first <= after + 1);
        self.segments.split_at(obsolete.count())
    }
}

pub(crate) trait Context<T> {
    fn context(self, disk: &Arc<dyn Disk>, action: &'static str, name: &str) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, disk: &Arc<dyn Disk>, action: &'static str, name: &str) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: disk.path(name), cause })
    }
}

/// Gives a finished file its name, durably.
pub(crate) fn publish(disk: &Arc<dyn Disk>, from: &str, to: &str) -> Result {
    disk.rename(from, to).context(disk, "rename", from)?;
    disk.sync().context(disk, "sync", "")
}

/// Removes all of a log's files. The mark goes last, so that no part is ever taken for the whole.
pub fn erase(disk: &Arc<dyn Disk>) -> Result {
    let listing = Listing::read(disk)?;
    let fixed = [SNAPSHOT, UNFINISHED_SNAPSHOT, UNFINISHED_SEGMENT, UNFINISHED_SPARE];
    let numbered =
        |name: &str| [SEGMENT_PREFIX, SPARE_PREFIX].iter().any(|it| name.starts_with(it));
    for name in listing.names.iter().filter(|name| fixed.contains(&name.as_str()) || numbered(name))
    {
        disk.remove(name).context(disk, "remove", name)?;
    }
    disk.sync().context(disk, "sync", "")?;
    if listing.has(MARK) {
        disk.remove(MARK).context(disk, "remove", MARK)?;
    }
    Ok(())
}

pub(crate) fn corrupt(
    disk: &Arc<dyn Disk>,
    name: &str,
    offset: u64,
    reason: impl ToString,
) -> Error {
    Error::Corrupt { path: disk.path(name), offset, reason: reason.to_string() }
}
