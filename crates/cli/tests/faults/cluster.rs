//! Three real servers, each of which reaches each other one through a relay of its own.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::Duration;

use leasehold_testkit::{Port, Relay, eventually};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Client, Server, serve};

pub const NODES: [u64; 3] = [1, 2, 3];

pub fn others(id: u64) -> impl Iterator<Item = u64> {
    NODES.into_iter().filter(move |other| *other != id)
}

pub struct Cluster {
    servers: Mutex<BTreeMap<u64, Server>>,
    peer_ports: BTreeMap<u64, Port>,
    /// By the node that dials, and the one that it dials.
    relays: BTreeMap<(u64, u64), Relay>,
    dir: TempDir,
}

impl Cluster {
    pub fn form() -> Self {
        let peer_ports = BTreeMap::from(NODES.map(|id| (id, Port::reserve())));
        let pairs = NODES.into_iter().flat_map(|from| others(from).map(move |to| (from, to)));
        let relays =
            pairs.map(|pair| (pair, Relay::start(peer_ports[&pair.1].address()))).collect();
        let cluster =
            Self { servers: Mutex::default(), peer_ports, relays, dir: TempDir::new().unwrap() };
        NODES.into_iter().for_each(|id| cluster.start(id));
        cluster.await_everyone();
        cluster
    }

    pub fn start(&self, id: u64) {
        let peers = NODES.map(|to| {
            let relayed = self.relays.get(&(id, to)).map(Relay::address);
            format!("{to}={}", relayed.unwrap_or(self.peer_ports[&id].address()))
        });
        let arguments = format!("--port 0 --dir {id} --node-id {id} --peers {}", peers.join(","));
        let server = Server::start(&mut serve(self.dir.path(), &arguments));
        self.servers.lock().unwrap().insert(id, server);
    }

    pub fn signal(&self, id: u64, signal: Signal) {
        self.servers.lock().unwrap()[&id].signal(signal);
    }

    /// Signals a node and waits for it to end. Returns whether that was clean, and its log.
    pub fn end(&self, id: u64, signal: Signal) -> (bool, String) {
        let mut server = self.servers.lock().unwrap().remove(&id).unwrap();
        server.signal(signal);
        server.wait()
    }

    /// The relays that carry a node's links, whichever end dialled.
    pub fn links(&self, id: u64) -> impl Iterator<Item = &Relay> {
        others(id).flat_map(move |other| [&self.relays[&(id, other)], &self.relays[&(other, id)]])
    }

    pub fn relay(&self, from: u64, to: u64) -> &Relay {
        &self.relays[&(from, to)]
    }

    pub fn connect(&self, id: u64, timeout: Duration) -> Option<Client<TcpStream>> {
        let address = self.servers.lock().unwrap().get(&id)?.address.parse().unwrap();
        let stream = TcpStream::connect_timeout(&address, timeout).ok()?;
        stream.set_read_timeout(Some(timeout)).unwrap();
        Some(Client::new(stream))
    }

    /// `None` if the connection closed.
    pub fn call(&self, id: u64, line: &str) -> Option<String> {
        self.connect(id, Duration::from_secs(30))?.try_call(line)
    }

    /// Repeats a command until it has a leader's reply.
    #[track_caller]
    pub fn insist(&self, id: u64, line: &str) -> String {
        eventually(line, || self.call(id, line).filter(|reply| !reply.starts_with("-CLUSTERDOWN")))
    }

    #[track_caller]
    pub fn await_leader(&self, among: impl IntoIterator<Item = u64>) -> u64 {
        let among: Vec<_> = among.into_iter().collect();
        let leads =
            |id: &u64| self.call(*id, "ROLE").is_some_and(|it| it.starts_with("[\"master\""));
        eventually("a leader", || among.iter().copied().find(leads))
    }

    #[track_caller]
    pub fn await_everyone(&self) {
        for id in NODES {
            assert_eq!(self.insist(id, "SET here yes"), "OK");
        }
    }
}
