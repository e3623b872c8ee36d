//! Starting and stopping a server.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use leasehold_engine::{Engine, Settings, Users};
use leasehold_node::{Node, Recovery, Seq, Startup};
use leasehold_script::Sandbox;
use leasehold_wal::{Directory, Disk, Format, Options};
use mio::{Poll, Waker};

use crate::cluster::{PeerPort, RaftThread, joint};
use crate::event_loop::{Backend, EventLoop, WAKER};
use crate::listener::{self, Listener};
use crate::storage::{self, Threads};
use crate::{Config, HttpPort, TlsFiles, machine};

/// Luau's compiler and our reply writer recurse, each up to a fixed depth.
const STACK_BYTES: usize = 32 << 20;

/// A running server.
pub struct Server {
    addresses: Vec<String>,
    http: Option<HttpPort>,
    stopper: Stopper,
    thread: JoinHandle<Result<()>>,
}

/// Asks a server to stop cleanly, from any thread.
#[derive(Clone)]
pub struct Stopper {
    stop: Arc<AtomicBool>,
    waker: Arc<Waker>,
}

impl Stopper {
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
        self.waker.wake().expect("waking the event loop");
    }
}

impl Server {
    /// Binds, recovers, and returns once the server is answering. A client that connects during
    /// recovery waits for its first reply.
    pub fn start(config: Config) -> Result<Self> {
        let mut users = config.users(None)?;
        let (mut listeners, address) = listen(&config, &users)?;
        let peering = open_peer_port(&config, &users, address)?;
        let addresses = listeners.iter().map(Listener::to_string).collect();
        let (http, door) = HttpPort::bind(&config, &users)?.unzip();
        listeners.extend(door);
        if let Some(line) = http.as_ref().and_then(HttpPort::readiness_user) {
            users = config.users(Some(&line))?;
        }
        let settings = config.engine_settings(address.port(), users)?;
        let poll = Poll::new()?;
        let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
        let stopper = Stopper { stop: Arc::default(), waker };

        let (Stopper { stop, waker }, (ready, is_ready)) =
            (stopper.clone(), std::sync::mpsc::channel());
        // The node is built on its own thread, because a Lua state cannot move between threads.
        let serve = move || {
            let (node, backend) = match peering {
                Some(peering) => open_replica(&config, settings, peering, waker)?,
                None => open_node(&config, settings, waker)?,
            };
            let event_loop = EventLoop::new(poll, listeners, node, backend, stop)?;
            _ = ready.send(());
            event_loop.run()
        };
        let thread =
            std::thread::Builder::new().name("loop".into()).stack_size(STACK_BYTES).spawn(serve)?;
        let server = Self { addresses, http, stopper, thread };
        match is_ready.recv() {
            Ok(()) => Ok(server),
            Err(_) => Err(server.wait().expect_err("it stopped before it was ready")),
        }
    }

    /// Each `address:port` that it listens on, and then its Unix socket.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// The port that `Config::http` asked for, for the caller to serve.
    pub fn take_http(&mut self) -> Option<HttpPort> {
        self.http.take()
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits until the server stops. An error is a failed disk, with nothing acknowledged lost.
    pub fn wait(self) -> Result<()> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Returns the listeners, and the address on `port` that other machines are likeliest to reach.
fn listen(config: &Config, users: &Users) -> Result<(Vec<Listener>, SocketAddr)> {
    let hosts =
        config.bind.iter().map(|host| listener::resolve(host)).collect::<Result<BTreeSet<_>>>()?;
    ensure!(!hosts.is_empty(), "bind is empty. Give it an address such as 127.0.0.1");
    let tls = config.tls.as_ref().map(TlsFiles::load).transpose()?;
    let ports = match config.tls_port {
        Some(tls_port) => vec![(config.port, None), (tls_port, tls)],
        None => vec![(config.port, tls)],
    };
    let is_certified = config.certifies_clients() && config.tls_port.is_none();
    for host in &hosts {
        config.check_exposure(*host, users, is_certified, "take or break any lock")?;
    }

    let (mut listeners, mut bound) = (Vec::new(), Vec::new());
    for (mut port, tls) in ports {
        for host in &hosts {
            if let Listener::Tcp(_, address, _) =
                listeners.push_mut(Listener::tcp((*host, port).into(), tls.clone())?)
            {
                port = address.port();
            }
        }
        bound.push(port);
    }
    listeners.extend(config.unix_socket.as_deref().map(Listener::unix).transpose()?);
    let host = hosts.iter().min_by_key(|host| host.is_loopback()).expect("there is one");
    Ok((listeners, (*host, bound[0]).into()))
}

type Peering = (leasehold_cluster::Config, PeerPort);

fn open_peer_port(config: &Config, users: &Users, clients: SocketAddr) -> Result<Option<Peering>> {
    let Some(cluster) = &config.cluster else { return Ok(None) };
    let port = PeerPort::bind(cluster, config.tls.as_ref())?;
    let is_guarded = config.certifies_clients() || !users.is_unrestricted();
    Ok(Some((cluster.member(clients, port.address.ip(), is_guarded)?, port)))
}

fn new_engine(settings: Settings) -> Engine {
    let scripts = Box::new(Sandbox::new(settings.max_script_memory));
    Engine::new(settings, scripts)
}

fn open_node(config: &Config, settings: Settings, waker: Arc<Waker>) -> Result<(Node, Backend)> {
    let mut recovery = Recovery::new(new_engine(settings));
    let (mut last, mut backend) = (Seq(0), Backend::Memory);
    if let Some(dir) = &config.dir {
        let (started, [seed]) = (Instant::now(), machine::random()?);
        let (disk, dir): (Arc<dyn Disk>, _) = (Directory::open(dir)?, dir.display());
        ensure!(
            leasehold_wal::format_of(&disk)? == Format::Standalone,
            "{dir} belongs to a cluster's node, which must not serve alone. Give --node-id and --peers"
        );
        let recovered = storage::recover(disk, Options::new(seed), &mut recovery)?;
        last = Seq(recovered.last);
        backend = Backend::Disk(Threads::spawn(recovered, waker)?);
        tracing::info!("opened {dir} at record {} in {:.0?}", last.0, started.elapsed());
    } else {
        tracing::warn!("keeping nothing on disk: every lock is lost when this process ends");
    }
    let (boot, now) = (machine::boot_id()?, machine::read_clocks());
    Ok((recovery.finish(Startup { last, boot, now, clock_skew: config.clock_skew }), backend))
}

fn open_replica(
    config: &Config,
    settings: Settings,
    (member, port): Peering,
    waker: Arc<Waker>,
) -> Result<(Node, Backend)> {
    let dir = config.dir.as_ref().context("a cluster's node must keep its votes. Drop --memory")?;
    let ([seed], boot, clock_skew) = (machine::random()?, machine::boot_id()?, config.clock_skew);
    let standalone = Recovery::new(new_engine(settings.clone()));
    let startup = |last| Startup { last, boot, now: machine::read_clocks(), clock_skew };
    let store = joint::open_store(Directory::open(dir)?, Options::new(seed), standalone, startup)?;
    tracing::info!(
        "node {} opened {}, and has its peer port on {}",
        member.id,
        dir.display(),
        port.address
    );
    let node = Node::replica(new_engine(settings), boot, machine::read_clocks(), clock_skew);
    Ok((node, Backend::Cluster(RaftThread::spawn(member, store, port, waker)?)))
}
