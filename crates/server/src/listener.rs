//! TCP and Unix sockets behind one face.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use leasehold_engine::Peer;
use mio::event::Source;
use mio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use socket2::{Domain, Socket, TcpKeepalive, Type};

const BACKLOG: i32 = 4096;

pub(crate) enum Listener {
    Tcp(TcpListener, SocketAddr),
    Unix(UnixListener, PathBuf),
}

pub(crate) trait Stream: Read + Write + Source {}

impl Stream for TcpStream {}
impl Stream for UnixStream {}

impl Listener {
    pub fn tcp(host: &str, port: u16) -> Result<Self> {
        let resolved = (host, port).to_socket_addrs().ok().and_then(|found| found.min());
        let address = resolved.with_context(|| {
            format!(
                "cannot listen on {host:?}: it is not an address. Give --bind one like 127.0.0.1"
            )
        })?;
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
        Ok(Self::Tcp(listener, bound))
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
            Self::Tcp(listener, _) => listener,
            Self::Unix(listener, _) => listener,
        }
    }

    pub fn accept(&self) -> io::Result<(Box<dyn Stream>, Peer)> {
        Ok(match self {
            Self::Tcp(listener, _) => {
                let (stream, address) = listener.accept()?;
                let (address, local_address) =
                    (address.to_string(), stream.local_addr()?.to_string());
                (Box::new(stream), Peer { address, local_address, is_unix: false })
            }
            Self::Unix(listener, path) => {
                let address = format!("{}:0", path.display());
                let peer = Peer { local_address: address.clone(), address, is_unix: true };
                (Box::new(listener.accept()?.0), peer)
            }
        })
    }
}

impl std::fmt::Display for Listener {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tcp(_, address) => address.fmt(formatter),
            Self::Unix(_, path) => path.display().fmt(formatter),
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

/// Accepted sockets inherit these options.
fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    let (idle, interval) = (Duration::from_secs(60), Duration::from_secs(20));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3),
    )?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(TcpListener::from_std(socket.into()))
}
