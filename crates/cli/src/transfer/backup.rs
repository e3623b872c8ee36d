//! `leasehold backup` and `leasehold restore`.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use leasehold_server::backup::{Backup, BackupWriter};
use redis::Value;

use crate::remote::{Remote, explain};

#[derive(clap::Args)]
pub struct BackupArguments {
    /// The file to write, which only its owner can read
    file: PathBuf,
    /// Overwrite the file, once the new backup is complete
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub struct RestoreArguments {
    /// A file that `leasehold backup` wrote
    file: PathBuf,
    /// The data directory to create. It must be new or empty
    #[arg(long, env = "LEASEHOLD_DIR", default_value = "leasehold-data")]
    dir: PathBuf,
}

pub fn backup(arguments: &BackupArguments) -> Result<()> {
    let BackupArguments { file, replace, remote } = arguments;
    let (shown, cannot_write) = (file.display(), || format!("cannot write {}", file.display()));
    ensure!(file != Path::new("-"), "a backup goes to a file, so that it can be synced. Name one");
    if let Ok(existing) = file.symlink_metadata() {
        ensure!(existing.is_file(), "{shown} is not a regular file");
        ensure!(*replace, "{shown} exists. Choose another name, or pass --replace");
    }
    let folder = file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let draft = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;

    let mut server = remote.connect()?;
    let mut ask =
        |step| redis::cmd("BACKUP").arg(step).query::<Value>(&mut server).map_err(explain);
    ask("BEGIN").context("the server did not begin a backup")?;
    let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template("{bytes}")?);
    let mut writer = BackupWriter::new(progress.wrap_write(BufWriter::new(&draft)))?;
    let point = loop {
        let (keys, log, point): (Vec<u8>, Vec<u8>, Option<[i64; 3]>) =
            redis::from_redis_value(ask("NEXT").context("the backup was cut off")?)?;
        writer.write_step(&keys, &log).with_context(cannot_write)?;
        if let Some(point) = point {
            break point;
        }
    };
    writer.finish(point).and_then(|mut out| out.flush()).with_context(cannot_write)?;
    progress.finish_and_clear();

    draft.as_file().sync_all().with_context(cannot_write)?;
    let kept = if *replace { draft.persist(file) } else { draft.persist_noclobber(file) };
    kept.with_context(cannot_write)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
    Ok(writeln!(std::io::stdout(), "Wrote {} to {shown}", HumanBytes(progress.position()))?)
}

pub fn restore(RestoreArguments { file, dir }: &RestoreArguments) -> Result<()> {
    let check = || {
        ensure!(file.metadata()?.is_file(), "it is read twice, so it must be a regular file");
        Backup::check(BufReader::new(File::open(file)?))
    };
    let backup = check().with_context(|| format!("cannot restore from {}", file.display()))?;
    let taken = SystemTime::UNIX_EPOCH + Duration::from_millis(backup.wall_millis().max(0) as u64);
    let fence =
        backup.restore(dir).with_context(|| format!("cannot restore into {}", dir.display()))?;
    Ok(writeln!(
        std::io::stdout(),
        "Restored the backup of {} into {}. Fences go on from {fence}.\n\
         It lacks any lock taken since. Wait out the longest lease before you let clients in.",
        humantime::format_rfc3339_seconds(taken),
        dir.display()
    )?)
}
