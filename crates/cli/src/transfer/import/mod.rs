//! `leasehold import`. Each key is read as it was at one instant, and appears on the destination
//! whole, with its TTL, or not at all. The source is only read.

mod destination;
mod key;
mod link;
mod report;
mod source;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use self::destination::Destination;
use self::key::{Key, Outcome, Skip};
use self::report::Report;
use self::source::Source;
use crate::remote::Remote;
use crate::units::Size;

/// How often a key is read afresh when it changes under the copy.
const ATTEMPTS: usize = 3;

/// What the small keys that travel together may weigh.
const BATCH_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The server to read. Every database is copied unless the URL names one
    #[arg(env = "LEASEHOLD_SOURCE_URL", hide_env_values = true)]
    source: String,
    #[command(flatten)]
    destination: Remote,
    /// Overwrite keys that the destination already has, even held locks
    #[arg(long)]
    replace: bool,
    /// Skip a key that has a string, field or member larger than this
    #[arg(long, default_value = "64mb", value_name = "SIZE")]
    max_value: Size,
    /// Name every skipped key, not only the first few
    #[arg(long)]
    list_skipped: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let remote = Remote { url: arguments.source.clone() };
    let mut source = Source::open(&remote, arguments.max_value.0)?;
    let mut destination = Destination::open(&arguments.destination, arguments.replace)?;

    let mut databases = source.databases()?;
    if let Some(named) = source.link.named_database {
        databases.retain(|(number, _)| *number == named);
    }
    ensure!(
        destination.link.named_database.is_none() || databases.len() <= 1,
        "the destination's URL names one database, but the source has keys in several. \
         Name a database in both URLs, or in neither"
    );
    if destination.is_behind(&mut source.link)? {
        bail!("the source and the destination are the same server");
    }

    let report = Report::new(databases.iter().map(|(_, keys)| keys).sum(), arguments.list_skipped);
    let mut import = Import { source, destination, report };
    let outcome = databases.iter().try_for_each(|(number, _)| import.database(*number));
    let status = import.report.finish();
    outcome.context("the import stopped early, and can be run again")?;
    Ok(status)
}

struct Import {
    source: Source,
    destination: Destination,
    report: Report,
}

impl Import {
    fn database(&mut self, number: i64) -> Result<()> {
        self.report.database = number;
        self.source.link.select(number)?.map_err(|refusal| self.source.link.fault(&refusal))?;
        let target = self.destination.link.named_database.unwrap_or(number);
        let has_target = self.destination.link.select(target)?.is_ok();

        let mut cursor = Some(0);
        while let Some(at) = cursor {
            let names;
            (cursor, names) = self.source.scan(at)?;
            if has_target {
                self.page(names)?;
            } else {
                names.iter().for_each(|name| self.report.record(name, Err(Skip::NoDatabase)));
            }
        }
        Ok(())
    }

    fn page(&mut self, names: Vec<Vec<u8>>) -> Result<()> {
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        for (name, found) in names.iter().zip(self.source.inspect(&names)?) {
            match found {
                Ok(key) if key.is_small() => {
                    batch_bytes += key.bytes;
                    batch.push(key);
                }
                Ok(_) => self.copy_alone(name)?,
                Err(skip) => self.settle(name, Err(skip))?,
            }
            if batch_bytes >= BATCH_BYTES {
                self.copy_together(&std::mem::take(&mut batch))?;
                batch_bytes = 0;
            }
        }
        self.copy_together(&batch)
    }

    fn copy_together(&mut self, keys: &[Key]) -> Result<()> {
        let mut whole = Vec::new();
        for (key, read) in keys.iter().zip(self.source.read_whole(keys)?) {
            match read {
                Ok(contents) => whole.push((key, contents)),
                Err(skip) => self.settle(key.name, Err(skip))?,
            }
        }
        for ((key, _), outcome) in whole.iter().zip(self.destination.write_whole(&whole)?) {
            self.report.record(key.name, outcome);
        }
        Ok(())
    }

    /// Records how a read went, or starts again if the key changed under it.
    fn settle(&mut self, name: &[u8], outcome: Outcome) -> Result<()> {
        match outcome {
            Err(Skip::Changed) => return self.copy_alone(name),
            outcome => self.report.record(name, outcome),
        }
        Ok(())
    }

    fn copy_alone(&mut self, name: &[u8]) -> Result<()> {
        let mut outcome = Err(Skip::Changed);
        for _ in 0..ATTEMPTS {
            outcome = self.copy_watched(name)?;
            self.source.unwatch()?;
            self.destination.discard_draft()?;
            if outcome != Err(Skip::Changed) {
                break;
            }
        }
        self.report.record(name, outcome);
        Ok(())
    }

    /// Copies a key of any size. WATCH shows that all its pieces belong to one version.
    fn copy_watched(&mut self, name: &[u8]) -> Result<Outcome> {
        if self.destination.keeps(name)? {
            return Ok(Err(Skip::Exists));
        }
        let key = match self.source.watch(name)? {
            Ok(key) => key,
            Err(skip) => return Ok(Err(skip)),
        };
        if key.is_small() {
            return match self.source.read_whole(&[key])?.remove(0) {
                Ok(contents) => Ok(self.destination.write_whole(&[(&key, contents)])?.remove(0)),
                Err(skip) => Ok(Err(skip)),
            };
        }
        let mut cursor = Some(0);
        while let Some(at) = cursor {
            let words;
            (cursor, words) = match self.source.read_piece(&key, at)? {
                Ok(piece) => piece,
                Err(skip) => return Ok(Err(skip)),
            };
            if let Err(skip) = self.destination.extend_draft(&key, &words)? {
                return Ok(Err(skip));
            }
            self.report.tick();
        }
        match self.source.lifetime_if_unchanged(name)? {
            Ok(lifetime) => self.destination.publish_draft(&key, lifetime),
            Err(skip) => Ok(Err(skip)),
        }
    }
}
