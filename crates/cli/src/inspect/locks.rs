//! `leasehold locks` and `leasehold break`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use leasehold_doctor::native::{Holder, Listing, Lock, Query};
use leasehold_doctor::{Text, plural, span};

use super::{Common, table};

/// Naming a lock's holder takes a scan of the history, so a longer list goes without.
const MOST_IDENTIFIED: usize = 1000;

pub(super) const HEADER: [&str; 6] = ["KEY", "MODE", "HOLDER", "AGE", "LEFT", "WAITING"];

#[derive(clap::Args)]
pub struct List {
    /// Only keys that match this glob, such as 'order:*'
    #[arg(default_value = "*")]
    pattern: OsString,
    /// Only locks that have waiters, longest queue first
    #[arg(long)]
    queued: bool,
    /// The most locks to list
    #[arg(long, default_value = "100")]
    limit: NonZeroUsize,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Break {
    /// The lock's key. Any plain string counts as a lock, and is deleted
    key: OsString,
    #[command(flatten)]
    common: Common,
}

pub(super) fn list(arguments: &List) -> Result<()> {
    let List { pattern, queued, limit, common } = arguments;
    let mut connection = common.remote.connect()?;
    let (pattern, limit) = (pattern.as_bytes(), limit.get());
    let query = Query { pattern, limit, queued: *queued, most_scanned: usize::MAX };
    let mut listing = Listing::read(&mut connection, query)?;
    for lock in listing.locks.iter_mut().take(MOST_IDENTIFIED) {
        lock.identify_holders(&mut connection)?;
    }
    common.print(&listing, || {
        let mut rows = table(HEADER, listing.locks.iter().flat_map(rows));
        if !listing.locks.iter().all(Lock::is_known) {
            rows += "\n\nA `string` expires, but is not known to be a lock.";
        }
        match listing.complete {
            true if listing.locks.is_empty() => "No locks.".into(),
            true => rows,
            false => format!("{rows}\n\nThere may be more. Give a pattern, or a higher --limit."),
        }
    })
}

/// One for each holder.
pub(super) fn rows(lock: &Lock) -> Vec<[String; 6]> {
    let mode = match lock.limit {
        Some(limit) => format!("{} {}/{limit}", lock.mode, lock.holders.len()),
        None => lock.mode.clone(),
    };
    let waiting =
        lock.waiters.first().map(|it| format!("{}, for {}", lock.waiters.len(), span(it.waited)));
    let row = |holder: Option<&Holder>| {
        let left = holder.map(|it| it.ttl.map_or("for ever".into(), span));
        let (name, age) = (holder.and_then(Holder::name), holder.and_then(|it| it.age).map(span));
        [Some(lock.key.to_string()), Some(mode.clone()), name, age, left, waiting.clone()]
            .map(|cell| cell.unwrap_or("-".into()))
    };
    (0..lock.holders.len().max(1)).map(|at| row(lock.holders.get(at))).collect()
}

pub(super) fn break_lock(Break { key, common }: &Break) -> Result<()> {
    let removed: u64 =
        redis::cmd("LOCK.BREAK").arg(key.as_bytes()).query(&mut common.remote.connect()?)?;
    let key = Text::from(key.as_bytes());
    common.print(&serde_json::json!({ "key": key, "removed": removed }), || match removed {
        0 => format!("Nobody holds {key}."),
        _ => format!(
            "Removed {} from {key}. Work under that lease may still be running.",
            plural(removed, "holder")
        ),
    })
}
