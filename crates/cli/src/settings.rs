//! The server's settings. A flag outranks its variable, which outranks the config file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue};
use leasehold_server::{ClusterConfig, Config, Password, TlsFiles, parse_peers, read_text};
use serde::{Deserialize, Deserializer};

use crate::units::{Size, Span};

#[derive(Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The TCP port, or 0 for a free one [default: 6379]
    #[arg(long, env = "LEASEHOLD_PORT")]
    port: Option<u16>,
    /// The addresses to listen on, separated by commas [default: 127.0.0.1]
    #[arg(long, env = "LEASEHOLD_BIND", value_name = "ADDRESS")]
    #[serde(deserialize_with = "one_or_many")]
    bind: Option<String>,
    /// Also listen on a Unix socket
    #[arg(long, env = "LEASEHOLD_UNIX_SOCKET", value_name = "PATH")]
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
    max_memory: Option<Size>,
    /// The cap on all clients' unrun requests and unread replies [default: an eighth, up to 1gb]
    #[arg(long, env = "LEASEHOLD_MAX_CLIENT_MEMORY", value_name = "SIZE")]
    max_client_memory: Option<Size>,
    /// The most connections at once [default: 20000]
    #[arg(long, env = "LEASEHOLD_MAX_CLIENTS", value_name = "N")]
    max_clients: Option<usize>,
    /// How far the wall clock may jump ahead over a reboot without ending a lease early [default: 5s]
    #[arg(long, env = "LEASEHOLD_CLOCK_SKEW", value_name = "TIME")]
    clock_skew: Option<Span>,
    /// The keyspace notifications to publish, in Redis's letters, such as Ex [default: none]
    #[arg(long, env = "LEASEHOLD_NOTIFY_KEYSPACE_EVENTS", value_name = "LETTERS")]
    notify_keyspace_events: Option<String>,
    /// Serve the dashboard, /metrics and health checks here, such as 127.0.0.1:9379
    #[arg(long, env = "LEASEHOLD_HTTP", value_name = "[HOST:]PORT")]
    #[serde(deserialize_with = "address_or_port")]
    http: Option<String>,
    /// The names that --http may be reached by, besides localhost and its own, separated by commas
    #[arg(long, env = "LEASEHOLD_HTTP_HOSTS", value_name = "NAMES")]
    #[serde(deserialize_with = "one_or_many")]
    http_hosts: Option<String>,

    /// The default user's password. Other users of this host can see a flag, but not a variable
    #[arg(long, env = "LEASEHOLD_PASSWORD", hide_env_values = true, allow_hyphen_values = true, help_heading = ACCESS)]
    password: Option<String>,
    /// A file that holds the default user's password
    #[arg(long, env = "LEASEHOLD_PASSWORD_FILE", value_name = "FILE", help_heading = ACCESS)]
    password_file: Option<PathBuf>,
    /// A file of users in Redis's ACL syntax
    #[arg(long, env = "LEASEHOLD_ACL_FILE", value_name = "FILE", help_heading = ACCESS)]
    acl_file: Option<PathBuf>,
    /// Listen beyond loopback even though a user has no password
    #[arg(long, env = "LEASEHOLD_ALLOW_ANONYMOUS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    #[arg(help_heading = ACCESS)]
    allow_anonymous: Option<bool>,
    /// The server's PEM certificate chain. With it, --port speaks only TLS
    #[arg(long, env = "LEASEHOLD_TLS_CERT", value_name = "FILE", help_heading = ACCESS)]
    tls_cert: Option<PathBuf>,
    /// The server's PEM private key
    #[arg(long, env = "LEASEHOLD_TLS_KEY", value_name = "FILE", help_heading = ACCESS)]
    tls_key: Option<PathBuf>,
    /// Require a client certificate signed by one of these PEM certificates
    #[arg(long, env = "LEASEHOLD_TLS_CLIENT_CA", value_name = "FILE", help_heading = ACCESS)]
    tls_client_ca: Option<PathBuf>,
    /// Speak TLS on this port, and leave --port plain
    #[arg(long, env = "LEASEHOLD_TLS_PORT", value_name = "PORT", help_heading = ACCESS)]
    tls_port: Option<u16>,

    /// This node's id in --peers
    #[arg(long, env = "LEASEHOLD_NODE_ID", value_name = "N", help_heading = CLUSTER)]
    node_id: Option<u64>,
    /// Every node's Raft address, as 1=host:port,2=host:port,3=host:port. A node listens on its own
    #[arg(long, env = "LEASEHOLD_PEERS", value_name = "LIST", help_heading = CLUSTER)]
    #[serde(deserialize_with = "one_or_many")]
    peers: Option<String>,
    /// Where clients are told to find this node [default: its --bind or --peers host, and --port]
    #[arg(long, env = "LEASEHOLD_ADVERTISE", value_name = "HOST[:PORT]", help_heading = CLUSTER)]
    advertise: Option<String>,
    /// The master name that Sentinel clients ask for [default: leasehold]
    #[arg(long, env = "LEASEHOLD_CLUSTER_NAME", value_name = "NAME", help_heading = CLUSTER)]
    cluster_name: Option<String>,
    /// The secret that the nodes know each other by. Other users of this host can see a flag
    #[arg(long, env = "LEASEHOLD_CLUSTER_SECRET", value_name = "SECRET", hide_env_values = true)]
    #[arg(allow_hyphen_values = true, help_heading = CLUSTER)]
    cluster_secret: Option<String>,
    /// A file that holds that secret
    #[arg(long, env = "LEASEHOLD_CLUSTER_SECRET_FILE", value_name = "FILE", help_heading = CLUSTER)]
    cluster_secret_file: Option<PathBuf>,
    /// Use TLS between nodes, each of which needs a --tls-cert signed by one of these
    #[arg(long, env = "LEASEHOLD_CLUSTER_TLS_CA", value_name = "FILE", help_heading = CLUSTER)]
    cluster_tls_ca: Option<PathBuf>,
    /// The silence after which a leader may be replaced [default: 250ms]
    #[arg(long, env = "LEASEHOLD_ELECTION_TIMEOUT", value_name = "TIME", help_heading = CLUSTER)]
    election_timeout: Option<Span>,
}

const ACCESS: &str = "Access";
const CLUSTER: &str = "Cluster";

/// clap names the flag even when the bad value came from its variable.
pub fn blame_variable(mut error: clap::Error) -> clap::Error {
    let text = |kind| error.get(kind).map(ContextValue::to_string);
    let Some((usage, value)) = text(ContextKind::InvalidArg).zip(text(ContextKind::InvalidValue))
    else {
        return error;
    };
    let flag = usage.trim_start_matches('-').split([' ', '[']).next().unwrap_or_default();
    let variable = format!("LEASEHOLD_{}", flag.to_uppercase().replace('-', "_"));
    if std::env::var(&variable) == Ok(value) {
        error.insert(ContextKind::InvalidArg, ContextValue::String(variable));
    }
    error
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

fn address_or_port<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a port, or an address such as \"127.0.0.1:9379\"")]
    enum Place {
        Address(String),
        Port(u16),
    }
    Ok(Some(match Place::deserialize(deserializer)? {
        Place::Address(address) => address,
        Place::Port(port) => port.to_string(),
    }))
}

fn split_list(list: &str) -> Vec<String> {
    list.split([',', ' ']).filter(|it| !it.is_empty()).map(String::from).collect()
}

impl Settings {
    /// The names that the HTTP port answers to, apart from its own.
    pub fn http_hosts(&self, file: &Self) -> Result<Vec<String>> {
        let names =
            split_list(self.http_hosts.as_ref().or(file.http_hosts.as_ref()).map_or("", |it| it));
        ensure!(
            names.is_empty() || self.http.is_some() || file.http.is_some(),
            "http-hosts needs http"
        );
        for name in &names {
            ensure!(
                name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it)),
                "http-hosts has {name:?}. Give names such as locks.example.com, with no scheme, port or wildcard"
            );
        }
        Ok(names)
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        let text = read_text(path, "the config file")?;
        let parsed = toml::from_str(&text).map_err(|error| {
            let number = text[..error.span().map_or(0, |span| span.start)].matches('\n').count();
            match text.lines().nth(number).unwrap_or_default().trim() {
                // Neither the line nor the parser's message may repeat a password.
                line if line.to_lowercase().contains("pass") => {
                    anyhow::anyhow!("line {}: expected `password = \"TEXT\"` or `password-file = \"PATH\"`, once", number + 1)
                }
                line if line.to_lowercase().contains("secret") => {
                    anyhow::anyhow!("line {}: expected `cluster-secret = \"TEXT\"` or `cluster-secret-file = \"PATH\"`, once", number + 1)
                }
                // Nor one whose name is misspelled, so the value is left out.
                line => {
                    let name = line.split(['=', ' ', '\t', ':']).next().unwrap_or_default().escape_default();
                    anyhow::anyhow!("line {}, `{name}`: {}", number + 1, error.message())
                }
            }
        });
        parsed.with_context(|| format!("fix the config file {}", path.display()))
    }

    /// Fills in what was not given from `file`, and then from the defaults.
    pub fn into_config(self, file: Self) -> Result<Config> {
        let defaults = Config::default();
        let path = |given: Option<PathBuf>, from_file: Option<PathBuf>| match given.or(from_file) {
            Some(path) if path.starts_with("~") => {
                bail!("{} starts with ~, which only a shell expands. Spell it out", path.display())
            }
            path => Ok(path),
        };
        let password = read_secret(
            "password",
            [(self.password, self.password_file), (file.password, file.password_file)],
        )?;
        let secret = read_secret(
            "cluster-secret",
            [
                (self.cluster_secret, self.cluster_secret_file),
                (file.cluster_secret, file.cluster_secret_file),
            ],
        )?;
        let (advertise, name) =
            (self.advertise.or(file.advertise), self.cluster_name.or(file.cluster_name));
        let tls_ca = path(self.cluster_tls_ca, file.cluster_tls_ca)?;
        let timeout = self.election_timeout.or(file.election_timeout);
        let cluster = match (self.node_id.or(file.node_id), self.peers.or(file.peers)) {
            (Some(node_id), Some(peers)) => Some(ClusterConfig {
                node_id,
                peers: parse_peers(&peers)?,
                advertise,
                name: name.unwrap_or(ClusterConfig::DEFAULT_NAME.into()),
                secret,
                tls_ca,
                election_timeout: timeout
                    .map_or(ClusterConfig::DEFAULT_ELECTION_TIMEOUT, |span| span.0),
            }),
            (None, None)
                if advertise.is_none()
                    && name.is_none()
                    && secret.is_none()
                    && tls_ca.is_none()
                    && timeout.is_none() =>
            {
                None
            }
            _ => bail!("a cluster's node needs both node-id and peers"),
        };
        let client_ca = path(self.tls_client_ca, file.tls_client_ca)?;
        let tls = match (path(self.tls_cert, file.tls_cert)?, path(self.tls_key, file.tls_key)?) {
            (Some(cert), Some(key)) => Some(TlsFiles { cert, key, client_ca }),
            (None, None) if client_ca.is_none() => None,
            _ => bail!("TLS needs both tls-cert and tls-key"),
        };
        let events =
            self.notify_keyspace_events.or(file.notify_keyspace_events).unwrap_or_default();
        let in_memory = self.memory.or(file.memory) == Some(true);
        Ok(Config {
            bind: self.bind.or(file.bind).map_or(defaults.bind, |bind| split_list(&bind)),
            port: self.port.or(file.port).unwrap_or(defaults.port),
            unix_socket: path(self.unix_socket, file.unix_socket)?,
            http: self.http.or(file.http),
            tls,
            tls_port: self.tls_port.or(file.tls_port),
            password,
            cluster,
            acl_file: path(self.acl_file, file.acl_file)?,
            allow_anonymous: self.allow_anonymous.or(file.allow_anonymous) == Some(true),
            notify_keyspace_events: events
                .parse()
                .map_err(anyhow::Error::msg)
                .context("fix notify-keyspace-events")?,
            dir: path(self.dir, file.dir)?.or(defaults.dir).filter(|_| !in_memory),
            max_memory: self.max_memory.or(file.max_memory).map(|size| size.0),
            max_client_memory: self.max_client_memory.or(file.max_client_memory).map(|size| size.0),
            max_clients: self.max_clients.or(file.max_clients).unwrap_or(defaults.max_clients),
            clock_skew: self
                .clock_skew
                .or(file.clock_skew)
                .map_or(defaults.clock_skew, |span| span.0),
        })
    }
}

/// Takes the first source that gives a secret, as text or as a file.
fn read_secret(
    name: &str,
    sources: [(Option<String>, Option<PathBuf>); 2],
) -> Result<Option<Password>> {
    let path = match sources.into_iter().find(|source| *source != (None, None)).unwrap_or_default()
    {
        (Some(_), Some(_)) => bail!("both {name} and {name}-file are set. Drop one"),
        (secret, None) => return Ok(secret.map(Password)),
        (None, Some(path)) => path,
    };
    // Space around it is taken to be an editor's doing.
    let secret = read_text(&path, &format!("{name}-file"))?.trim().to_owned();
    ensure!(
        !secret.contains(char::is_control),
        "{name}-file {} must hold one line of text",
        path.display()
    );
    Ok(Some(Password(secret)))
}
