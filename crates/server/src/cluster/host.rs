//! The thread that a cluster member runs on, with real clocks, sockets and TLS.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use leasehold_cluster::{BoxFuture, Duplex, Handle, Member, Moment, Platform, Store};
use leasehold_node::BootId;
use mio::Waker;
use rustls::pki_types::ServerName;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::ClusterConfig;
use super::config::split_address;
use crate::listener::{self, Plain, Stream};
use crate::{TlsFiles, machine, tls};

const HANDSHAKE: Duration = Duration::from_secs(5);
/// Bounds the descriptors that strangers can tie up in TLS handshakes.
const MOST_HANDSHAKES: usize = 64;

/// Where other nodes connect, and how links are secured.
pub(crate) struct PeerPort {
    pub address: SocketAddr,
    listener: std::net::TcpListener,
    tls: Option<(TlsAcceptor, TlsConnector)>,
}

impl PeerPort {
    pub fn bind(config: &ClusterConfig, tls: Option<&TlsFiles>) -> Result<Self> {
        let (host, port) = config.own_address()?;
        let advice = "This node's entry in --peers must be a free port at one of its addresses";
        let address = SocketAddr::new(listener::resolve(host).ok().context(advice)?, port);
        let listener = listener::bind_tcp(address)
            .map_err(|error| anyhow!("cannot listen on {address}: {error}. {advice}"))?;
        let secure = |ca| {
            let files = tls.context("cluster-tls-ca needs tls-cert and tls-key")?;
            files.load_for_peers(ca).map(|(server, client)| (server.into(), client.into()))
        };
        Ok(Self { address, listener, tls: config.tls_ca.as_deref().map(secure).transpose()? })
    }
}

struct Host {
    boot: BootId,
    waker: Arc<Waker>,
    tls: Option<TlsConnector>,
}

impl Platform for Host {
    fn now(&self) -> Moment {
        let now = machine::read_clocks();
        Moment { boot: self.boot.0, boot_micros: now.boot_micros, wall_micros: now.wall_micros }
    }

    fn random(&self) -> u128 {
        let [high, low] = machine::random().expect("it had randomness at the start");
        u128::from(high) << 64 | u128::from(low)
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }

    fn dial(&self, address: &str) -> BoxFuture<io::Result<Box<dyn Duplex>>> {
        let (address, tls) = (address.to_owned(), self.tls.clone());
        Box::pin(async move {
            let (host, port) = split_address(&address).ok_or(io::ErrorKind::InvalidInput)?;
            let socket = TcpStream::connect((host, port)).await?;
            listener::tune(&SockRef::from(&socket))?;
            let Some(tls) = tls else { return Ok(Box::new(socket) as _) };
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            Ok(Box::new(TlsStream::from(tls.connect(name, socket).await?)) as _)
        })
    }

    fn wake(&self) {
        self.waker.wake().expect("waking the event loop");
    }
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    links: mpsc::Sender<Box<dyn Duplex>>,
) {
    let handshakes = Arc::new(Semaphore::new(MOST_HANDSHAKES));
    while let Ok(turn) = Arc::clone(&handshakes).acquire_owned().await {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("cannot accept on the peer port: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (tls, links) = (tls.clone(), links.clone());
        tokio::spawn(tokio::time::timeout(HANDSHAKE, async move {
            let link: Box<dyn Duplex> = match tls {
                Some(tls) => Box::new(TlsStream::from(tls.accept(socket).await.ok()?)),
                None => Box::new(socket),
            };
            links.send(link).await.ok().map(|()| drop(turn))
        }));
    }
}

/// Moves a link to the event loop, which then serves it with no other thread in between.
pub(crate) fn into_stream(link: Box<dyn Duplex>) -> io::Result<Box<dyn Stream>> {
    let socket = |socket: TcpStream| socket.into_std().map(mio::net::TcpStream::from_std);
    let secured = match (link as Box<dyn Any>).downcast::<TcpStream>() {
        Ok(plain) => return Ok(Box::new(Plain(socket(*plain)?))),
        Err(other) => other.downcast::<TlsStream<TcpStream>>().expect("a link is plain or TLS"),
    };
    let (tcp, session) = match *secured {
        TlsStream::Client(stream) => {
            let (tcp, session) = stream.into_inner();
            (tcp, session.into())
        }
        TlsStream::Server(stream) => {
            let (tcp, session) = stream.into_inner();
            (tcp, session.into())
        }
    };
    Ok(Box::new(tls::TlsStream::resume(socket(tcp)?, session)))
}

pub(crate) struct RaftThread {
    pub handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl RaftThread {
    pub fn spawn(
        config: leasehold_cluster::Config,
        store: Store,
        port: PeerPort,
        waker: Arc<Waker>,
    ) -> Result<Self> {
        let (acceptor, connector) = port.tls.unzip();
        let host = Host { boot: machine::boot_id()?, waker, tls: connector };
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_name("disk").build()?;
        let _entered = runtime.handle().clone().enter();
        let (member, handle) =
            Member::new(config, store, Arc::new(host)).map_err(anyhow::Error::msg)?;
        let (links, link_inbox) = mpsc::channel(MOST_HANDSHAKES);
        runtime.spawn(accept(TcpListener::from_std(port.listener)?, acceptor, links));
        runtime.spawn(member.run(link_inbox));
        let (stop, stopped) = oneshot::channel();
        let run = move || _ = runtime.block_on(stopped);
        let thread = std::thread::Builder::new().name("raft".into()).spawn(run)?;
        Ok(Self { handle, running: Some((stop, thread)) })
    }
}

impl Drop for RaftThread {
    /// Waits for the thread, so that the directory is unlocked when the server has stopped.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
