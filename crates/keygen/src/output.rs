//! Where results go. A file appears whole or not at all, and only its owner can ever read it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Runs `fill` on the file at `path`, or on standard output.
pub fn write<T>(
    path: Option<&Path>,
    replace: bool,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let Some(path) = path else { return buffered(io::stdout().lock(), fill) };
    if let Ok(found) = path.symlink_metadata() {
        ensure!(found.is_file(), "{path:?} is a link, a directory or a device. Name a plain file");
        ensure!(replace, "{path:?} exists. Pass --force to replace it");
    }
    let cannot_write = || format!("cannot write {path:?}");
    let absolute = std::path::absolute(path).with_context(cannot_write)?;
    let directory = absolute.parent().with_context(cannot_write)?;

    // The draft is created with mode 0600, and a rename never follows a link at its target.
    let mut draft = tempfile::NamedTempFile::new_in(directory).with_context(cannot_write)?;
    let result = buffered(&mut draft, fill)?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    let placed = if replace { draft.persist(path) } else { draft.persist_noclobber(path) };
    placed.map_err(|failure| failure.error).with_context(cannot_write)?;
    File::open(directory).and_then(|it| it.sync_all()).with_context(cannot_write)?;
    Ok(result)
}

fn buffered<T>(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::new(out);
    let result = fill(&mut out)?;
    out.flush()?;
    Ok(result)
}
