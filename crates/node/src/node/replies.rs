//! A reply's way out: behind the gate, through it, and to the socket.

use std::rc::Rc;

use leasehold_engine::ClientKey;

use super::{Node, live};
use crate::connection::State;
use crate::record::Seq;

/// What to do with a connection's socket.
#[derive(Debug, PartialEq, Eq)]
pub enum Output<'a> {
    /// Write these bytes, and report how many went with `handle_sent`.
    Send(&'a [u8]),
    /// Close it, and report that with `handle_disconnect`.
    Close,
    Nothing,
}

impl Node {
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
            Some(connection) if !connection.outbox.sendable().is_empty() => {
                Output::Send(connection.outbox.sendable())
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
        connection.outbox.mark_sent(len);
        if connection.has_caught_up() {
            self.enqueue(client);
        }
        self.account(client);
    }

    /// Puts a client's new replies behind the gate. Nothing else makes output sendable.
    #[inline]
    pub(super) fn hold_replies(&mut self, client: ClientKey) {
        self.note_effects();
        let connection = live(&mut self.connections, client);
        // In a cluster, a client that has only asked about this node has nothing to wait for.
        let is_exempt = self.replica.is_some() && !self.engine.is_bound(client);
        if self.replica.is_some() && !is_exempt && connection.outbox.has_new_replies() {
            // Only a record made after the command shows that this node still led when it ran.
            self.gate.need_open_record();
        }
        let barrier = self.gate.barrier().filter(|_| !is_exempt);
        if let (true, Some(seq)) = (connection.outbox.hold(barrier), barrier) {
            self.gate.wait(seq, client);
        }
        if barrier.is_none() || connection.is_finished() {
            self.list(client);
        }
    }

    /// Lets out the replies that waited for the records up to `seq`.
    pub(super) fn release_replies(&mut self, seq: Seq) {
        while let Some(client) = self.gate.pop_released() {
            if let Some(connection) = &mut self.connections[client.0] {
                connection.outbox.release(seq);
                self.list(client);
            }
        }
    }

    /// Adds output that was made outside a client's own turn, and tells whether it is still there.
    pub(super) fn deliver(&mut self, client: ClientKey, reply: &Rc<[u8]>) -> bool {
        let connection =
            self.connections[client.0].as_mut().filter(|it| it.state != State::Closing);
        let Some(connection) = connection else { return false };
        let (start, tail) = self.shared_replies.split(reply);
        connection.outbox.push(start, tail);
        self.hold_replies(client);
        self.recount(client);
        true
    }

    #[inline]
    fn list(&mut self, client: ClientKey) {
        if !std::mem::replace(&mut live(&mut self.connections, client).is_listed, true) {
            self.listed.push_back(client);
        }
    }
}
