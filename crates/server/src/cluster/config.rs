//! A cluster node's settings, and the checks on them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use leasehold_cluster::NodeId;

use crate::Password;

const SHORTEST_SECRET: usize = 16;

#[derive(Debug, Clone)]
pub struct ClusterConfig {
    pub node_id: NodeId,
    /// Each node's Raft address, as this one dials it. It listens on its own.
    pub peers: BTreeMap<NodeId, String>,
    /// Where clients are told to find this node, as `host` or `host:port`.
    pub advertise: Option<String>,
    /// What Sentinel clients ask for.
    pub name: String,
    pub secret: Option<Password>,
    /// Makes the peer links TLS, with the server's certificate at both ends.
    pub tls_ca: Option<PathBuf>,
    pub election_timeout: Duration,
}

/// Reads `1=host:port,2=host:port`.
pub fn parse_peers(text: &str) -> Result<BTreeMap<NodeId, String>> {
    let mut peers = BTreeMap::new();
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let parsed = entry.split_once('=').and_then(|(id, address)| {
            let id = id.trim().parse::<u32>().ok().filter(|id| *id > 0)?;
            split_address(address.trim()).map(|_| (id.into(), address.trim().to_owned()))
        });
        let (id, address) = parsed.with_context(|| {
            format!("{entry:?} in peers is not like 1=10.0.0.1:7379, with an id from 1 up")
        })?;
        ensure!(!peers.values().any(|other| *other == address), "peers has {address} twice");
        ensure!(peers.insert(id, address).is_none(), "peers has node {id} twice");
    }
    Ok(peers)
}

/// The host without any brackets, and the port.
pub(super) fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let is_host = bare.map_or(!host.is_empty() && host.bytes().all(is_plain), |bare| {
        bare.parse::<std::net::Ipv6Addr>().is_ok()
    });
    Some((bare.unwrap_or(host), port.parse().ok().filter(|port| is_host && *port > 0)?))
}

impl ClusterConfig {
    pub const DEFAULT_NAME: &str = "leasehold";
    pub const DEFAULT_ELECTION_TIMEOUT: Duration = Duration::from_millis(250);

    pub(crate) fn own_address(&self) -> Result<(&str, u16)> {
        let (id, own) = (self.node_id, self.peers.get(&self.node_id));
        let own =
            own.with_context(|| format!("peers has no entry for this node, which is {id}"))?;
        split_address(own).with_context(|| format!("{own} in peers is not a host and a port"))
    }

    /// `clients` is the first address that clients are served on. `is_guarded` tells whether any of
    /// them needs a password or a certificate.
    pub(crate) fn member(
        &self,
        clients: SocketAddr,
        peer_host: IpAddr,
        is_guarded: bool,
    ) -> Result<leasehold_cluster::Config> {
        let secret = self.secret.as_ref().map(|secret| secret.0.as_bytes());
        match secret {
            Some(secret) => ensure!(
                secret.len() >= SHORTEST_SECRET,
                "the cluster secret is under {SHORTEST_SECRET} bytes. Make one with `leasehold keygen token`"
            ),
            None => ensure!(
                peer_host.to_canonical().is_loopback() && !is_guarded,
                "whoever can reach the peer port could act as any user. Give every node the same \
                 --cluster-secret-file or LEASEHOLD_CLUSTER_SECRET"
            ),
        }
        let timeout = self.election_timeout;
        ensure!(
            (Duration::from_millis(50)..=Duration::from_secs(10)).contains(&timeout),
            "election-timeout is {timeout:?}. Give one from 50ms to 10s"
        );
        ensure!(
            !self.name.is_empty() && self.name.bytes().all(|byte| byte.is_ascii_graphic()),
            "cluster-name must be printable, with no spaces"
        );
        Ok(leasehold_cluster::Config {
            id: self.node_id,
            peers: self.peers.clone(),
            client_address: self.client_address(clients, peer_host)?,
            secret: secret.unwrap_or_default().into(),
            election_timeouts: timeout / 2..timeout,
        })
    }

    fn client_address(&self, clients: SocketAddr, peer_host: IpAddr) -> Result<String> {
        let with_port = |host: &str| match host.trim_matches(['[', ']']).parse() {
            Ok(ip) => SocketAddr::new(ip, clients.port()).to_string(),
            Err(_) => format!("{host}:{}", clients.port()),
        };
        let address = match &self.advertise {
            Some(address) if split_address(address).is_some() => address.clone(),
            Some(host) => with_port(host),
            None if !clients.ip().is_unspecified() => clients.to_string(),
            None if !peer_host.is_unspecified() => with_port(self.own_address()?.0),
            None => bail!("clients cannot be sent to {clients}. Give --advertise this node's host"),
        };
        ensure!(
            split_address(&address).is_some(),
            "advertise must be a host, or a host and a port"
        );
        Ok(address)
    }
}
