//! One machine of the cluster, with the directory and the process on it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use leasehold_cluster::{Config, NodeId};
use leasehold_engine::{ClusterSettings, Settings};
use leasehold_node::{BootId, Node, Reading, Startup};
use leasehold_server::cluster::joint;
use leasehold_testkit::{Machine, settings};
use leasehold_wal::Options;
use leasehold_wal::fake::FakeDisk;
use tokio::sync::{mpsc, oneshot};

use crate::host::{Host, Launch, PEER_PORT};
use crate::process::Process;
use crate::witness::Witness;

pub const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub fn name(id: NodeId) -> String {
    format!("node{id}")
}

pub fn address(id: NodeId) -> String {
    format!("{}:{PEER_PORT}", name(id))
}

pub struct Server {
    pub id: NodeId,
    pub disk: FakeDisk,
    pub peers: BTreeMap<NodeId, String>,
    pub process: Option<Process>,
    /// How the last process ended by itself.
    pub exit: Option<Result<(), String>>,
    pub is_disk_stalled: bool,
    pub is_loop_stuck: bool,
    /// What its clocks count in a millisecond.
    pub micros_per_step: u64,
    /// How far the wall clock is ahead of the furthest back that it has been set.
    wall_lead_millis: i64,
    election_timeouts: Range<Duration>,
    host: Arc<Host>,
    /// Left here for the simulator, which starts the member's thread.
    pub launch: Rc<RefCell<Option<Launch>>>,
}

impl Server {
    pub fn new(id: NodeId, election_timeouts: Range<Duration>, rng: &mut Rng) -> Self {
        let mut machine = Machine { boot: BootId(u128::from(id) << 64), ..Machine::default() };
        machine.now.boot_micros = rng.u64(..1 << 36);
        machine.step_wall_clock(rng.i64(-100_000..100_000));
        Self {
            id,
            disk: FakeDisk::new(rng.u64(..)),
            peers: BTreeMap::new(),
            process: None,
            exit: None,
            is_disk_stalled: false,
            is_loop_stuck: false,
            micros_per_step: rng.u64(999..=1001),
            wall_lead_millis: 0,
            election_timeouts,
            host: Host::new(machine, rng.fork()),
            launch: Rc::default(),
        }
    }

    pub fn machine(&self) -> Machine {
        self.host.hardware().machine
    }

    pub fn now(&self) -> Reading {
        self.machine().now
    }

    pub fn start(&mut self, options: Options, witness: Witness, rng: &mut Rng) {
        let Machine { boot, now } = self.machine();
        let cluster = Some(ClusterSettings { node: self.id, name: "leasehold".into() });
        let settings = Settings { cluster, seed: [(); 4].map(|()| rng.u64(..)), ..settings() };
        let standalone = Machine::recovery(settings.clone());
        let startup = |last| Startup { last, boot, now, clock_skew: CLOCK_SKEW };
        let store = joint::open_store(Arc::new(self.disk.clone()), options, standalone, startup);
        let store = store.unwrap_or_else(|error| panic!("node {}: {error}", self.id));
        let config = Config {
            id: self.id,
            peers: self.peers.clone(),
            client_address: format!("{}:6379", name(self.id)),
            secret: Vec::new(),
            election_timeouts: self.election_timeouts.clone(),
        };
        let ((handle, launched), (bridge, bridges)) =
            (oneshot::channel(), mpsc::unbounded_channel());
        self.launch.replace(Some(Launch {
            config,
            store,
            host: self.host.clone(),
            handle,
            bridges,
        }));
        let mut node = Node::replica(Machine::engine(settings), boot, now, CLOCK_SKEW);
        node.set_snapshot_chunk_bytes(rng.usize(200..4000));
        (self.process, self.exit) = (Some(Process::new(node, launched, bridge, witness)), None);
    }

    pub fn kill(&mut self) {
        (self.process, self.is_loop_stuck) = (None, false);
        self.host.forget_disk_work();
        self.disk.restart_process();
    }

    pub fn step_wall_clock(&mut self, millis: i64) {
        self.wall_lead_millis = (self.wall_lead_millis + millis).max(0);
        self.host.hardware().machine.step_wall_clock(millis);
    }

    /// Over a reboot leases trust the wall clock to gain no more than the skew, so here it does not.
    pub fn reboot(&mut self) {
        self.step_wall_clock((CLOCK_SKEW.as_millis() as i64 - self.wall_lead_millis).min(0));
        self.disk.cut_power();
        self.host.hardware().machine.reboot(0);
    }

    /// Tells whether the process has ended by itself.
    pub fn step(&mut self) -> bool {
        self.host.hardware().machine.pass_micros(self.micros_per_step);
        if !self.is_disk_stalled {
            self.host.spin_disk();
        }
        let now = self.now();
        let Some(process) = self.process.as_mut().filter(|_| !self.is_loop_stuck) else {
            return false;
        };
        let outcome = process.turn(now).map_err(|error| format!("{error:#}"));
        self.exit = (outcome.is_err() || process.node.is_stopped()).then_some(outcome);
        self.exit.is_some()
    }
}
