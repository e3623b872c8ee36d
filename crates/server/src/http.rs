//! The HTTP port, and its private way in. This crate binds and guards it, but speaks no HTTP.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, Result, anyhow};
use leasehold_engine::Users;
use rustls::ServerConfig;

use crate::listener::{self, Listener};
use crate::{Config, Password, TlsFiles, machine};

/// Connections that a stalled event loop has yet to accept.
const BACKLOG: usize = 12;

/// A bound port that has passed the same checks as the server's others.
pub struct HttpPort {
    /// It does not block.
    pub listener: TcpListener,
    /// As the setting spells it.
    pub host: String,
    /// It admits clients that show no certificate, so that health checks need none.
    pub tls: Option<Arc<ServerConfig>>,
    /// If so, nothing but a health check may go through the door for a client that showed none.
    pub needs_certificate: bool,
    pub door: Door,
    /// On a cluster's node, the password of `READINESS_USER`.
    pub readiness_password: Option<Password>,
}

/// Opens connections to the server from within its process. Each has to log in like any other.
pub struct Door {
    bell: UnixStream,
    queue: SyncSender<mio::net::UnixStream>,
}

impl HttpPort {
    /// The most that whoever serves the port may have open.
    pub const DESCRIPTORS: usize = 160;
    /// May only ask who leads, which a readiness check must know without any credentials.
    pub const READINESS_USER: &str = "leasehold-readiness";

    pub(crate) fn bind(config: &Config, users: &Users) -> Result<Option<(Self, Listener)>> {
        let Some(setting) = &config.http else { return Ok(None) };
        let (host, port) = setting.rsplit_once(':').unwrap_or(("127.0.0.1", setting));
        let host = host.trim_matches(['[', ']']);
        let address = listener::resolve(host).ok().zip(port.parse().ok()).map(SocketAddr::from);
        let address = address.with_context(|| {
            format!("http is {setting:?}. Give it a port, or an address such as 127.0.0.1:9379")
        })?;
        let needs_certificate = config.certifies_clients();
        config.check_exposure(address.ip(), users, needs_certificate, "watch every lock")?;
        let listener = listener::bind_tcp(address).map_err(|error| {
            anyhow!("cannot listen on {address}: {error}. Give --http a free port at one of this machine's addresses")
        })?;

        let ((bell, ear), (queue, arrivals)) = (UnixStream::pair()?, sync_channel(BACKLOG));
        ear.set_nonblocking(true)?;
        let [high, low] = machine::random()?;
        let port = Self {
            listener,
            host: host.into(),
            tls: config.tls.as_ref().map(TlsFiles::load_with_optional_certificates).transpose()?,
            needs_certificate,
            door: Door { bell, queue },
            readiness_password: config
                .cluster
                .is_some()
                .then(|| Password(format!("{high:016x}{low:016x}"))),
        };
        Ok(Some((port, Listener::Private(mio::net::UnixStream::from_std(ear), arrivals))))
    }

    /// As a line of an ACL file.
    pub(crate) fn readiness_user(&self) -> Option<String> {
        let Password(password) = self.readiness_password.as_ref()?;
        Some(format!("user {} on >{password} +raft|status", Self::READINESS_USER))
    }
}

impl Door {
    /// Returns a blocking socket.
    pub fn connect(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        theirs.set_nonblocking(true)?;
        let theirs = mio::net::UnixStream::from_std(theirs);
        self.queue.try_send(theirs).map_err(|_| io::ErrorKind::ConnectionRefused)?;
        (&self.bell).write_all(&[0])?;
        Ok(ours)
    }
}
