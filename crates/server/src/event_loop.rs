//! The one loop that moves bytes between the sockets, the node and the threads behind it.

mod relay;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use leasehold_engine::ClientKey;
use leasehold_node::{LogEvent, LogRequest, Node, Output};
use mio::{Events, Interest, Poll, Token};

use self::relay::Pipes;
use crate::cluster::{RaftThread, joint};
use crate::listener::{Listener, Stream};
use crate::machine::read_clocks;
use crate::pacing::Pacing;
use crate::storage::Threads;

pub(crate) const WAKER: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);

/// The most that is read from one client in a turn.
const READ_BYTES: usize = 64 << 10;
/// The most that is written to one client in a turn.
const WRITE_BYTES: usize = 1 << 20;
const ACCEPTS_PER_TURN: usize = 256;
const REPLAY_SLICE: Duration = Duration::from_millis(2);
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a stopping server lets clients read the replies that it owes them.
const FAREWELL: Duration = Duration::from_secs(1);

/// What makes records last.
pub(crate) enum Backend {
    Memory,
    Disk(Threads),
    Cluster(RaftThread),
}

struct Socket {
    stream: Box<dyn Stream>,
    /// It is in the list of sockets that may have input.
    is_unread: bool,
    /// The peer has hung up, so a short read does not mean that there is nothing more to learn.
    has_hung_up: bool,
    /// A write fell short, and the socket is registered for room to write.
    awaits_room: bool,
}

pub(crate) struct EventLoop {
    poll: Poll,
    listeners: Vec<Listener>,
    may_accept: bool,
    /// The cluster may have events that have not been taken.
    has_events: bool,
    node: Node,
    backend: Backend,
    pacing: Pacing,
    stop: Arc<AtomicBool>,
    /// Indexed by client key, which is also the token.
    sockets: Vec<Option<Socket>>,
    /// Readiness is edge-triggered, so a socket stays here until it has been read dry.
    unread: VecDeque<ClientKey>,
    pipes: Pipes,
    /// When each recent TLS connection must have finished its handshake.
    handshakes: VecDeque<(Instant, ClientKey)>,
    reported_evictions: u64,
    buffer: Box<[u8]>,
}

impl EventLoop {
    pub fn new(
        poll: Poll,
        mut listeners: Vec<Listener>,
        node: Node,
        backend: Backend,
        stop: Arc<AtomicBool>,
    ) -> io::Result<Self> {
        for listener in &mut listeners {
            poll.registry().register(listener.source(), LISTENERS, Interest::READABLE)?;
        }
        Ok(Self {
            poll,
            listeners,
            may_accept: true,
            has_events: false,
            node,
            backend,
            pacing: Pacing::default(),
            stop,
            sockets: Vec::new(),
            unread: VecDeque::new(),
            pipes: Pipes::default(),
            handshakes: VecDeque::new(),
            reported_evictions: 0,
            buffer: vec![0; READ_BYTES].into(),
        })
    }

    /// Serves until told to stop, or until the disk fails.
    pub fn run(mut self) -> Result<()> {
        let mut events = Events::with_capacity(1024);
        loop {
            self.turn(&mut events)?;
            if self.node.is_stopped() {
                break;
            }
            let timeout = self.timeout();
            if timeout.is_zero() && self.pacing.should_give_way() {
                std::thread::yield_now();
            }
            if !timeout.is_zero() && self.pacing.should_spin() {
                self.spin(&mut events)?;
            } else {
                self.wait(&mut events, timeout)?;
            }
        }
        let deadline = Instant::now() + FAREWELL;
        while self.sockets.iter().flatten().any(|socket| socket.awaits_room)
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            self.wait(&mut events, left)?;
        }
        Ok(())
    }

    fn turn(&mut self, events: &mut Events) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            self.node.handle_shutdown();
        }
        if self.take_log_events()? {
            self.flush(self.pacing.clients_to_overlap(self.node.pending_outputs()));
            // Clients that answer at once can still get into the record that is sealed below.
            // The second look finds those that were answered last.
            self.wait(events, Duration::ZERO)?;
            self.read_all();
            self.wait(events, Duration::ZERO)?;
            self.take_log_events()?;
        }
        if self.may_accept && !self.node.is_stopping() {
            self.accept();
        }
        self.read_all();
        self.node.handle_turn(read_clocks);
        self.submit_to_log();
        self.flush(0);
        self.pump_pipes();
        self.end_stale_handshakes();
        let evictions = self.node.evicted_clients();
        if let closed @ 1.. = evictions - std::mem::replace(&mut self.reported_evictions, evictions)
        {
            tracing::warn!(
                "closed {closed} client(s) for holding too much memory; see max-client-memory"
            );
        }
        Ok(())
    }

    /// Polls without sleeping until something happens, or the wait proves long.
    fn spin(&mut self, events: &mut Events) -> io::Result<()> {
        loop {
            self.wait(events, Duration::ZERO)?;
            if !events.is_empty() || !self.pacing.should_spin() {
                return Ok(());
            }
            // The log's thread may be waiting for this very core.
            std::thread::yield_now();
        }
    }

    fn timeout(&self) -> Duration {
        let has_input = self.unread.iter().any(|client| self.node.wants_input(*client));
        let is_busy = (has_input || self.may_accept || self.has_events || self.pipes.is_busy())
            && !self.node.is_stopping();
        if is_busy { Duration::ZERO } else { self.node.timeout() }
    }

    fn wait(&mut self, events: &mut Events, timeout: Duration) -> io::Result<()> {
        match self.poll.poll(events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            polled => polled?,
        }
        for event in events.iter() {
            self.may_accept |= event.token() == LISTENERS;
            let client = ClientKey(event.token().0);
            let Some(Some(socket)) = self.sockets.get_mut(client.0) else {
                self.pipes.note(event);
                continue;
            };
            socket.has_hung_up |= event.is_read_closed() || event.is_error();
            let awaits_room = socket.awaits_room;
            if event.is_readable() || socket.has_hung_up {
                self.note_unread(client);
            }
            if awaits_room {
                self.write(client);
            }
        }
        Ok(())
    }

    fn note_unread(&mut self, client: ClientKey) {
        let socket = self.sockets[client.0].as_mut().expect("it is connected");
        if !std::mem::replace(&mut socket.is_unread, true) {
            self.unread.push_back(client);
        }
    }

    /// Tells whether a record has committed.
    fn take_log_events(&mut self) -> Result<bool> {
        let mut committed = false;
        // A follower with much to replay must still get to its clients.
        let until =
            matches!(self.backend, Backend::Cluster(_)).then(|| Instant::now() + REPLAY_SLICE);
        self.has_events = false;
        while let Backend::Cluster(raft) = &mut self.backend
            && !self.has_events
            && let Some(event) = raft.handle.poll_event()
        {
            let errand = joint::deliver(&mut self.node, event, read_clocks)?;
            errand.into_iter().for_each(|errand| self.run_errand(errand));
            committed = self.node.pending_outputs() > 0;
            self.has_events = until < Some(Instant::now());
        }
        while let Backend::Disk(storage) = &self.backend
            && let Some(event) = storage.poll_event()?
        {
            self.node.handle_log(event);
            if matches!(event, LogEvent::Committed(_)) {
                self.pacing.note_committed(self.node.pending_outputs());
                committed = true;
            }
        }
        Ok(committed)
    }

    fn submit_to_log(&mut self) {
        if let Backend::Cluster(raft) = &self.backend {
            joint::submit(&mut self.node, &raft.handle);
        }
        while let Backend::Disk(storage) = &self.backend
            && let Some(request) = self.node.poll_log()
        {
            if matches!(request, LogRequest::Append { .. }) {
                self.pacing.note_submitted();
            }
            storage.submit(request, self.unread.is_empty() && self.pacing.should_sync_in_place());
        }
    }

    fn accept(&mut self) {
        self.may_accept = false;
        for at in 0..self.listeners.len() {
            for attempt in 1..=ACCEPTS_PER_TURN {
                self.may_accept |= attempt == ACCEPTS_PER_TURN;
                let listener = &self.listeners[at];
                let (stream, peer) = match listener.accept() {
                    Ok(accepted) => accepted,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                    // The next connection to arrive brings another try.
                    Err(error) => {
                        tracing::warn!("cannot accept on {listener}: {error}");
                        break;
                    }
                };
                let admitted = self.node.handle_connect(peer, read_clocks());
                self.admit(stream, admitted);
            }
        }
    }

    /// Watches a connection that the node has admitted, or gives it the node's refusal.
    fn admit(
        &mut self,
        mut stream: Box<dyn Stream>,
        admitted: Result<ClientKey, &[u8]>,
    ) -> Option<ClientKey> {
        let client = admitted.map_err(|refusal| stream.send(refusal)).ok()?;
        let registry = self.poll.registry();
        if let Err(error) = registry.register(stream.source(), Token(client.0), Interest::READABLE)
        {
            tracing::warn!("cannot watch a new connection: {error}");
            self.node.handle_disconnect(client);
            return None;
        }
        if !stream.is_established() {
            self.handshakes.push_back((Instant::now() + HANDSHAKE, client));
        }
        self.sockets.resize_with(self.sockets.len().max(client.0 + 1), || None);
        self.sockets[client.0] =
            Some(Socket { stream, is_unread: false, has_hung_up: false, awaits_room: false });
        Some(client)
    }

    fn read_all(&mut self) {
        for _ in 0..self.unread.len() {
            let Some(client) = self.unread.pop_front() else { break };
            self.read(client);
        }
    }

    fn read(&mut self, client: ClientKey) {
        let Some(socket) = self.sockets[client.0].as_mut() else { return };
        if self.node.wants_input(client) {
            socket.is_unread = false;
            match socket.stream.receive(&mut self.buffer) {
                Ok((0, _)) => self.node.handle_end_of_input(client),
                Ok((len, has_more)) => {
                    socket.is_unread = has_more || socket.has_hung_up;
                    self.node.handle_input(client, &self.buffer[..len], read_clocks);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => socket.is_unread = true,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => {
                    if !socket.stream.is_established() {
                        tracing::warn!("a TLS handshake failed: {error}");
                    }
                    return self.close_broken(client);
                }
            }
        }
        if socket.is_unread {
            self.unread.push_back(client);
        }
        // A handshake writes when it reads, and may have met a full socket.
        if !socket.stream.is_established() {
            self.write(client);
        }
    }

    /// Closes connections that have not finished their TLS handshake in time.
    fn end_stale_handshakes(&mut self) {
        while let Some((_, client)) =
            self.handshakes.pop_front_if(|(deadline, _)| *deadline <= Instant::now())
        {
            // The key may have passed to a newer connection, which then has a later entry.
            if self.sockets[client.0].as_ref().is_some_and(|socket| !socket.stream.is_established())
                && !self.handshakes.iter().any(|(_, newer)| *newer == client)
            {
                self.close(client);
            }
        }
    }

    /// Writes to the clients that have output, all but the last `spared`.
    fn flush(&mut self, spared: usize) {
        while self.node.pending_outputs() > spared
            && let Some(client) = self.node.poll_output()
        {
            self.write(client);
        }
    }

    fn write(&mut self, client: ClientKey) {
        let Some(socket) = self.sockets[client.0].as_mut() else {
            if self.node.output(client) == Output::Close {
                self.close(client);
            }
            return;
        };
        if let Output::Send(bytes) = self.node.output(client) {
            match socket.stream.send(&bytes[..bytes.len().min(WRITE_BYTES)]) {
                Ok(len) => self.node.handle_sent(client, len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return self.close_broken(client),
            }
        }
        let has_more = match (socket.stream.flush(), self.node.output(client)) {
            (Err(_), _) => return self.close_broken(client),
            (Ok(true), Output::Close) => return self.close(client),
            (_, Output::Close | Output::Send(_)) if self.node.is_aborted(client) => {
                return self.close(client);
            }
            (Ok(is_flushed), output) => !is_flushed || output != Output::Nothing,
        };
        // Registering again also brings a new event if there is room already.
        if has_more || socket.awaits_room {
            socket.awaits_room = has_more;
            let interest =
                if has_more { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            if self
                .poll
                .registry()
                .reregister(socket.stream.source(), Token(client.0), interest)
                .is_err()
            {
                self.close(client);
            }
        }
    }

    fn take_socket(&mut self, client: ClientKey) -> Option<Socket> {
        let socket = self.sockets[client.0].take()?;
        if socket.is_unread {
            self.unread.retain(|unread| *unread != client);
        }
        Some(socket)
    }

    fn close_broken(&mut self, client: ClientKey) {
        self.node.handle_broken_link(client);
        self.close(client);
    }

    fn close(&mut self, client: ClientKey) {
        self.take_socket(client);
        self.pipes.remove(client);
        self.node.handle_disconnect(client);
    }
}
