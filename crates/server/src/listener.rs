//! TCP, TLS and Unix sockets behind one face.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, ToSocketAddrs};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use leasehold_engine::Peer;
use mio::event::Source;
use mio::net::{TcpListener, UnixListener, UnixStream};
use rustls::ServerConfig;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use crate::tls::TlsStream;

const BACKLOG: i32 = 4096;

pub(crate) enum Listener {
    Tcp(TcpListener, SocketAddr, Option<Arc<ServerConfig>>),
    Unix(UnixListener, PathBuf),
    /// The far side of a [`Door`](crate::Door). A byte arrives for each socket that is queued.
    Private(UnixStream, Receiver<UnixStream>),
}

/// A connection that never blocks.
pub(crate) trait Stream {
    fn source(&mut self) -> &mut dyn Source;

    /// Returns how much it read, where zero is the end, and whether there may be more already.
    /// `Interrupted` means that there was nothing yet, but may be on another try.
    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)>;

    fn send(&mut self, bytes: &[u8]) -> io::Result<usize>;

    /// Tells whether all that `send` took has now gone to the kernel.
    fn flush(&mut self) -> io::Result<bool> {
        Ok(true)
    }

    /// Tells the other end that nothing more will be sent.
    fn end_output(&mut self) -> io::Result<()>;

    /// Makes closing it a reset, however this process ends, or else an orderly end again.
    fn reset_on_close(&mut self, resets: bool) -> io::Result<()>;

    fn is_established(&self) -> bool {
        true
    }
}

pub(crate) struct Plain<S>(pub S);

impl<S: Read + Write + Source + AsFd> Stream for Plain<S> {
    fn source(&mut self) -> &mut dyn Source {
        &mut self.0
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)> {
        // A short read has emptied the socket, which saves a call to find that out.
        self.0.read(buffer).map(|len| (len, len == buffer.len()))
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn end_output(&mut self) -> io::Result<()> {
        SockRef::from(&self.0).shutdown(Shutdown::Write)
    }

    fn reset_on_close(&mut self, resets: bool) -> io::Result<()> {
        SockRef::from(&self.0).set_linger(resets.then_some(Duration::ZERO))
    }
}

pub(crate) fn resolve(host: &str) -> Result<IpAddr> {
    let resolved = (host, 0).to_socket_addrs().ok().and_then(|found| found.min());
    let complaint = || {
        format!("cannot listen on {host:?}: it is not an address. Give --bind one like 127.0.0.1")
    };
    Ok(resolved.with_context(complaint)?.ip())
}

impl Listener {
    pub fn tcp(address: SocketAddr, tls: Option<Arc<ServerConfig>>) -> Result<Self> {
        let listener = bind_tcp(address).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::AddrInUse => {
                    "Stop what is using the port, or choose another with --port"
                }
                ErrorKind::PermissionDenied => "Choose a port from 1024 up with --port",
                _ => "Give --bind one of this machine's addresses",
            };
            anyhow!("cannot listen on {address}: {error}. {advice}")
        })?;
        let bound = listener.local_addr()?;
        Ok(Self::Tcp(TcpListener::from_std(listener), bound, tls))
    }

    pub fn unix(path: &Path) -> Result<Self> {
        // A killed server leaves its socket behind. Nothing else at that path is ours to remove.
        let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
        let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).is_err_and(is_refused) {
            std::fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path).map_err(|error| {
            let path = path.display();
            anyhow!("cannot listen on {path}: {error}. Choose another path with --unix-socket")
        })?;
        Ok(Self::Unix(listener, path.into()))
    }

    pub fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Tcp(listener, ..) => listener,
            Self::Unix(listener, _) => listener,
            Self::Private(bell, _) => bell,
        }
    }

    pub fn accept(&self) -> io::Result<(Box<dyn Stream>, Peer)> {
        Ok(match self {
            Self::Tcp(listener, _, tls) => {
                let (stream, address) = listener.accept()?;
                let (address, local_address) =
                    (address.to_string(), stream.local_addr()?.to_string());
                let peer = Peer { address, local_address, is_unix: false };
                match tls {
                    Some(config) => (Box::new(TlsStream::new(stream, config)?), peer),
                    None => (Box::new(Plain(stream)), peer),
                }
            }
            Self::Unix(listener, _) => (Box::new(Plain(listener.accept()?.0)), self.unix_peer()),
            Self::Private(bell, queue) => {
                let has_rung = (&*bell).read(&mut [0])? > 0;
                let stream = has_rung.then(|| queue.try_recv().ok()).flatten();
                (Box::new(Plain(stream.ok_or(ErrorKind::WouldBlock)?)), self.unix_peer())
            }
        })
    }

    fn unix_peer(&self) -> Peer {
        let address = format!("{self}:0");
        Peer { local_address: address.clone(), address, is_unix: true }
    }
}

impl std::fmt::Display for Listener {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tcp(_, address, None) => address.fmt(formatter),
            Self::Tcp(_, address, Some(_)) => write!(formatter, "{address} (TLS)"),
            Self::Unix(_, path) => path.display().fmt(formatter),
            Self::Private(..) => "http".fmt(formatter),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            _ = std::fs::remove_file(path);
        }
    }
}

pub(crate) fn bind_tcp(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit these options.
    tune(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub(crate) fn tune(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    let (idle, interval) = (Duration::from_secs(60), Duration::from_secs(20));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3),
    )
}
