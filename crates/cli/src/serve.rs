//! `leasehold serve`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use anyhow::Result;
use leasehold_server::Server;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing_appender::non_blocking::NonBlockingBuilder;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file with any of the settings below, such as `max-memory = "64mb"`
    #[arg(long, env = "LEASEHOLD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let from_file = arguments.config.as_deref().map(Settings::from_file).transpose()?;
    let from_file = from_file.unwrap_or_default();
    let http_hosts = arguments.settings.http_hosts(&from_file)?;
    let config = arguments.settings.into_config(from_file)?;

    // Lines are dropped if nobody reads them, rather than holding up the server.
    let (log, _flush_at_exit) =
        NonBlockingBuilder::default().buffered_lines_limit(1024).finish(std::io::stderr());
    // openraft reports each retry as an error. What matters of that, the cluster code says once.
    let filter =
        Targets::new().with_default(LevelFilter::INFO).with_target("openraft", LevelFilter::OFF);
    tracing_subscriber::fmt().with_writer(log).with_target(false).finish().with(filter).init();
    // The last is caught only to be ignored.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let mut server = Server::start(config)?;
    let url = server.take_http().map(|port| leasehold_dashboard::spawn(port, http_hosts));
    for address in server.addresses().iter().chain(&url.transpose()?) {
        // Nobody may be reading, and that is no reason to stop serving.
        _ = writeln!(std::io::stdout(), "listening on {address}");
    }
    // A cluster's node does not wait for a leader: its peers may be started only once it is ready.
    notify(NotifyState::Ready);
    let stopper = server.stopper();
    std::thread::spawn(move || {
        for _ in signals.forever().filter(|signal| [SIGINT, SIGTERM].contains(signal)) {
            notify_stopping();
            stopper.stop();
        }
    });
    std::thread::spawn(return_freed_memory);
    server.wait()?;
    // SHUTDOWN comes with no signal.
    notify_stopping();
    tracing::info!("stopped cleanly");
    Ok(())
}

/// Tells the service manager that `NOTIFY_SOCKET` names, if there is one.
fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot tell the service manager at NOTIFY_SOCKET: {error}");
    }
}

fn notify_stopping() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| notify(NotifyState::Stopping));
}

/// Left alone, the allocator gives freed memory back in bulk, on the thread that serves clients.
fn return_freed_memory() {
    loop {
        std::thread::sleep(Duration::from_millis(100));
        mimalloc::collect(true);
    }
}
