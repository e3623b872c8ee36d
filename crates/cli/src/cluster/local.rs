//! `leasehold cluster local`: three nodes that do not outlive this process, however it ends.

use std::ffi::OsString;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use leasehold_doctor::native::Cluster;
use rustix::process::{Signal, set_parent_process_death_signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tokio::net::TcpSocket;

use super::NodeId;
use crate::output::say;
use crate::units::Span;

const NODES: u16 = 3;
const POLL: Duration = Duration::from_millis(50);
/// A node may have been paused, and must not hold up the news of the others.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Arguments {
    /// The first of the three client ports, or 0 for free ones
    #[arg(long, default_value_t = 6379)]
    #[arg(value_parser = clap::value_parser!(u16).range(..=i64::from(u16::MAX - (NODES - 1))))]
    port: u16,
    /// How long a node that was killed stays down
    #[arg(long, default_value = "10s", value_name = "TIME")]
    restart_after: Span,
}

#[derive(clap::Args)]
pub struct Tethered {
    parent: u32,
    #[arg(last = true)]
    settings: Vec<OsString>,
}

/// Becomes `leasehold serve`, which the kernel will kill when the parent ends.
pub(super) fn run_node(Tethered { parent, settings }: Tethered) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(std::os::unix::process::parent_id() == parent, "the local cluster has stopped");
    Err(Command::new(std::env::current_exe()?).arg("serve").args(settings).exec().into())
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let is_stopping = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopping))?;
    }
    let dir = tempfile::tempdir().context("cannot make a directory for the nodes")?;
    let port = |at| if arguments.port == 0 { 0 } else { arguments.port + at };
    let nodes = (0..NODES).map(|at| Node::new((at + 1).into(), port(at), dir.path()));
    let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
    let peers = join(&nodes, |node| format!("{}={}", node.id, node.peer.address));
    nodes.iter_mut().try_for_each(|node| node.start(&peers).map(drop))?;

    let mut latest_term = None;
    while !is_stopping.load(Ordering::Relaxed) {
        for node in &mut nodes {
            node.tend(&peers, arguments.restart_after.0)?;
        }
        let is_whole = nodes.iter().all(|node| !matches!(node.state, State::Gone));
        ensure!(is_whole || latest_term.is_some(), "the cluster cannot form");
        let statuses: Vec<_> = nodes.iter().map(Node::status).collect();
        let leading = statuses.iter().flatten().filter(|it| it.leader == Some(it.node));
        if let Some(Cluster { node, term, .. }) = leading.max_by_key(|it| it.term) {
            let is_served =
                |it: &Option<Cluster>| it.as_ref().is_some_and(|it| it.leader.is_some());
            if latest_term.is_none() && statuses.iter().all(is_served) {
                introduce(&nodes, dir.path());
                latest_term = Some(0);
            }
            if latest_term.is_some_and(|latest| latest < *term) {
                let pid = nodes[*node as usize - 1].pid();
                say(format!("Node {node} leads, in term {term}. For a failover: kill -9 {pid}"));
                latest_term = Some(*term);
            }
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

fn join(nodes: &[Node], describe: impl Fn(&Node) -> String) -> String {
    nodes.iter().map(describe).collect::<Vec<_>>().join(",")
}

fn introduce(nodes: &[Node], dir: &Path) {
    for node in nodes {
        say(format!("Node {} is at {}, with pid {}.", node.id, node.client.address, node.pid()));
    }
    let (port, urls, dir) = (nodes[0].client.address.port(), join(nodes, Node::url), dir.display());
    say(format!(
        "\nAny node serves any client:\n  \
         redis-cli -p {port} SET order:42 my-token NX EX 300\n  \
         export LEASEHOLD_URL={urls}\n  \
         leasehold cluster status\n\n\
         The logs and data are in {dir}. Ctrl-C stops the nodes and deletes it.\n"
    ));
}

/// A port that is bound but not listened on, so that only its node can have it.
struct Reserved {
    address: SocketAddr,
    _socket: TcpSocket,
}

impl Reserved {
    fn new(port: u16) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        let bound = socket.bind((Ipv4Addr::LOCALHOST, port).into());
        bound.with_context(|| format!("cannot use port {port}. Give another --port"))?;
        Ok(Self { address: socket.local_addr()?, _socket: socket })
    }
}

enum State {
    Running(Child),
    Down {
        since: Instant,
    },
    /// It failed, or was removed from the cluster, so it would not start again.
    Gone,
}

struct Node {
    id: NodeId,
    client: Reserved,
    peer: Reserved,
    data: PathBuf,
    state: State,
}

impl Node {
    fn new(id: NodeId, port: u16, dir: &Path) -> Result<Self> {
        let (client, peer) = (Reserved::new(port)?, Reserved::new(0)?);
        let state = State::Down { since: Instant::now() };
        Ok(Self { id, client, peer, data: dir.join(format!("node-{id}")), state })
    }

    fn url(&self) -> String {
        format!("redis://{}", self.client.address)
    }

    fn log(&self) -> PathBuf {
        self.data.with_extension("log")
    }

    fn pid(&self) -> u32 {
        match &self.state {
            State::Running(child) => child.id(),
            _ => unreachable!("only a node that has answered is named"),
        }
    }

    fn start(&mut self, peers: &str) -> Result<u32> {
        let (id, port) = (self.id.to_string(), self.client.address.port().to_string());
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["cluster", "local-node", &std::process::id().to_string(), "--"]);
        command.args(["--node-id", &id, "--port", &port, "--peers", peers, "--dir"]);
        // The variables may hold a real server's settings. Ctrl-C is for this process to act on.
        command.arg(&self.data).env_clear().process_group(0);
        let log = File::options().create(true).append(true).open(self.log())?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        self.state = State::Running(command.spawn().context("cannot start a node")?);
        Ok(self.pid())
    }

    /// Notices a death, and starts the node again when that is due.
    fn tend(&mut self, peers: &str, downtime: Duration) -> Result<()> {
        let id = self.id;
        match &mut self.state {
            State::Running(child) => {
                let Some(status) = child.try_wait()? else { return Ok(()) };
                if status.code().is_some_and(|code| code != 0) {
                    let log = std::fs::read_to_string(self.log())?;
                    let last = log.lines().last().unwrap_or_default();
                    say(format!("Node {id} has left: {}", last.trim_start_matches("error: ")));
                    self.state = State::Gone;
                } else {
                    say(format!("Node {id} is down. It starts again in {downtime:?}."));
                    self.state = State::Down { since: Instant::now() };
                }
            }
            State::Down { since } if since.elapsed() >= downtime => {
                say(format!("Node {id} is back, with pid {}.", self.start(peers)?));
            }
            State::Down { .. } | State::Gone => {}
        }
        Ok(())
    }

    fn status(&self) -> Option<Cluster> {
        let State::Running(_) = self.state else { return None };
        let client = redis::Client::open(self.url()).ok()?;
        let mut connection = client.get_connection_with_timeout(PATIENCE).ok()?;
        connection.set_read_timeout(Some(PATIENCE)).ok()?;
        Cluster::read(&mut connection).ok()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let State::Running(child) = &mut self.state {
            _ = child.kill();
            _ = child.wait();
        }
    }
}
