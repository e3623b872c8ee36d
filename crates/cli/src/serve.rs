//! `leasehold serve`. A flag outranks its variable, which outranks the config file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use leasehold_server::{Config, Server};
use serde::{Deserialize, Deserializer};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::units::{Size, Span};

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file with any of the settings below, such as `max-memory = "64mb"`
    #[arg(long, env = "LEASEHOLD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    /// The TCP port, or 0 for a free one [default: 6379]
    #[arg(long, env = "LEASEHOLD_PORT")]
    port: Option<u16>,
    /// The addresses to listen on, separated by commas [default: 127.0.0.1]
    #[arg(long, env = "LEASEHOLD_BIND", value_name = "ADDRESS")]
    #[serde(deserialize_with = "one_or_many")]
    bind: Option<String>,
    /// Also listen on a Unix socket
    #[arg(long, env = "LEASEHOLD_UNIX_SOCKET", value_name = "PATH")]
    #[serde(alias = "unix_socket")]
    unix_socket: Option<PathBuf>,
    /// The data directory, created if need be [default: leasehold-data]
    #[arg(long, env = "LEASEHOLD_DIR")]
    dir: Option<PathBuf>,
    /// Keep nothing on disk, so that a restart loses every lock
    #[arg(long, env = "LEASEHOLD_MEMORY", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    memory: Option<bool>,
    /// The cap on keys and values, such as 64mb [default: half of the host's or cgroup's memory]
    #[arg(long, env = "LEASEHOLD_MAX_MEMORY", value_name = "SIZE")]
    #[serde(alias = "max_memory")]
    max_memory: Option<Size>,
    /// The cap on all clients' unrun requests and unread replies [default: a quarter, up to 2gb]
    #[arg(long, env = "LEASEHOLD_MAX_CLIENT_MEMORY", value_name = "SIZE")]
    #[serde(alias = "max_client_memory")]
    max_client_memory: Option<Size>,
    /// The most connections at once [default: 20000]
    #[arg(long, env = "LEASEHOLD_MAX_CLIENTS", value_name = "N")]
    #[serde(alias = "max_clients")]
    max_clients: Option<usize>,
    /// How far the wall clock may jump ahead over a reboot without ending a lease early [default: 5s]
    #[arg(long, env = "LEASEHOLD_CLOCK_SKEW", value_name = "TIME")]
    #[serde(alias = "clock_skew")]
    clock_skew: Option<Span>,
}

/// Lets a file give a list where a flag would use commas.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an address, or a list of addresses")]
    enum Addresses {
        One(String),
        Many(Vec<String>),
    }
    Ok(Some(match Addresses::deserialize(deserializer)? {
        Addresses::One(address) => address,
        Addresses::Many(addresses) => addresses.join(","),
    }))
}

impl Settings {
    fn from_file(path: &Path) -> Result<Self> {
        let name = path.display();
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the config file {name} as UTF-8 text"))?;
        toml::from_str(&text).with_context(|| format!("fix the config file {name}"))
    }

    /// Overrides `config` with each setting that was given.
    fn apply(self, config: &mut Config) {
        match (self.memory, self.dir) {
            (Some(true), _) => config.dir = None,
            (_, Some(dir)) => config.dir = Some(dir),
            (Some(false), None) => config.dir = config.dir.take().or(Config::default().dir),
            (None, None) => {}
        }
        if let Some(bind) = self.bind {
            let addresses = bind.split([',', ' ']).filter(|address| !address.is_empty());
            config.bind = addresses.map(String::from).collect();
        }
        config.port = self.port.unwrap_or(config.port);
        config.unix_socket = self.unix_socket.or(config.unix_socket.take());
        config.max_memory = self.max_memory.map(|size| size.0).or(config.max_memory);
        config.max_client_memory =
            self.max_client_memory.map(|size| size.0).or(config.max_client_memory);
        config.max_clients = self.max_clients.unwrap_or(config.max_clients);
        config.clock_skew = self.clock_skew.map_or(config.clock_skew, |span| span.0);
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut config = Config::default();
    if let Some(path) = &arguments.config {
        Settings::from_file(path)?.apply(&mut config);
    }
    arguments.settings.apply(&mut config);

    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // Catching SIGXFSZ turns a file size limit into a write error, which has a message.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    let server = Server::start(config)?;
    for address in server.addresses() {
        // Nobody may be reading, and that is no reason to stop serving.
        _ = writeln!(std::io::stdout(), "listening on {address}");
    }
    let stopper = server.stopper();
    std::thread::spawn(move || {
        signals.forever().filter(|signal| *signal != SIGXFSZ).for_each(|_| stopper.stop());
    });
    server.wait()?;
    tracing::info!("stopped cleanly");
    Ok(())
}
