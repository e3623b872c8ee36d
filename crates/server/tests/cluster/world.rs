//! A cluster, its network and its clients, stepped a millisecond at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use leasehold_cluster::NodeId;
use leasehold_engine::Engine;
use leasehold_wal::Options;
use tracing::info;

use crate::clients::Client;
use crate::log::Log;
use crate::plants::Plant;
use crate::server::{Server, address, name};
use crate::socket::{Closed, Connection, Socket};
use crate::witness::{Evidence, Witness, only_in};

/// How long anything that must happen may take, in milliseconds.
const PATIENCE: u64 = 20_000;
const USUAL_DELAY: Duration = Duration::from_millis(3);

pub struct World {
    pub rng: Rng,
    /// In milliseconds.
    pub now: u64,
    pub servers: BTreeMap<NodeId, Server>,
    /// The nodes that the operator means to have.
    pub members: BTreeSet<NodeId>,
    pub clients: Vec<Client>,
    pub options: Options,
    pub plant: Option<Plant>,
    /// A process may end with an error that has one of these in it.
    pub excuses: Vec<&'static str>,
    pub evidence: Rc<RefCell<Evidence>>,
    pub log: Log,
    network: turmoil::Sim<'static>,
    cuts: Vec<(NodeId, NodeId)>,
}

impl World {
    /// `size` members, none of them started, and a spare machine.
    pub fn new(seed: u64, size: u64) -> Self {
        let (log, mut rng) = (Log::begin(), Rng::with_seed(seed));
        let mut network = turmoil::Builder::new()
            .rng_seed(seed)
            .simulation_duration(Duration::MAX)
            .max_message_latency(USUAL_DELAY)
            .tcp_capacity(4096)
            .build();
        let mut timeouts: Vec<_> = (0..=size).map(|rank| 130 + 19 * rank).collect();
        rng.shuffle(&mut timeouts);
        let mut servers = BTreeMap::new();
        for (id, timeout) in (1..).zip(timeouts) {
            // openraft's draws cannot be seeded, so for odd seeds there is only one to make.
            let [start, end] = if seed % 2 == 1 { [timeout, timeout + 1] } else { [125, 250] }
                .map(Duration::from_millis);
            let mut server = Server::new(id, start..end, &mut rng);
            server.peers = (1..=size).chain([id]).map(|id| (id, address(id))).collect();
            let launch = Rc::clone(&server.launch);
            network.host(name(id), move || {
                let launch = launch.take();
                async move { launch.expect("it was started").run().await }
            });
            network.crash(name(id));
            servers.insert(id, server);
        }
        let segment_bytes = 32 << rng.u8(10..13);
        Self {
            options: Options {
                segment_bytes,
                min_log_bytes: 1 << rng.u8(15..20),
                ..Options::new(seed)
            },
            rng,
            now: 0,
            servers,
            members: (1..=size).collect(),
            clients: Vec::new(),
            plant: None,
            excuses: Vec::new(),
            evidence: Rc::default(),
            log,
            network,
            cuts: Vec::new(),
        }
    }

    /// A cluster that has formed.
    pub fn serving(seed: u64, size: u64) -> Self {
        let mut world = Self::new(seed, size);
        world.heal();
        world.converge();
        world
    }

    pub fn server(&mut self, id: NodeId) -> &mut Server {
        self.servers.get_mut(&id).unwrap()
    }

    pub fn engine(&self, id: NodeId) -> Option<&Engine> {
        Some(self.servers[&id].process.as_ref()?.node.engine())
    }

    pub fn count(&self, what: &str) -> u64 {
        self.evidence.borrow().counts.get(what).copied().unwrap_or(0)
    }

    pub fn others(&self, id: NodeId) -> Vec<NodeId> {
        self.members.iter().copied().filter(|other| *other != id).collect()
    }

    /// The node that serves in the latest term.
    pub fn leader(&self) -> Option<NodeId> {
        let engines = self.servers.keys().filter_map(|id| Some((*id, self.engine(*id)?)));
        let serving = engines.filter(|(_, engine)| engine.is_serving());
        serving.max_by_key(|(_, engine)| engine.topology().term).map(|(id, _)| id)
    }

    pub fn step(&mut self) {
        self.now += 1;
        self.log.advance(self.now);
        self.network.step().unwrap();
        for id in 1..=self.servers.len() as NodeId {
            if self.server(id).step() {
                let exit = self.server(id).exit.clone().unwrap();
                let is_excused = |error: &String| self.excuses.iter().any(|it| error.contains(it));
                assert!(exit.as_ref().err().is_none_or(is_excused), "node {id} ended: {exit:?}");
                info!("node {id} ended: {exit:?}");
                self.kill(id);
            }
        }
        let mut clients = std::mem::take(&mut self.clients);
        clients.iter_mut().for_each(|client| client.step(self));
        self.clients = clients;
    }

    pub fn pass(&mut self, millis: u64) {
        (0..millis).for_each(|_| self.step());
    }

    pub fn within<T>(
        &mut self,
        millis: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let deadline = self.now + millis;
        loop {
            match look(self) {
                None if self.now < deadline => self.step(),
                found => return found,
            }
        }
    }

    #[track_caller]
    pub fn until<T>(&mut self, what: &str, look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let Some(found) = self.within(PATIENCE, look) else { panic!("waited in vain for {what}") };
        found
    }

    #[track_caller]
    pub fn await_leader(&mut self) -> NodeId {
        self.until("a leader", |world| world.leader())
    }

    #[track_caller]
    pub fn await_successor(&mut self, old: NodeId) -> NodeId {
        self.until("another leader", |world| world.leader().filter(|id| *id != old))
    }

    #[track_caller]
    pub fn await_exit(&mut self, id: NodeId) -> Result<(), String> {
        self.until("the process to end", |world| world.server(id).exit.clone())
    }

    /// Waits until every member follows one leader and has its data.
    #[track_caller]
    pub fn converge(&mut self) {
        let differences = |world: &Self| {
            let leader = world.leader().ok_or("there is no leader")?;
            let expected = world.engine(leader).unwrap().dump();
            world.members.iter().try_for_each(|id| {
                let engine = world.engine(*id).filter(|it| it.topology().leader == Some(leader));
                let dump = engine.ok_or(format!("node {id} does not follow"))?.dump();
                let (lacks, has) = (only_in(&expected, &dump), only_in(&dump, &expected));
                if dump == expected {
                    Ok(())
                } else {
                    Err(format!("node {id} lacks {lacks:#?} and has {has:#?}"))
                }
            })
        };
        let is_done = |world: &mut Self| {
            (world.now.is_multiple_of(50) && differences(world).is_ok()).then_some(())
        };
        self.within(PATIENCE, is_done);
        if let Err::<_, String>(difference) = differences(self) {
            panic!("{difference}");
        }
    }

    /// If the node is down, the connection is closed.
    pub fn connect(&mut self, id: NodeId) -> Connection {
        let ((near, far), now) = (Socket::pair(), self.server(id).now());
        self.server(id).process.iter_mut().zip([far]).for_each(|(it, far)| it.accept(far, now));
        Connection::new(near)
    }

    #[track_caller]
    pub fn reply(&mut self, connection: &mut Connection) -> Result<String, Closed> {
        self.until("a reply", |_| connection.poll().transpose())
    }

    /// Sends one command on a new connection.
    #[track_caller]
    pub fn call(&mut self, id: NodeId, line: &str) -> Result<String, Closed> {
        let mut connection = self.connect(id);
        connection.send(line);
        self.reply(&mut connection)
    }

    pub fn start(&mut self, id: NodeId) {
        if self.server(id).process.is_none() {
            info!("starting node {id}");
            let options = Options { seed: self.rng.u64(..), ..self.options };
            let (witness, mut rng) = (Witness::new(id, Rc::clone(&self.evidence)), self.rng.fork());
            self.server(id).start(options, witness, &mut rng);
            self.server(id).process.as_mut().unwrap().saboteur.plant = self.plant;
            self.network.bounce(name(id));
        }
    }

    /// As SIGTERM does.
    pub fn stop(&mut self, id: NodeId) {
        info!("stopping node {id}");
        self.server(id).process.iter_mut().for_each(|process| process.node.handle_shutdown());
    }

    pub fn kill(&mut self, id: NodeId) {
        info!("killing node {id}");
        self.network.crash(name(id));
        self.server(id).kill();
    }

    /// Its peers are not told that their links have closed.
    pub fn cut_power(&mut self, id: NodeId) {
        info!("cutting the power of node {id}");
        let others: Vec<_> =
            self.servers.keys().filter(|it| **it != id).map(|it| name(*it)).collect();
        others.iter().for_each(|other| self.network.partition(name(id), &**other));
        self.kill(id);
        self.server(id).reboot();
        others.iter().for_each(|other| self.network.repair(name(id), &**other));
        self.cuts
            .iter()
            .for_each(|(from, to)| self.network.partition_oneway(name(*from), name(*to)));
    }

    /// Loses all that is sent in one direction.
    pub fn cut(&mut self, from: NodeId, to: NodeId) {
        info!("cutting the link from node {from} to node {to}");
        self.cuts.push((from, to));
        self.network.partition_oneway(name(from), name(to));
    }

    pub fn isolate(&mut self, id: NodeId) {
        for other in self.others(id) {
            self.cut(id, other);
            self.cut(other, id);
        }
    }

    /// Keeps all that a node sends or is sent until the links are mended.
    pub fn hold(&mut self, id: NodeId) {
        info!("holding the links of node {id}");
        self.others(id).into_iter().for_each(|other| self.network.hold(name(id), name(other)));
    }

    pub fn delay(&mut self, one: NodeId, other: NodeId, millis: u64) {
        info!("delaying the link between nodes {one} and {other} by {millis} ms");
        self.network.set_link_latency(name(one), name(other), Duration::from_millis(millis));
    }

    pub fn mend_links(&mut self) {
        info!("mending the links");
        self.cuts.clear();
        for one in 1..=self.servers.len() as NodeId {
            for (one, other) in (1..one).map(|other| (name(one), name(other))) {
                self.network.release(&*one, &*other);
                self.network.repair(&*one, &*other);
                self.network.set_link_latency(&*one, &*other, Duration::ZERO);
                self.network.set_link_max_message_latency(one, other, USUAL_DELAY);
            }
        }
    }

    /// Ends every fault, and starts the members that are down.
    pub fn heal(&mut self) {
        self.mend_links();
        for server in self.servers.values_mut() {
            (server.is_disk_stalled, server.is_loop_stuck) = (false, false);
        }
        self.members.clone().into_iter().for_each(|id| self.start(id));
    }
}
