//! A real node, driven by hand on a fake clock.

use std::collections::BTreeMap;
use std::time::Duration;

use leasehold_engine::{ClientKey, Engine, Identity, Peer, Settings};
use leasehold_node::{
    BootId, LogEvent, LogRequest, Node, Output, Reading, Record, Recovery, Seq, Startup,
};
use leasehold_script::Sandbox;

use crate::{request, take_reply};

pub fn settings() -> Settings {
    Settings {
        seed: [1, 2, 3, 4],
        password_seed: [5, 6, 7, 8],
        users: Default::default(),
        notify: Default::default(),
        durable: true,
        max_memory: 256 << 20,
        max_client_memory: 64 << 20,
        max_script_memory: 64 << 20,
        max_record_bytes: 80 << 20,
        max_clients: 100,
        identity: Identity::default(),
        cluster: None,
    }
}

/// A machine's clocks.
#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub boot: BootId,
    pub now: Reading,
}

impl Default for Machine {
    fn default() -> Self {
        let now = Reading { boot_micros: 60_000_000, wall_micros: 1_800_000_000_000_000 };
        Self { boot: BootId(1), now }
    }
}

impl Machine {
    pub fn pass_micros(&mut self, micros: u64) {
        self.now.boot_micros += micros;
        self.now.wall_micros += micros as i64;
    }

    pub fn step_wall_clock(&mut self, millis: i64) {
        self.now.wall_micros += millis * 1000;
    }

    pub fn reboot(&mut self, down_millis: u64) {
        self.pass_micros(down_millis * 1000);
        (self.boot.0, self.now.boot_micros) = (self.boot.0 + 1, 0);
    }

    pub fn engine(settings: Settings) -> Engine {
        let scripts = Box::new(Sandbox::new(settings.max_script_memory));
        Engine::new(settings, scripts)
    }

    pub fn recovery(settings: Settings) -> Recovery {
        Recovery::new(Self::engine(settings))
    }

    pub fn start(&self, recovery: Recovery, last: Seq) -> Node {
        let clock_skew = Duration::from_secs(5);
        recovery.finish(Startup { last, boot: self.boot, now: self.now, clock_skew })
    }
}

pub struct Rig {
    pub node: Node,
    pub machine: Machine,
    /// While set, no record commits.
    pub disk_is_stalled: bool,
    /// Clients that read nothing.
    pub deaf: Vec<ClientKey>,
    /// The committed records.
    pub log: Vec<Vec<u8>>,
    in_flight: Option<Record>,
    /// What each client has been sent and the test has not yet looked at.
    inboxes: BTreeMap<ClientKey, Vec<u8>>,
    closed: Vec<ClientKey>,
    /// The client behind `call`.
    main: ClientKey,
}

impl Default for Rig {
    fn default() -> Self {
        Self::new(settings())
    }
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        Self::boot(settings, Machine::default(), Vec::new())
    }

    pub fn boot(settings: Settings, machine: Machine, log: Vec<Vec<u8>>) -> Self {
        let mut recovery = Machine::recovery(settings);
        for (record, seq) in log.iter().zip(1..) {
            recovery.replay(Some(Seq(seq)), record).unwrap();
        }
        let mut node = machine.start(recovery, Seq(log.len() as u64));
        let main = node.handle_connect(Peer::default(), machine.now).unwrap();
        let (deaf, inboxes, closed) = Default::default();
        let mut rig = Self {
            node,
            machine,
            disk_is_stalled: false,
            deaf,
            log,
            in_flight: None,
            inboxes,
            closed,
            main,
        };
        rig.settle();
        rig
    }

    /// Kills the process, lets `meanwhile` happen to the machine, and starts from the log.
    pub fn restart(&mut self, meanwhile: impl FnOnce(&mut Machine)) {
        meanwhile(&mut self.machine);
        let settings = self.node.engine().settings().clone();
        *self = Self::boot(settings, self.machine, std::mem::take(&mut self.log));
    }

    pub fn connect(&mut self) -> ClientKey {
        let client = self.node.handle_connect(Peer::default(), self.machine.now).unwrap();
        self.closed.retain(|closed| *closed != client);
        self.inboxes.remove(&client);
        client
    }

    pub fn is_closed(&self, client: ClientKey) -> bool {
        self.closed.contains(&client)
    }

    /// Hands over bytes without giving the node a turn.
    pub fn feed(&mut self, client: ClientKey, bytes: &[u8]) {
        self.node.handle_input(client, bytes, || self.machine.now);
    }

    /// Sends a shell-quoted command, and returns the replies that the client then has.
    pub fn send(&mut self, client: ClientKey, line: &str) -> Vec<String> {
        self.feed(client, &request(line));
        self.settle();
        self.replies(client)
    }

    /// Sends a command that must get exactly one reply.
    #[track_caller]
    pub fn ask(&mut self, client: ClientKey, line: &str) -> String {
        let replies = self.send(client, line);
        assert_eq!(replies.len(), 1, "{line} got {replies:?}");
        replies.concat()
    }

    #[track_caller]
    pub fn call(&mut self, line: &str) -> String {
        self.ask(self.main, line)
    }

    /// Runs lines of `command => reply`. A reply that ends in `...` is a prefix.
    #[track_caller]
    pub fn expect(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, expected) = line.rsplit_once(" => ").expect("a reply");
            let reply = self.call(command);
            let is_prefix =
                expected.strip_suffix("...").is_some_and(|start| reply.starts_with(start));
            assert!(is_prefix || reply == expected, "{command}: got {reply}, expected {expected}");
        }
    }

    pub fn replies(&mut self, client: ClientKey) -> Vec<String> {
        let inbox = self.inboxes.entry(client).or_default();
        let mut rest = &inbox[..];
        let replies = std::iter::from_fn(|| take_reply(&mut rest)).collect();
        *inbox = rest.to_vec();
        replies
    }

    /// A field of INFO.
    pub fn info(&mut self, field: &str) -> u64 {
        let info = self.call("INFO");
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.expect("the field exists").parse().unwrap()
    }

    /// The fence of a key in database 0.
    pub fn fence(&self, key: &str) -> u64 {
        let start = format!("0 {key} fence=");
        let dump = self.node.engine().dump();
        let rest = dump.iter().find_map(|line| line.strip_prefix(&start)).expect("the key exists");
        rest.split(' ').next().unwrap().parse().unwrap()
    }

    pub fn pass(&mut self, millis: u64) {
        self.machine.pass_micros(millis * 1000);
        self.settle();
    }

    /// Gives the node turns until it would sleep.
    pub fn settle(&mut self) {
        while self.turn() {}
    }

    /// One turn, which takes ten microseconds if anything is queued. Tells whether there is more.
    pub fn turn(&mut self) -> bool {
        self.node.handle_turn(|| self.machine.now);
        while let Some(request) = self.node.poll_log() {
            let LogRequest::Append { record, .. } = request else { panic!("no snapshot is due") };
            assert!(self.in_flight.replace(record).is_none(), "one record is in flight at a time");
        }
        let committed = self.in_flight.take_if(|_| !self.disk_is_stalled).map(|record| {
            self.log.push(record.parts().concat());
            self.node.handle_log(LogEvent::Committed(record.seq));
        });
        while let Some(client) = self.node.poll_output() {
            self.deliver(client);
        }
        let is_busy = self.node.timeout().is_zero();
        self.machine.pass_micros(if is_busy { 10 } else { 0 });
        is_busy || committed.is_some()
    }

    /// Writes what may be written to a client, and closes it if the node says so.
    pub fn deliver(&mut self, client: ClientKey) {
        while let Output::Send(bytes) = self.node.output(client)
            && !self.deaf.contains(&client)
        {
            self.inboxes.entry(client).or_default().extend(bytes);
            self.node.handle_sent(client, bytes.len());
        }
        if self.node.output(client) == Output::Close {
            self.node.handle_disconnect(client);
            self.closed.push(client);
        }
    }
}
