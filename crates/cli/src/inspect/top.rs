//! `leasehold top`.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leasehold_doctor::native::{Histogram, Listing, Lock, Query, Stats};
use leasehold_doctor::{Text, span};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use ratatui::{DefaultTerminal, Frame};
use redis::{Connection, RedisResult};

use super::{Common, locks, table};
use crate::units::Span;

const CONTENDED: usize = 5;
const LOCKS: usize = 30;
/// A refresh costs the server no more than this, however many keys it has.
const MOST_SCANNED: usize = 10_000;
const CONTENDED_HEADER: [&str; 3] = ["KEY", "DB", "CONFLICTS"];

#[derive(clap::Args)]
#[command(after_help = "Without a terminal, or with --json, it prints one sample and ends.")]
pub struct Arguments {
    /// The time between samples
    #[arg(long, value_name = "TIME", default_value = "1s")]
    interval: Span,
    #[command(flatten)]
    common: Common,
}

#[derive(serde::Serialize)]
struct Sample {
    #[serde(skip)]
    at: Instant,
    /// Since the sample before.
    per_second: Option<Rates>,
    stats: Stats,
    /// Those with queues, and then some of the rest.
    locks: Vec<Lock>,
    complete: bool,
}

#[derive(serde::Serialize)]
struct Rates {
    grants: f64,
    refusals: f64,
    releases: f64,
    lapses: f64,
    breaks: f64,
}

pub(super) fn run(Arguments { interval: Span(interval), common }: &Arguments) -> Result<()> {
    ensure!(*interval >= Duration::from_millis(100), "--interval must be at least 100ms");
    let mut connection = common.remote.connect()?;
    let first = Sample::take(&mut connection, None)?;
    if common.json || !std::io::stdout().is_terminal() {
        std::thread::sleep(*interval);
        let sample = Sample::take(&mut connection, Some(&first))?;
        return common.print(&sample, || sample.words());
    }
    let outcome = show(&mut ratatui::try_init()?, common, *interval, connection, first);
    ratatui::try_restore()?;
    outcome
}

/// Outlasts a restart of the server, with the last sample on show meanwhile.
fn show(
    terminal: &mut DefaultTerminal,
    common: &Common,
    interval: Duration,
    mut connection: Connection,
    mut sample: Sample,
) -> Result<()> {
    let (mut tried_at, mut failure) = (sample.at, None);
    loop {
        terminal.draw(|frame| sample.draw(frame, failure.as_ref()))?;
        if event::poll(interval.saturating_sub(tried_at.elapsed()))?
            && let Event::Key(key) = event::read()?
            && (matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
                || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL))
        {
            return Ok(());
        }
        if tried_at.elapsed() >= interval {
            let mut refresh = || -> Result<()> {
                if failure.is_some() {
                    connection = common.remote.connect()?;
                }
                sample = Sample::take(&mut connection, Some(&sample))?;
                Ok(())
            };
            failure = refresh().err().map(|error| Text::from(&error.to_string()));
            tried_at = Instant::now();
        }
    }
}

impl Sample {
    fn take(connection: &mut Connection, last: Option<&Self>) -> RedisResult<Self> {
        let (stats, at) = (Stats::read(connection, CONTENDED)?, Instant::now());
        let query = Query { pattern: b"*", limit: LOCKS, queued: true, most_scanned: MOST_SCANNED };
        let mut locks = Listing::read(connection, query)?.locks;
        let rest = Listing::read(connection, Query { queued: false, ..query })?;
        locks.extend(rest.locks.into_iter().filter(|lock| lock.waiters.is_empty()));
        let complete = rest.complete && locks.len() <= LOCKS;
        locks.truncate(LOCKS);
        locks.iter_mut().try_for_each(|lock| lock.identify_holders(connection))?;

        let per_second = last.map(|last| {
            let seconds = (at - last.at).as_secs_f64();
            let rate = |count: fn(&Stats) -> u64| {
                count(&stats).saturating_sub(count(&last.stats)) as f64 / seconds
            };
            Rates {
                grants: rate(|it| it.grants),
                refusals: rate(|it| it.refusals),
                releases: rate(|it| it.releases),
                lapses: rate(|it| it.lapses),
                breaks: rate(|it| it.breaks),
            }
        });
        Ok(Self { at, per_second, stats, locks, complete })
    }

    fn summary(&self) -> String {
        let Self { stats, per_second, .. } = self;
        let totals = [stats.grants, stats.refusals, stats.releases, stats.lapses, stats.breaks];
        let rates = per_second
            .as_ref()
            .map(|it| [it.grants, it.refusals, it.releases, it.lapses, it.breaks]);
        let row = |name: &str, cells: [String; 5]| {
            format!("{name:10}{}", cells.map(|cell| format!("{cell:>13}")).concat())
        };
        [
            row("", ["GRANTS", "REFUSALS", "RELEASES", "LAPSES", "BREAKS"].map(String::from)),
            row(
                "per second",
                rates.map(|it| it.map(|rate| format!("{rate:.0}"))).unwrap_or_default(),
            ),
            row("in all", totals.map(|total| total.to_string())),
            format!("Holds: {}", percentiles(&stats.hold)),
            format!("Waits: {}. Waiting now: {}", percentiles(&stats.wait), stats.waiters),
        ]
        .join("\n")
    }

    fn contended_rows(&self) -> impl Iterator<Item = [String; 3]> {
        let keys = self.stats.contended.iter();
        keys.map(|it| [it.key.to_string(), it.db.to_string(), it.conflicts.to_string()])
    }

    fn lock_rows(&self) -> impl Iterator<Item = [String; 6]> {
        self.locks.iter().flat_map(locks::rows)
    }

    fn locks_title(&self) -> &'static str {
        if self.complete { "Locks, longest queue first" } else { "Some locks, longest queue first" }
    }

    fn words(&self) -> String {
        let contended = table(CONTENDED_HEADER, self.contended_rows());
        let (title, locks) = (self.locks_title(), table(locks::HEADER, self.lock_rows()));
        format!("{}\n\nMost contended\n{contended}\n\n{title}\n{locks}", self.summary())
    }

    fn draw(&self, frame: &mut Frame<'_>, failure: Option<&Text>) {
        use Constraint::{Fill, Length};
        let heights = [Length(6), Length(CONTENDED as u16 + 3), Fill(1), Length(1)];
        let [summary, contended, locks, footer] = Layout::vertical(heights).areas(frame.area());
        let titled =
            |title: &str| Block::new().borders(Borders::TOP).title(format!("{title} ").bold());

        frame.render_widget(Paragraph::new(self.summary()), summary);
        let table =
            Table::new(self.contended_rows().map(Row::new), [Fill(1), Length(3), Length(12)]);
        let header = Row::new(CONTENDED_HEADER).bold();
        frame.render_widget(table.header(header).block(titled("Most contended")), contended);
        // The key and the holder share what the other columns leave.
        let widths = std::array::from_fn::<_, 6, _>(|at| match locks::HEADER[at] {
            "KEY" | "HOLDER" => Fill(1),
            name => {
                Length(self.lock_rows().map(|row| row[at].len()).fold(name.len(), usize::max) as u16)
            }
        });
        let table = Table::new(self.lock_rows().map(Row::new), widths);
        let header = Row::new(locks::HEADER).bold();
        frame.render_widget(table.header(header).block(titled(self.locks_title())), locks);
        let status = match failure {
            Some(failure) => Line::from(format!("Out of date, trying again: {failure}")).red(),
            None => Line::from("q quits").dim(),
        };
        frame.render_widget(status, footer);
    }
}

fn percentiles(histogram: &Histogram) -> String {
    let within = |percent| histogram.percentile(percent).map_or("hours".into(), span);
    match histogram.count {
        0 => "none yet".into(),
        _ => format!("half within {}, 99% within {}", within(50), within(99)),
    }
}
