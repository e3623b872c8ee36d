//! Taking the lock, for `run` and `acquire`.

use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use leasehold_client::{Client, Error, Guard, LockInfo, clock};
use tokio::time::timeout;

use super::exit::{BUSY, Failure};
use super::signals::AsyncSignals;
use crate::remote::Remote;
use crate::units::Span;

/// How long a courtesy to the server or the user may delay an exit.
pub const PARTING: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Wanted {
    #[command(flatten)]
    remote: Remote,
    /// How long the lock lasts without a renewal
    #[arg(long, default_value = "30s", value_name = "TIME")]
    pub ttl: Span,
    /// Wait this long for a busy lock, or for a server that is down [default: do not wait]
    #[arg(long, value_name = "TIME")]
    wait: Option<Span>,
    /// Let up to N hold the lock at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Take a read lock, which keeps out only those without --shared
    #[arg(long, conflicts_with = "limit")]
    shared: bool,
    /// What others see as the holder [default: the host and process id]
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// The lock's name
    pub key: OsString,
}

impl Wanted {
    /// A signal ends the attempt, and leaves nothing held or queued.
    pub async fn take(&self, signals: &mut AsyncSignals) -> Result<(Client, Guard), Failure> {
        let wait = self.wait.map_or(Duration::ZERO, |wait| wait.0);
        let until = clock::now().saturating_add(wait);
        let client = signals.interrupt(Client::connect_within(&self.remote.url, wait)).await??;
        let label = self.label.clone().unwrap_or_else(default_label);
        let lock = client.lock(self.key.as_bytes()).ttl(self.ttl.0).label(label);
        let lock = match self.limit {
            Some(permits) => lock.limit(permits),
            None if self.shared => lock.shared(),
            None => lock,
        };
        let failure = match signals.interrupt(lock.acquire_within(clock::until(until))).await {
            Ok(Ok(guard)) => return Ok((client, guard)),
            Ok(Err(Error::Busy)) => {
                let info = timeout(PARTING, client.inspect(self.key.as_bytes())).await;
                let detail = info.ok().and_then(Result::ok).flatten().map(|info| describe(&info));
                Failure::new(BUSY, format!("{:?} is busy{}", self.key, detail.unwrap_or_default()))
            }
            Ok(Err(error)) => error.into(),
            Err(interrupted) => interrupted,
        };
        part_from(&client).await;
        Err(failure)
    }
}

/// Gives releases in the background a moment to get through. Any that do not will lapse.
pub async fn part_from(client: &Client) {
    _ = timeout(PARTING, client.flush()).await;
}

fn default_label() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    format!("{}:{}", host.trim(), std::process::id())
}

/// Labels are quoted and escaped, since anyone can choose one.
fn describe(info: &LockInfo) -> String {
    let rounded = |time: Duration| {
        let unit = if time.as_secs() == 0 { 1 } else { 1000 };
        humantime::format_duration(Duration::from_millis(time.as_millis() as u64 / unit * unit))
    };
    let mut text = String::new();
    if let Some(holder) = info.holders.first() {
        text += ", held";
        _ = holder.label.as_ref().map(|label| write!(text, " by {label:?}"));
        _ = holder.age.map(|age| write!(text, " for {}", rounded(age)));
    }
    if info.holders.len() > 1 {
        _ = write!(text, " and by {} more", info.holders.len() - 1);
    }
    _ = match info.time_left {
        Some(left) => write!(text, ", with {} left", rounded(left)),
        None => write!(text, ", with no expiry"),
    };
    _ = info.waiters.map(|waiters| write!(text, " and {waiters} waiting"));
    text
}
