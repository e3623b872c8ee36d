//! Progress on standard error, and what was copied and skipped on standard output.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use leasehold_doctor::plural;

use super::key::{Outcome, Skip};
use crate::output::say;

/// The exit status when the source has keys that the destination still lacks.
const INCOMPLETE: u8 = 3;

const EXAMPLES: usize = 5;
const EXAMPLE_BYTES: usize = 200;

/// How often progress is written where there is no terminal for a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Report {
    /// The source's database that keys are now coming from.
    pub database: i64,
    copied: u64,
    skipped: BTreeMap<Skip, Skipped>,
    list_all: bool,
    bar: ProgressBar,
    logged_at: Instant,
}

#[derive(Default)]
struct Skipped {
    count: u64,
    examples: Vec<String>,
}

impl Report {
    pub fn new(expected_keys: u64, list_all: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} keys, {eta}");
        let bar = ProgressBar::new(expected_keys).with_style(style.expect("a valid template"));
        let skipped = BTreeMap::new();
        Self { database: 0, copied: 0, skipped, list_all, bar, logged_at: Instant::now() }
    }

    pub fn record(&mut self, name: &[u8], outcome: Outcome) {
        let shown = |name: &[u8]| format!("db{} \"{}\"", self.database, name.escape_ascii());
        match outcome {
            Ok(()) => self.copied += 1,
            Err(skip) => {
                if self.list_all {
                    self.bar.suspend(|| say(format!("{}: {skip}", shown(name))));
                }
                let skipped = self.skipped.entry(skip).or_default();
                skipped.count += 1;
                if !self.list_all && skipped.examples.len() < EXAMPLES {
                    let more = if name.len() > EXAMPLE_BYTES { "..." } else { "" };
                    skipped.examples.push(shown(&name[..name.len().min(EXAMPLE_BYTES)]) + more);
                }
            }
        }
        self.bar.inc(1);
        self.log_progress();
    }

    /// Shows that a large key is still under way.
    pub fn tick(&mut self) {
        self.bar.tick();
        self.log_progress();
    }

    fn log_progress(&mut self) {
        if self.logged_at.elapsed() >= LOG_INTERVAL && self.bar.is_hidden() {
            self.logged_at = Instant::now();
            let (done, expected) = (self.bar.position(), self.bar.length().unwrap_or_default());
            _ = writeln!(io::stderr(), "{done} of about {expected} keys");
        }
    }

    pub fn finish(self) -> ExitCode {
        self.bar.finish_and_clear();
        let seconds = self.bar.elapsed().as_secs_f64();
        say(format!("Copied {} in {seconds:.1} s", plural(self.copied, "key")));
        for (skip, Skipped { count, examples }) in &self.skipped {
            say(format!("Skipped {}: {skip}", plural(*count, "key")));
            examples.iter().for_each(|example| say(format!("  {example}")));
        }
        if self.skipped.keys().any(Skip::is_loss) { INCOMPLETE.into() } else { ExitCode::SUCCESS }
    }
}
