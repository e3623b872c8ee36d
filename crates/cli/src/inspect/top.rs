//! `leasehold top`.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leasehold_doctor::native::{Histogram, Listing, Lock, Query, Stats};
use leasehold_doctor::{Text, span};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use ratatui::{DefaultTerminal, Frame};
use redis::{Connection, RedisResult};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Common, locks, table};
use crate::remote::Remote;
use crate::units::Span;

const CONTENDED: usize = 5;
const LOCKS: usize = 30;
/// A refresh costs the server no more than this, however many keys it has.
const MOST_SCANNED: usize = 50_000;
/// How often the screen looks for keys, signals and samples.
const TICK: Duration = Duration::from_millis(100);
/// How late a sample may be before the screen says so.
const PATIENCE: Duration = Duration::from_secs(2);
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

#[derive(Clone, serde::Serialize)]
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

#[derive(Clone, serde::Serialize)]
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
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    let samples = keep_sampling(common.remote.clone(), *interval, connection, first.clone());
    let outcome = show(&mut ratatui::try_init()?, *interval, first, &samples, &is_stopped);
    ratatui::try_restore()?;
    outcome
}

/// On a thread of its own, so that a server that hangs cannot hang the screen. It reconnects
/// after a failure.
fn keep_sampling(
    remote: Remote,
    interval: Duration,
    connection: Connection,
    mut last: Sample,
) -> Receiver<Result<Sample>> {
    let (sender, samples) = sync_channel(1);
    let mut kept = Some(connection);
    let mut next = move || {
        std::thread::sleep(interval);
        let mut connection = kept.take().map_or_else(|| remote.connect(), Ok)?;
        last = Sample::take(&mut connection, Some(&last))?;
        kept = Some(connection);
        Ok(last.clone())
    };
    std::thread::spawn(move || while sender.send(next()).is_ok() {});
    samples
}

/// Keeps the last sample on show, with a warning, while the server gives no other.
fn show(
    terminal: &mut DefaultTerminal,
    interval: Duration,
    mut sample: Sample,
    samples: &Receiver<Result<Sample>>,
    is_stopped: &AtomicBool,
) -> Result<()> {
    let mut failure = None;
    while !is_stopped.load(Ordering::Relaxed) {
        match samples.try_recv() {
            Ok(Ok(fresh)) => (sample, failure) = (fresh, None),
            Ok(Err(error)) => {
                failure = Some(format!("trying again: {}", Text::from(&error.to_string())))
            }
            Err(_) => {}
        }
        let age = sample.at.elapsed();
        let silence = (age.saturating_sub(interval) > PATIENCE)
            .then(|| format!("unanswered for {}s", age.as_secs()));
        terminal.draw(|frame| sample.draw(frame, failure.as_ref().or(silence.as_ref())))?;
        if event::poll(TICK)?
            && let Event::Key(key) = event::read()?
            && (matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
                || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL))
        {
            break;
        }
    }
    Ok(())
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

    fn draw(&self, frame: &mut Frame<'_>, warning: Option<&String>) {
        use Constraint::{Fill, Length};
        let heights = [Length(6), Length(CONTENDED as u16 + 3), Fill(1), Length(1)];
        let [summary, contended, locks, footer] = Layout::vertical(heights).areas(frame.area());

        frame.render_widget(Paragraph::new(self.summary()), summary);
        let widths = [Fill(1), Length(3), Length(12)];
        let table =
            fitted("Most contended", CONTENDED_HEADER, self.contended_rows(), widths, contended);
        frame.render_widget(table, contended);
        // The key and the holder share what the other columns leave.
        let widths = std::array::from_fn::<_, 6, _>(|at| match locks::HEADER[at] {
            "KEY" | "HOLDER" => Fill(1),
            name => {
                Length(self.lock_rows().map(|row| row[at].len()).fold(name.len(), usize::max) as u16)
            }
        });
        let table = fitted(self.locks_title(), locks::HEADER, self.lock_rows(), widths, locks);
        frame.render_widget(table, locks);
        let status = match warning {
            Some(warning) => Line::from(format!("Out of date, {warning}")).red(),
            None => Line::from("q quits").dim(),
        };
        frame.render_widget(status, footer);
    }
}

/// A table in which a cell that is too long for its column ends in an ellipsis.
fn fitted<const N: usize>(
    title: &str,
    header: [&'static str; N],
    rows: impl Iterator<Item = [String; N]>,
    widths: [Constraint; N],
    area: Rect,
) -> Table<'static> {
    let widths = Layout::horizontal(widths).spacing(1).areas::<N>(area).map(|column| column.width);
    let row = |cells: [String; N]| {
        Row::new(cells.into_iter().zip(widths).map(|(it, width)| cut(it, width)))
    };
    let block = Block::new().borders(Borders::TOP).title(format!("{title} ").bold());
    Table::new(rows.map(row), widths).header(Row::new(header).bold()).block(block)
}

fn cut(text: String, width: u16) -> String {
    let fits = |text: &str| Line::from(text).width() <= width.into();
    if fits(&text) {
        return text;
    }
    let shortened = text.char_indices().map(|(end, _)| format!("{}…", &text[..end]));
    shortened.take_while(|it| fits(it)).last().unwrap_or_default()
}

fn percentiles(histogram: &Histogram) -> String {
    let within = |percent| histogram.percentile(percent).map_or("hours".into(), span);
    match histogram.count {
        0 => "none yet".into(),
        _ => format!("half within {}, 99% within {}", within(50), within(99)),
    }
}
