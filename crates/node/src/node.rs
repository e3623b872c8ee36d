//! A serving node.
//!
//! One turn of its driver: `handle_` whatever the sockets and the log have reported, call
//! `handle_turn`, drain `poll_log` and `poll_output`, and sleep for at most `timeout`.

pub(crate) mod replica;

use std::collections::VecDeque;
use std::time::Duration;

use leasehold_engine::{ClientKey, Engine, Event, Peer, ServerTime, work};

use self::replica::{ClusterRequest, Replica};
use crate::clock::{Clock, Reading, Stopwatch};
use crate::connection::{Connection, SLICE_WORK, State, Turn};
use crate::cool_down::CoolDown;
use crate::gate::Gate;
use crate::record::{Header, LogEvent, LogRequest, Record, Seq};
use crate::snapshot::Snapshotter;

/// Once the open record is this large, no more commands run until it can be sealed.
const OPEN_RECORD_BYTES: usize = 4 << 20;
/// The work that queued clients may start in one turn, before new requests are looked at again.
const QUEUE_WORK: u64 = 4 * SLICE_WORK;
/// The most work that a turn spends on each kind of background task.
const BACKGROUND_WORK: u64 = 100 * SLICE_WORK;
/// What a client that has not authenticated may hold.
const STRANGER_BYTES: usize = 256 << 10;
/// The clocks are read at least this often, so that a wall-clock step is logged promptly.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

/// What to do with a connection's socket.
#[derive(Debug, PartialEq, Eq)]
pub enum Output<'a> {
    /// Write these bytes, and report how many went with `handle_sent`.
    Send(&'a [u8]),
    /// Close it, and report that with `handle_disconnect`.
    Close,
    Nothing,
}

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
            turn_work: 0,
            snapshot_work: 0,
            cool_down: CoolDown::OVER,
            sealed_at_micros: VecDeque::new(),
            stopping: false,
            replica: None,
        }
    }

    /// How many clients have been closed for the memory that they held.
    pub fn evicted_clients(&mut self) -> u64 {
        self.engine.counters().evicted_clients
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Changes the size of a snapshot's chunks, so that a test can make few keys take many turns.
    pub fn set_snapshot_chunk_bytes(&mut self, bytes: usize) {
        self.snapshotter.chunk_bytes = bytes;
    }

    /// Admits a connection, or returns the reply with which to turn it away.
    pub fn handle_connect(&mut self, peer: Peer, now: Reading) -> Result<ClientKey, &'static [u8]> {
        if self.engine.client_count() >= self.engine.settings().max_clients {
            self.engine.counters().rejected_connections += 1;
            return Err(b"-ERR max number of clients reached\r\n");
        }
        self.advance(now);
        let client = self.engine.connect(peer);
        self.connections.resize_with(self.connections.len().max(client.0 + 1), || None);
        self.connections[client.0] =
            Some(Connection::new(self.engine.settings().max_client_memory));
        Ok(client)
    }

    /// Whether to read from this client now. If not, ask again after the next `handle_turn`.
    #[inline]
    pub fn wants_input(&self, client: ClientKey) -> bool {
        self.connection(client)
            .is_some_and(|it| !matches!(it.state, State::Queued | State::Seeking))
    }

    /// Takes bytes from a client. `now` reads the clocks, which has to follow reading the socket:
    /// an earlier time would start a lease before its request was sent.
    pub fn handle_input(
        &mut self,
        client: ClientKey,
        bytes: &[u8],
        mut now: impl FnMut() -> Reading,
    ) {
        self.engine.counters().bytes_in += bytes.len() as u64;
        let may_run = self.may_run();
        let connection = live(&mut self.connections, client);
        if connection.state == State::Idle && may_run {
            return self.serve(client, bytes, &mut now);
        }
        connection.stash(bytes);
        if connection.state == State::Idle || connection.has_caught_up() {
            self.enqueue(client);
        }
        self.account(client);
    }

    /// The client has shut down its sending side. What it sent before still runs.
    pub fn handle_end_of_input(&mut self, client: ClientKey) {
        let connection = live(&mut self.connections, client);
        connection.input_ended = true;
        if matches!(connection.state, State::Idle | State::Blocked) {
            self.wind_up(client);
            self.account(client);
        }
    }

    pub fn handle_disconnect(&mut self, client: ClientKey) {
        let connection = self.connections[client.0].take().expect("it was connected");
        if connection.state == State::Queued {
            self.queue.retain(|queued| *queued != client);
        }
        self.engine.counters().client_memory -= connection.counted_bytes;
        self.engine.disconnect(client);
        self.follow_up();
    }

    pub fn handle_log(&mut self, event: LogEvent) {
        let LogEvent::Committed(seq) = event else {
            return self.snapshotter.handle(event, &mut self.engine);
        };
        self.gate.commit(seq);
        while let Some(client) = self.gate.pop_released() {
            if let Some(connection) = &mut self.connections[client.0] {
                connection.release(seq);
                self.list(client);
            }
        }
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

    pub fn poll_log(&mut self) -> Option<LogRequest> {
        self.note_effects();
        if self.micros_to_seal() == Some(0) {
            self.gate.seal();
            self.sealed_at_micros.push_back(self.clock.anchor().boot_micros);
            if let Some(replica) = &mut self.replica {
                let has_effects = self.engine.unlogged_bytes() > 0;
                replica.note_sealed(self.gate.sealed, has_effects, self.clock.anchor().boot_micros);
            }
            self.engine.counters().log_records += 1;
            let record = Record::new(self.header(), self.engine.take_effects());
            return Some(LogRequest::Append {
                record,
                live_bytes: self.engine.used_memory() as u64,
            });
        }
        if self.stopping || self.snapshot_work == 0 {
            return None;
        }
        self.snapshot_work = self.snapshot_work.saturating_sub(4 * SLICE_WORK);
        let header = match &self.replica {
            Some(replica) => replica.snapshot_header(self.gate.sealed)?,
            None => self.header(),
        };
        self.snapshotter.poll(&mut self.engine, header, self.gate.committed)
    }

    /// Gives all the data as chunks for a new cluster's first snapshot.
    pub fn into_chunks(self) -> impl Iterator<Item = Record> {
        let header = Header { seq: Seq(0), ..self.header() };
        crate::snapshot::chunks(self.engine, header)
    }

    /// At most how many clients `poll_output` has yet to give.
    pub fn pending_outputs(&self) -> usize {
        self.listed.len()
    }

    /// A client whose `output` has changed.
    #[inline]
    pub fn poll_output(&mut self) -> Option<ClientKey> {
        while let Some(client) = self.listed.pop_front() {
            if let Some(connection) = &mut self.connections[client.0] {
                connection.is_listed = false;
                return Some(client);
            }
        }
        None
    }

    #[inline]
    pub fn output(&self, client: ClientKey) -> Output<'_> {
        match self.connection(client) {
            Some(connection) if connection.is_finished() => Output::Close,
            Some(connection) if !connection.sendable().is_empty() => {
                Output::Send(connection.sendable())
            }
            _ => Output::Nothing,
        }
    }

    /// Whether the client is to be closed as soon as it has been offered its output, read or not.
    #[inline]
    pub fn is_aborted(&self, client: ClientKey) -> bool {
        self.connection(client).is_some_and(|connection| connection.is_aborted)
    }

    #[inline]
    pub fn handle_sent(&mut self, client: ClientKey, len: usize) {
        self.engine.counters().bytes_out += len as u64;
        let connection = live(&mut self.connections, client);
        connection.mark_sent(len);
        if connection.has_caught_up() {
            self.enqueue(client);
        }
        self.account(client);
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

    /// How long until the open record is sealed, unless that waits for a commit. It grows while the
    /// one before is in flight: that is the group commit.
    fn micros_to_seal(&self) -> Option<u64> {
        if !self.gate.has_open_record() && self.engine.unlogged_bytes() == 0 {
            return None;
        }
        match self.gate.in_flight() {
            0 => Some(0),
            _ => self
                .replica
                .as_ref()?
                .micros_to_overlap(&self.gate, self.clock.anchor().boot_micros),
        }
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

    #[inline]
    fn note_effects(&mut self) {
        if self.engine.unlogged_bytes() > 0 {
            self.gate.need_open_record();
        }
    }

    fn header(&self) -> Header {
        let (term, seq) = (self.gate.term, self.gate.sealed);
        Header { term, seq, last_fence: self.engine.last_fence(), anchor: self.clock.anchor() }
    }

    #[inline]
    fn serve(&mut self, client: ClientKey, fresh: &[u8], now: &mut dyn FnMut() -> Reading) {
        let started = now();
        self.advance(started);
        let connection = live(&mut self.connections, client);
        let (slowest, stopwatch) = (self.cool_down.slowest, Stopwatch::new(now, started));
        let work = connection
            .serve(&mut Turn { engine: &mut self.engine, client, slowest, stopwatch }, fresh);
        if work >= work::LONG {
            self.cool_down = CoolDown::BEGUN;
        }
        self.turn_work += work;
        match connection.state {
            State::Queued => self.queue.push_back(client),
            State::Blocked if connection.input_ended => self.wind_up(client),
            State::Closing => self.wind_up(client),
            State::Seeking => self.seek_leader(client),
            _ => {}
        }
        // Waiters that it woke are answered first, as everyone behind them waits on their work.
        self.account(client);
        self.hold_replies(client);
    }

    /// Puts a client's new replies behind the gate. Nothing else makes output sendable.
    #[inline]
    fn hold_replies(&mut self, client: ClientKey) {
        self.note_effects();
        let connection = live(&mut self.connections, client);
        // In a cluster, a client that has only asked about this node has nothing to wait for.
        let is_exempt = self.replica.is_some() && !self.engine.is_bound(client);
        if self.replica.is_some() && !is_exempt && connection.has_new_replies() {
            // Only a record made after the command shows that this node still led when it ran.
            self.gate.need_open_record();
        }
        let barrier = self.gate.barrier().filter(|_| !is_exempt);
        if let (true, Some(seq)) = (connection.hold(barrier), barrier) {
            self.gate.wait(seq, client);
        }
        if barrier.is_none() || connection.is_finished() {
            self.list(client);
        }
    }

    /// Closes the largest holders while clients hold too much memory, and carries out what the
    /// engine has done to other clients. Each can lead to more of the other.
    #[inline]
    fn follow_up(&mut self) {
        loop {
            while self.engine.counters().client_memory > self.engine.settings().max_client_memory
                && self.evict_largest()
            {}
            match self.engine.poll_event() {
                None => return,
                Some(Event::Unblocked { client, reply }) => {
                    if self.deliver(client, &reply) {
                        self.enqueue(client);
                    }
                }
                Some(Event::Push { client, bytes }) => {
                    if self.connection(client).is_some_and(|it| {
                        it.unsent_bytes() > leasehold_engine::MAX_PUSH_BACKLOG_BYTES
                    }) {
                        self.evict(client);
                    }
                    self.deliver(client, &bytes);
                }
                Some(Event::Killed(client)) => self.abort(client, None),
                Some(Event::Evicted(client)) => self.evict(client),
                Some(Event::Shutdown) => self.handle_shutdown(),
                Some(Event::Change { ticket, change }) => {
                    self.member().requests.push_back(ClusterRequest::Change { ticket, change });
                }
            }
        }
    }

    /// Adds output that was made outside a client's own turn, and tells whether it is still there.
    fn deliver(&mut self, client: ClientKey, bytes: &[u8]) -> bool {
        let connection =
            self.connections[client.0].as_mut().filter(|it| it.state != State::Closing);
        let Some(connection) = connection else { return false };
        connection.push_reply(bytes);
        self.hold_replies(client);
        self.recount(client);
        true
    }

    fn enqueue(&mut self, client: ClientKey) {
        live(&mut self.connections, client).state = State::Queued;
        self.queue.push_back(client);
    }

    #[inline]
    fn list(&mut self, client: ClientKey) {
        if !std::mem::replace(&mut live(&mut self.connections, client).is_listed, true) {
            self.listed.push_back(client);
        }
    }

    /// Runs nothing more for a client, and closes it once its replies are sent.
    fn wind_up(&mut self, client: ClientKey) {
        live(&mut self.connections, client).state = State::Closing;
        self.engine.abandon(client);
        self.hold_replies(client);
    }

    /// Closes a client without the replies that it is owed.
    fn abort(&mut self, client: ClientKey, error: Option<&str>) {
        let connection = live(&mut self.connections, client);
        if connection.state == State::Queued {
            self.queue.retain(|queued| *queued != client);
        }
        connection.abort(error);
        self.wind_up(client);
        self.recount(client);
    }

    fn evict(&mut self, client: ClientKey) {
        self.engine.counters().evicted_clients += 1;
        self.abort(client, Some("ERR closed for holding too much memory; see max-client-memory"));
    }

    #[inline]
    fn account(&mut self, client: ClientKey) {
        if self.recount(client) > STRANGER_BYTES && !self.engine.is_authenticated(client) {
            self.abort(client, None);
        }
        self.follow_up();
    }

    #[inline]
    fn recount(&mut self, client: ClientKey) -> usize {
        let connection = live(&mut self.connections, client);
        let bytes = self.engine.measure_client(client, connection.buffered_bytes());
        let total = &mut self.engine.counters().client_memory;
        *total = *total + bytes - std::mem::replace(&mut connection.counted_bytes, bytes);
        bytes
    }

    #[cold]
    fn evict_largest(&mut self) -> bool {
        /// Closing a client that holds less would free nothing worth having.
        const NEGLIGIBLE_BYTES: usize = 256;
        let holders = self.connections.iter().enumerate().filter_map(|(key, connection)| {
            let bytes = connection.as_ref().filter(|it| !it.is_aborted)?.counted_bytes;
            let client = ClientKey(key);
            (bytes > NEGLIGIBLE_BYTES).then(|| (!self.engine.is_no_evict(client), bytes, client))
        });
        holders.max().inspect(|(_, _, client)| self.evict(*client)).is_some()
    }
}

#[inline]
fn live(connections: &mut [Option<Connection>], client: ClientKey) -> &mut Connection {
    connections[client.0].as_mut().expect("the client is connected")
}
