//! The loop's sockets that come from the cluster: guests on a leader, and pipes on a follower.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use leasehold_cluster::Duplex;
use leasehold_engine::ClientKey;
use leasehold_node::Relayed;
use mio::event::Event;
use mio::{Interest, Token};

use super::EventLoop;
use crate::cluster::into_stream;
use crate::cluster::joint::Errand;
use crate::machine::read_clocks;
use crate::pipe::{Pipe, Side, Status};

/// Set in the token of a pipe's link to the leader. The rest is the client's key.
const LEADER_SIDE: usize = 1 << (usize::BITS - 2);

#[derive(Default)]
pub(super) struct Pipes {
    open: BTreeMap<ClientKey, Pipe>,
    /// Those that may have something to carry.
    stirred: BTreeSet<ClientKey>,
}

impl Pipes {
    pub fn is_busy(&self) -> bool {
        !self.stirred.is_empty()
    }

    pub fn note(&mut self, event: &Event) {
        let Token(token) = event.token();
        let client = ClientKey(token & !LEADER_SIDE);
        let Some(pipe) = self.open.get_mut(&client) else { return };
        let side = if token & LEADER_SIDE == 0 { Side::Client } else { Side::Leader };
        let has_hung_up = event.is_read_closed() || event.is_error();
        if event.is_readable() || has_hung_up {
            pipe.note_readable(side, has_hung_up);
        }
        self.stirred.insert(client);
    }

    pub fn remove(&mut self, client: ClientKey) {
        self.open.remove(&client);
    }
}

impl EventLoop {
    pub(super) fn run_errand(&mut self, errand: Errand) {
        match errand {
            Errand::LeaderChanged => {
                for (client, mut pipe) in std::mem::take(&mut self.pipes.open) {
                    // A leader that hands over has answered everything first.
                    pipe.note_readable(Side::Leader, false);
                    pipe.pump(&mut self.buffer);
                    self.node.handle_disconnect(client);
                }
            }
            Errand::Relay { ticket, link } => {
                let Some(relayed) = self.node.handle_relayed(ticket) else { return };
                let client = relayed.client;
                if let Err(error) = self.open_pipe(relayed, link) {
                    tracing::warn!("cannot relay a client: {error}");
                    self.close(client);
                }
            }
            Errand::Guest { link, via, session } => match into_stream(link) {
                Ok(stream) => {
                    let admitted = self.node.handle_guest(via, &session, read_clocks());
                    // TLS may have read its first request already.
                    self.admit(stream, admitted).inspect(|client| self.note_unread(*client));
                }
                Err(error) => tracing::warn!("cannot take a client from node {via}: {error}"),
            },
        }
    }

    pub(super) fn pump_pipes(&mut self) {
        for client in std::mem::take(&mut self.pipes.stirred) {
            match self.pipes.open.get_mut(&client).map(|pipe| pipe.pump(&mut self.buffer)) {
                Some(Status::Busy) => _ = self.pipes.stirred.insert(client),
                Some(Status::Finished) => self.close(client),
                Some(Status::Waiting) | None => {}
            }
        }
    }

    fn open_pipe(&mut self, relayed: Relayed, link: Box<dyn Duplex>) -> io::Result<()> {
        let Relayed { client, unrun, unsent } = relayed;
        let socket = self.take_socket(client).expect("it is connected");
        let mut pipe = Pipe::new((socket.stream, unsent), (into_stream(link)?, unrun))?;
        pipe.note_readable(Side::Client, socket.has_hung_up);
        let (registry, both) = (self.poll.registry(), Interest::READABLE | Interest::WRITABLE);
        registry.reregister(pipe.client.source(), Token(client.0), both)?;
        registry.register(pipe.leader.source(), Token(client.0 | LEADER_SIDE), both)?;
        self.pipes.open.insert(client, pipe);
        self.pipes.stirred.insert(client);
        Ok(())
    }
}
