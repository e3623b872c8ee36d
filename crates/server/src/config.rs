//! A server's settings, and the defaults that depend on the machine.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leasehold_engine::{ClusterSettings, EventClasses, Identity, MAX_MEMORY_CAP, Settings, Users};

use crate::{ClusterConfig, HttpPort, TlsFiles, machine};

const MIB: u64 = 1 << 20;

/// A secret that debugging output does not show.
#[derive(Clone)]
pub struct Password(pub String);

impl std::fmt::Debug for Password {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Password(..)")
    }
}

/// Reads the UTF-8 file that a setting names. Its lines then end in `\n`, and it has no byte order
/// marks, of which joined files can have several.
pub fn read_text(path: &Path, setting: &str) -> Result<String> {
    let name = format!("{setting} {}", path.display());
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let text =
        String::from_utf8(bytes).ok().with_context(|| format!("{name} is not UTF-8 text"))?;
    Ok(text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
}

#[derive(Debug, Clone)]
pub struct Config {
    /// Addresses or host names.
    pub bind: Vec<String>,
    /// Zero picks a free port.
    pub port: u16,
    pub unix_socket: Option<PathBuf>,
    /// Where to bind an [`HttpPort`]: `host:port`, or a port on loopback.
    pub http: Option<String>,
    /// Makes `port` speak TLS, unless there is a `tls_port` for that.
    pub tls: Option<TlsFiles>,
    pub tls_port: Option<u16>,
    /// The default user's.
    pub password: Option<Password>,
    pub acl_file: Option<PathBuf>,
    /// Listen beyond loopback even though some user needs no password.
    pub allow_anonymous: bool,
    pub notify_keyspace_events: EventClasses,
    /// `None` keeps nothing on disk.
    pub dir: Option<PathBuf>,
    /// By default half of what the host or cgroup allows.
    pub max_memory: Option<u64>,
    /// By default an eighth of what the host or cgroup allows, up to 1 GiB, and less if
    /// `max_memory` is small.
    pub max_client_memory: Option<u64>,
    pub max_clients: usize,
    /// How much of the downtime over a reboot is not believed.
    pub clock_skew: Duration,
    /// `None` for a standalone server.
    pub cluster: Option<ClusterConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: vec!["127.0.0.1".into()],
            port: 6379,
            unix_socket: None,
            http: None,
            tls: None,
            tls_port: None,
            password: None,
            acl_file: None,
            allow_anonymous: false,
            notify_keyspace_events: EventClasses::empty(),
            dir: Some("leasehold-data".into()),
            max_memory: None,
            max_client_memory: None,
            max_clients: 20_000,
            clock_skew: Duration::from_secs(5),
            cluster: None,
        }
    }
}

impl Config {
    /// `own_user` is a line in the ACL file's syntax, for a user that the server itself needs.
    pub(crate) fn users(&self, own_user: Option<&str>) -> Result<Users> {
        let password = self.password.as_ref().map(|password| &*password.0);
        ensure!(password != Some(""), "the password is empty. Give one, or leave the setting out");
        let Some(path) = &self.acl_file else {
            // Any ACL text at all would switch an open default user off.
            let open = if password.is_none() { "user default on nopass ~* &* +@all" } else { "" };
            let text = own_user.map(|line| format!("{open}\n{line}"));
            return Ok(Users::new(password, text.as_deref())?);
        };
        let text = format!("{}\n{}", read_text(path, "acl-file")?, own_user.unwrap_or_default());
        let users = Users::new(password, Some(&text));
        users.with_context(|| format!("fix the ACL file {}", path.display()))
    }

    pub(crate) fn certifies_clients(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some())
    }

    /// Refuses a host where strangers could log in. `is_certified` says that no client gets in
    /// there without a certificate.
    pub(crate) fn check_exposure(
        &self,
        host: IpAddr,
        users: &Users,
        is_certified: bool,
        harm: &str,
    ) -> Result<()> {
        let Some(user) = users.passwordless() else { return Ok(()) };
        ensure!(
            host.to_canonical().is_loopback() || is_certified || self.allow_anonymous,
            "refusing to listen on {host}: the user `{user}` has no password, so anyone who can reach it \
             could {harm}. Set one with --password-file, LEASEHOLD_PASSWORD or --acl-file. \
             If the network is trusted, pass --allow-anonymous"
        );
        Ok(())
    }

    /// Clients must never be able to use up the descriptors that the log, the peers and the HTTP
    /// port need. A relayed one takes two.
    fn clients_allowed(&self) -> Result<usize> {
        let (each, own) = if self.cluster.is_some() { (2, 256) } else { (1, 24) };
        let http = if self.http.is_some() { HttpPort::DESCRIPTORS as u64 } else { 0 };
        machine::clients_allowed(self.max_clients, each, own + http)
    }

    /// Checks the limits and fills in their defaults. `port` is the one that was bound.
    pub(crate) fn engine_settings(&self, port: u16, users: Users) -> Result<Settings> {
        for (name, size) in
            [("max-memory", self.max_memory), ("max-client-memory", self.max_client_memory)]
        {
            let Some(size) = size else { continue };
            ensure!(
                (MIB..=MAX_MEMORY_CAP).contains(&size),
                "{name} is {size} bytes. Give a size from 1mb to 128gb, with its unit"
            );
        }
        ensure!(
            self.tls.is_some() || self.tls_port.is_none(),
            "tls-port needs tls-cert and tls-key"
        );
        ensure!(self.max_clients > 0, "max-clients is 0, which would turn every client away");

        let allowed = machine::memory_allowed()?;
        let max_memory = self.max_memory.unwrap_or((allowed / 2).min(MAX_MEMORY_CAP));
        // Even a small server takes a million-command pipeline.
        let roomy = (2 * max_memory).clamp(256 * MIB, 1024 * MIB);
        let max_client_memory = self.max_client_memory.unwrap_or(roomy.min(allowed / 8));
        let text = |path: &Option<PathBuf>| {
            let path = path.as_ref().and_then(|path| std::path::absolute(path).ok());
            path.unwrap_or_default().display().to_string()
        };
        let [a, b, c] = machine::random()?;
        Ok(Settings {
            seed: machine::random()?,
            password_seed: machine::random()?,
            users,
            notify: self.notify_keyspace_events,
            durable: self.dir.is_some(),
            max_memory: max_memory as usize,
            max_client_memory: max_client_memory as usize,
            max_script_memory: (allowed / 16).clamp(8 * MIB, 256 * MIB) as usize,
            // The effects of the largest transaction that a client can queue must fit.
            max_record_bytes: (max_client_memory + 16 * MIB) as usize,
            max_clients: self.clients_allowed()?,
            cluster: self
                .cluster
                .as_ref()
                .map(|it| ClusterSettings { node: it.node_id, name: it.name.clone() }),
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
