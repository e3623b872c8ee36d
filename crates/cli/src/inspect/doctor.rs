//! `leasehold doctor`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use leasehold_doctor::{Doctor, Finding, Report, Text, Watch, check_settings, plural};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Common;
use crate::remote::Remote;
use crate::units::Span;

const FOUND_PROBLEMS: u8 = 3;
const CATCH_UP_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "The exit status is 3 if there are findings, and 0 if there are none.")]
pub struct Arguments {
    /// How long to watch. Ctrl-C ends it sooner, with a report
    #[arg(long = "for", value_name = "TIME", default_value = "30s")]
    duration: Span,
    /// Read the saved output of `redis-cli MONITOR` instead of a server
    #[arg(long, value_name = "FILE", conflicts_with = "duration")]
    from: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(serde::Serialize)]
struct Diagnosis {
    source: Text,
    #[serde(flatten)]
    report: Report,
    unchecked: Vec<String>,
}

pub(super) fn run(Arguments { duration, from, common }: &Arguments) -> Result<ExitCode> {
    let (diagnosis, failure) = match from {
        Some(path) => (read(path).with_context(|| format!("cannot use {path:?}"))?, None),
        None => watch(&common.remote, duration.0)?,
    };
    common.print(&diagnosis, || diagnosis.words())?;
    failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!("the watch ended early: {failure}")))?;
    Ok(if diagnosis.report.findings.is_empty() { 0 } else { FOUND_PROBLEMS }.into())
}

/// Also returns why the stream broke, if it did.
fn watch(remote: &Remote, duration: Duration) -> Result<(Diagnosis, Option<String>)> {
    let mut checkup = check_settings(&mut remote.connect()?)?;
    let watch = Watch::start(remote.connect()?)?;
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    let (start, limit) = (Instant::now(), humantime::format_duration(duration));
    eprintln!("Watching {} for {limit}. Ctrl-C ends it sooner.", checkup.server);
    while start.elapsed() < duration
        && !is_stopped.load(Ordering::Relaxed)
        && watch.failure().is_none()
    {
        std::thread::sleep(Duration::from_millis(20));
    }

    // A connection kept idle for all this time might have been closed.
    if !remote.connect().is_ok_and(|mut other| watch.catch_up(&mut other, CATCH_UP_LIMIT)) {
        checkup.unchecked.push("The last of the traffic, which had not arrived.".into());
    }
    let mut report = watch.report();
    report.findings.extend(checkup.findings);
    Ok((
        Diagnosis { source: checkup.server, report, unchecked: checkup.unchecked },
        watch.failure(),
    ))
}

fn read(path: &Path) -> Result<Diagnosis> {
    let (mut doctor, mut unread) = (Doctor::default(), 0);
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let is_padding = matches!(line.trim_start_matches('\u{feff}').trim(), "" | "OK" | "+OK");
        unread += u64::from(!doctor.observe(&line) && !is_padding);
    }
    let report = doctor.report();
    ensure!(report.commands > 0, "it has no lines from MONITOR");
    let mut unchecked = vec!["The server's settings.".to_owned()];
    unchecked.extend((unread > 0).then(|| format!("{} not from MONITOR.", plural(unread, "line"))));
    Ok(Diagnosis { source: path.as_os_str().as_encoded_bytes().into(), report, unchecked })
}

impl Diagnosis {
    fn words(&self) -> String {
        let Report { commands, attempts, findings } = &self.report;
        let mut words: String = findings.iter().map(describe).collect();
        words += &format!(
            "{} in {} from {}, with {} to take a lock.\n",
            plural(findings.len() as u64, "finding"),
            plural(*commands, "command"),
            self.source,
            plural(*attempts, "attempt"),
        );
        words.extend(self.unchecked.iter().map(|what| format!("Not checked: {what}\n")));
        words
    }
}

fn describe(Finding { problem, subject, count, clients, explanation, fix }: &Finding) -> String {
    let clients: Vec<_> = clients.iter().map(Text::to_string).collect();
    let seen = match clients.is_empty() {
        true => String::new(),
        false => format!("  Seen {}, from {}\n", plural(*count, "time"), clients.join(", ")),
    };
    format!("{problem}: {subject}\n{seen}  {explanation}\n  Fix: {fix}\n\n")
}
