//! A server's settings, and the defaults that depend on the machine.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use leasehold_engine::{Identity, MAX_MEMORY_CAP, Settings};

use crate::machine;

const MIB: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Config {
    /// Addresses or host names.
    pub bind: Vec<String>,
    /// Zero picks a free port.
    pub port: u16,
    pub unix_socket: Option<PathBuf>,
    /// `None` keeps nothing on disk.
    pub dir: Option<PathBuf>,
    /// By default half of what the host or cgroup allows.
    pub max_memory: Option<u64>,
    /// By default a quarter of what the host or cgroup allows, up to 2 GiB.
    pub max_client_memory: Option<u64>,
    pub max_clients: usize,
    /// How much of the downtime over a reboot is not believed.
    pub clock_skew: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: vec!["127.0.0.1".into()],
            port: 6379,
            unix_socket: None,
            dir: Some("leasehold-data".into()),
            max_memory: None,
            max_client_memory: None,
            max_clients: 20_000,
            clock_skew: Duration::from_secs(5),
        }
    }
}

impl Config {
    /// Checks the limits and fills in their defaults. `port` is the one that was bound.
    pub(crate) fn engine_settings(&self, port: u16) -> Result<Settings> {
        for (name, size) in
            [("max-memory", self.max_memory), ("max-client-memory", self.max_client_memory)]
        {
            let Some(size) = size else { continue };
            ensure!(
                (MIB..=MAX_MEMORY_CAP).contains(&size),
                "{name} is {size} bytes. Give a size from 1mb to 128gb, with its unit"
            );
        }
        ensure!(self.max_clients > 0, "max-clients is 0, which would turn every client away");

        let allowed = machine::memory_allowed()?;
        let max_client_memory = self.max_client_memory.unwrap_or((allowed / 4).min(2048 * MIB));
        let text = |path: &Option<PathBuf>| {
            let path = path.as_ref().and_then(|path| std::path::absolute(path).ok());
            path.unwrap_or_default().display().to_string()
        };
        let [a, b, c] = machine::random()?;
        Ok(Settings {
            seed: machine::random()?,
            durable: self.dir.is_some(),
            max_memory: self.max_memory.unwrap_or((allowed / 2).min(MAX_MEMORY_CAP)) as usize,
            max_client_memory: max_client_memory as usize,
            max_script_memory: (allowed / 16).clamp(8 * MIB, 256 * MIB) as usize,
            // The effects of the largest transaction that a client can queue must fit.
            max_record_bytes: (max_client_memory + 16 * MIB) as usize,
            max_clients: machine::connections_allowed(self.max_clients)?,
            identity: Identity {
                run_id: format!("{a:016x}{b:016x}{:08x}", c as u32),
                process_id: std::process::id(),
                bind: self.bind.join(" "),
                port,
                unix_socket: text(&self.unix_socket),
                dir: text(&self.dir),
            },
        })
    }
}
