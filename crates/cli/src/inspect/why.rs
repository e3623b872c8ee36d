//! `leasehold why`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use leasehold_doctor::native::{Event, History, Lock, Waiter};
use leasehold_doctor::{plural, span};

use super::{Common, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A lock of any library, or any other key
    key: OsString,
    /// The most rows of the timeline to show. A run of renewals is one row
    #[arg(long, default_value = "20")]
    limit: NonZeroUsize,
    #[command(flatten)]
    common: Common,
}

#[derive(serde::Serialize)]
struct Answer {
    explanation: String,
    caveats: Vec<String>,
    waiters: Vec<Waiter>,
    #[serde(flatten)]
    history: History,
}

pub(super) fn run(Arguments { key, limit, common }: &Arguments) -> Result<()> {
    let mut connection = common.remote.connect()?;
    let mut history = History::read(&mut connection, key.as_bytes(), History::MOST)?;
    let waiters =
        Lock::read(&mut connection, key.as_bytes())?.map(|it| it.waiters).unwrap_or_default();
    let explanation = history.explanation();

    // A flush alone does not show that the key was ever there.
    if matches!(&history.events[..], [only] if only.event == "flushed") {
        history.events.clear();
    }
    let shown: usize = runs(&history.events).rev().take(limit.get()).map(<[_]>::len).sum();
    history.omitted += history.events.drain(..history.events.len() - shown).len() as u64;
    let answer = Answer { explanation, caveats: history.caveats(), waiters, history };
    common.print(&answer, || answer.words())
}

fn runs(events: &[Event]) -> impl DoubleEndedIterator<Item = &[Event]> {
    events.chunk_by(|a, b| {
        matches!(&*a.event, "renewed" | "modified")
            && (&a.event, a.had_ttl, a.fence, &a.command, &a.client)
                == (&b.event, b.had_ttl, b.fence, &b.command, &b.client)
    })
}

impl Answer {
    fn words(&self) -> String {
        let mut headline = format!("{}: {}", self.history.key, self.explanation);
        if let Some(Waiter { label, waited }) = self.waiters.first() {
            let label = label.as_ref().map(|label| format!(", {label},")).unwrap_or_default();
            let count = plural(self.waiters.len() as u64, "waiter");
            headline +=
                &format!("\nIt has {count}. The first{label} has waited {}.", span(*waited));
        }
        let timeline = (!self.history.events.is_empty()).then(|| {
            table(["TIME", "EVENT", "COMMAND", "CLIENT"], runs(&self.history.events).map(row))
        });
        let parts = [Some(headline), timeline, Some(self.caveats.join("\n"))];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }
}

fn row(run: &[Event]) -> [String; 4] {
    let last = &run[run.len() - 1];
    let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(last.time));
    let times = if run.len() > 1 { format!(" (last of {})", run.len()) } else { String::new() };
    let client = last.client.as_ref().map(ToString::to_string).unwrap_or_default();
    [time.to_string(), last.change() + &times, last.means(), client]
}
