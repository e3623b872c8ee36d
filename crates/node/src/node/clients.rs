//! A client's life: admitting it, running what it sends, and closing it.

use leasehold_engine::{ClientKey, Event, Peer, work};

use super::replica::ClusterRequest;
use super::{Node, live};
use crate::clock::{Reading, Stopwatch};
use crate::connection::{Connection, State, Turn};
use crate::cool_down::CoolDown;

impl Node {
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

    #[inline]
    pub(super) fn serve(
        &mut self,
        client: ClientKey,
        fresh: &[u8],
        now: &mut dyn FnMut() -> Reading,
    ) {
        let started = now();
        self.advance(started);
        let shared = self.is_crowded(client).then_some(&mut self.shared_replies);
        let connection = live(&mut self.connections, client);
        let (slowest, stopwatch) = (self.cool_down.slowest, Stopwatch::new(now, started));
        let mut turn = Turn { engine: &mut self.engine, client, slowest, stopwatch, shared };
        let work = connection.serve(&mut turn, fresh);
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

    /// Closes the largest holders while clients hold too much memory, and carries out what the
    /// engine has done to other clients. Each can lead to more of the other.
    #[inline]
    pub(super) fn follow_up(&mut self) {
        loop {
            while self.clients_hold_too_much() && self.evict_largest() {}
            match self.engine.poll_event() {
                None => return,
                Some(Event::Unblocked { client, reply }) => {
                    if self.deliver(client, &reply) {
                        self.enqueue(client);
                    }
                }
                Some(Event::Push { client, bytes }) => {
                    if self.connection(client).is_some_and(|it| {
                        it.outbox.unsent_bytes() > leasehold_engine::MAX_PUSH_BACKLOG_BYTES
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

    pub(super) fn enqueue(&mut self, client: ClientKey) {
        live(&mut self.connections, client).state = State::Queued;
        self.queue.push_back(client);
    }

    /// Runs nothing more for a client, and closes it once its replies are sent.
    pub(super) fn wind_up(&mut self, client: ClientKey) {
        live(&mut self.connections, client).state = State::Closing;
        self.engine.abandon(client);
        self.hold_replies(client);
    }

    /// Closes a client without the replies that it is owed.
    pub(super) fn abort(&mut self, client: ClientKey, error: Option<&str>) {
        let connection = live(&mut self.connections, client);
        if connection.state == State::Queued {
            self.queue.retain(|queued| *queued != client);
        }
        connection.abort(error);
        self.wind_up(client);
        self.recount(client);
    }
}
