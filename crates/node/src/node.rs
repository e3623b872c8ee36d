//! A serving node, and its turn.
//!
//! One turn of its driver: `handle_` whatever the sockets and the log have reported, call
//! `handle_turn`, drain `poll_log` and `poll_output`, and sleep for at most `timeout`.

mod client_memory;
mod clients;
mod log;
pub(crate) mod replica;
pub(crate) mod replies;

use std::collections::VecDeque;
use std::time::Duration;

use leasehold_engine::{ClientKey, Engine, ServerTime};

use self::replica::{ClusterRequest, Replica};
use crate::clock::{Clock, Reading};
use crate::connection::{Connection, SLICE_WORK};
use crate::cool_down::CoolDown;
use crate::gate::Gate;
use crate::shared_reply::SharedReplies;
use crate::snapshot::Snapshotter;

/// Once the open record is this large, no more commands run until it can be sealed.
const OPEN_RECORD_BYTES: usize = 4 << 20;
/// The work that queued clients may start in one turn, before new requests are looked at again.
const QUEUE_WORK: u64 = 4 * SLICE_WORK;
/// The most work that a turn spends on each kind of background task.
const BACKGROUND_WORK: u64 = 100 * SLICE_WORK;
/// The clocks are read at least this often, so that a wall-clock step is logged promptly.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

pub struct Node {
    engine: Engine,
    clock: Clock,
    gate: Gate,
    snapshotter: Snapshotter,
    /// Indexed by client key.
    connections: Vec<Option<Connection>>,
    /// Connections in `State::Queued`, in the order of their turns.
    queue: VecDeque<ClientKey>,
    /// Connections that may have output.
    listed: VecDeque<ClientKey>,
    shared_replies: SharedReplies,
    /// The work that commands have done since the last `handle_turn`.
    turn_work: u64,
    /// The work that the snapshot may still do in this turn.
    snapshot_work: u64,
    cool_down: CoolDown,
    /// When each record in flight was sealed, and each that has committed since the last turn.
    sealed_at_micros: VecDeque<u64>,
    stopping: bool,
    /// `None` in a standalone server.
    replica: Option<Box<Replica>>,
}

impl Node {
    pub(crate) fn new(engine: Engine, clock: Clock, gate: Gate) -> Self {
        Self {
            engine,
            clock,
            gate,
            snapshotter: Snapshotter::default(),
            connections: Vec::new(),
            queue: VecDeque::new(),
            listed: VecDeque::new(),
            shared_replies: SharedReplies::default(),
            turn_work: 0,
            snapshot_work: 0,
            cool_down: CoolDown::OVER,
            sealed_at_micros: VecDeque::new(),
            stopping: false,
            replica: None,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Changes the size of a snapshot's chunks, so that a test can make few keys take many turns.
    pub fn set_snapshot_chunk_bytes(&mut self, bytes: usize) {
        self.snapshotter.chunk_bytes = bytes;
    }

    /// Gives queued clients their turns, ends waits and frees lapsed keys. `now` is called before
    /// each client, because the one before may have run long.
    pub fn handle_turn(&mut self, mut now: impl FnMut() -> Reading) {
        let limit = self.turn_work + QUEUE_WORK;
        for _ in 0..self.queue.len() {
            if !self.may_run() || self.turn_work >= limit {
                break;
            }
            let Some(client) = self.queue.pop_front() else { break };
            self.serve(client, &[], &mut now);
        }
        self.advance(now());
        let boot_micros = self.clock.anchor().boot_micros;
        let committed = self.sealed_at_micros.len() - self.gate.in_flight() as usize;
        for sealed_at in self.sealed_at_micros.drain(..committed) {
            self.engine.counters().commit_micros.add(boot_micros - sealed_at);
        }
        if self.engine.is_serving()
            && self.replica.as_ref().is_some_and(|it| it.is_tick_due(boot_micros))
        {
            self.gate.need_open_record();
        }
        let time = self.clock.now().server;
        self.cool_down.end_turn(time);
        // Background work scales with the load, so that it keeps up with whatever creates it.
        let budget = SLICE_WORK + std::mem::take(&mut self.turn_work).min(BACKGROUND_WORK);
        self.snapshot_work = budget;
        if self.may_run() && self.engine.maintenance_due() <= time {
            self.engine.maintain(budget);
            self.follow_up();
        }
    }

    /// Stops running commands, in a cluster once it has handed over. Keep driving the node until
    /// `is_stopped`.
    pub fn handle_shutdown(&mut self) {
        match &mut self.replica {
            None => self.stopping = true,
            Some(replica) if replica.is_retiring => {}
            Some(replica) => {
                replica.is_retiring = true;
                replica.requests.push_back(ClusterRequest::Retire);
            }
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    /// Whether a stopping node has logged everything.
    pub fn is_stopped(&self) -> bool {
        let is_logged = self.gate.is_settled() && self.engine.unlogged_bytes() == 0;
        self.stopping && (is_logged || self.replica.is_some())
    }

    /// How long the driver may sleep if nothing happens.
    pub fn timeout(&self) -> Duration {
        let may_run = self.may_run();
        let has_snapshot_work =
            !self.stopping && self.snapshotter.is_ready(&self.engine, self.gate.committed);
        let has_requests = self.replica.as_ref().is_some_and(|it| !it.requests.is_empty());
        if has_requests || has_snapshot_work || (may_run && !self.queue.is_empty()) {
            return Duration::ZERO;
        }
        let maintenance = if may_run { self.engine.maintenance_due() } else { ServerTime::NEVER };
        let due = maintenance.min(self.cool_down.due());
        let micros = self.clock.micros_until(due).min(self.micros_to_seal().unwrap_or(u64::MAX));
        Duration::from_micros(micros).min(LONGEST_SLEEP)
    }

    #[inline]
    fn connection(&self, client: ClientKey) -> Option<&Connection> {
        self.connections.get(client.0)?.as_ref()
    }

    #[inline]
    fn may_run(&self) -> bool {
        !self.stopping && self.engine.unlogged_bytes() < OPEN_RECORD_BYTES
    }

    #[inline]
    fn advance(&mut self, now: Reading) {
        // After a reboot the downtime is told from the logged offset, so a step has to be logged.
        if self.clock.advance(now) && self.engine.settings().durable && self.engine.is_serving() {
            self.gate.need_open_record();
        }
        self.engine.set_time(self.clock.now());
    }
}

#[inline]
fn live(connections: &mut [Option<Connection>], client: ClientKey) -> &mut Connection {
    connections[client.0].as_mut().expect("the client is connected")
}
