//! A node's loop, which does with sockets in memory what the event loop does with real ones.

use std::collections::BTreeMap;

use leasehold_cluster::{Duplex, Event, Handle, Request};
use leasehold_engine::{ClientKey, Peer};
use leasehold_node::{Node, Output, Reading};
use leasehold_server::cluster::joint::{self, Errand};
use tokio::sync::{mpsc, oneshot};

use crate::plants::Saboteur;
use crate::socket::{Closed, Socket};
use crate::witness::Witness;

pub struct Process {
    pub node: Node,
    pub saboteur: Saboteur,
    witness: Witness,
    launched: oneshot::Receiver<Handle>,
    handle: Option<Handle>,
    bridges: mpsc::UnboundedSender<(Socket, Box<dyn Duplex>)>,
    sockets: BTreeMap<ClientKey, Socket>,
    /// Each relayed client, and its link to the leader.
    pipes: BTreeMap<ClientKey, (Socket, Socket)>,
}

impl Process {
    pub fn new(
        node: Node,
        launched: oneshot::Receiver<Handle>,
        bridges: mpsc::UnboundedSender<(Socket, Box<dyn Duplex>)>,
        witness: Witness,
    ) -> Self {
        let (saboteur, handle, sockets, pipes) = Default::default();
        Self { node, saboteur, witness, launched, handle, bridges, sockets, pipes }
    }

    pub fn accept(&mut self, socket: Socket, now: Reading) {
        self.sockets.insert(self.node.handle_connect(Peer::default(), now).unwrap(), socket);
    }

    /// An error ends the process.
    pub fn turn(&mut self, now: Reading) -> anyhow::Result<()> {
        let Some(mut handle) = self.handle.take().or_else(|| self.launched.try_recv().ok()) else {
            return Ok(());
        };
        while let Some(event) = handle.poll_event() {
            if let Some(event) = self.saboteur.tamper(event) {
                self.deliver(event, now)?;
            }
        }
        self.read_all(now);
        self.node.handle_turn(|| now);
        handle.note_turn(self.node.engine().used_memory() as u64);
        while let Some(request) = joint::poll_request(&mut self.node) {
            self.witness.note_request(&request);
            if let Request::Propose { term, seq, payload } = &request
                && let Some(forged) = self.saboteur.forge_commit(*term, *seq, payload, now)
            {
                joint::deliver(&mut self.node, forged, || now)?;
            }
            handle.submit(request);
        }
        self.flush();
        self.close_pipes(|client, leader| leader.forward(client).and(client.forward(leader)));
        self.handle = Some(handle);
        Ok(())
    }

    fn deliver(&mut self, event: Event, now: Reading) -> anyhow::Result<()> {
        let audit = self.witness.note_event(&event);
        match joint::deliver(&mut self.node, event, || now)? {
            None => {}
            Some(Errand::LeaderChanged) => {
                self.close_pipes(|client, leader| leader.forward(client).and(Err(Closed)));
            }
            Some(Errand::Relay { ticket, link }) => {
                let leader = self.bridge(link);
                if let Some(relayed) = self.node.handle_relayed(ticket) {
                    let client = self.sockets.remove(&relayed.client).expect("it is connected");
                    client.send(&relayed.unsent);
                    leader.send(&relayed.unrun);
                    self.pipes.insert(relayed.client, (client, leader));
                }
            }
            Some(Errand::Guest { link, via, session }) => {
                let socket = self.bridge(link);
                match self.node.handle_guest(via, &session, now) {
                    Ok(client) => _ = self.sockets.insert(client, socket),
                    Err(refusal) => socket.send(refusal),
                }
            }
        }
        audit.inspect(|seq| self.witness.audit(*seq, self.node.engine()));
        Ok(())
    }

    fn bridge(&self, link: Box<dyn Duplex>) -> Socket {
        let (near, far) = Socket::pair();
        _ = self.bridges.send((far, link));
        near
    }

    fn read_all(&mut self, now: Reading) {
        let Self { node, sockets, saboteur, .. } = self;
        sockets.retain(|client, socket| {
            match node.wants_input(*client).then(|| socket.receive()) {
                Some(Ok(Some(bytes))) => match saboteur.forge_reply(node.engine(), &bytes) {
                    Some(reply) => socket.send(reply.as_bytes()),
                    None => node.handle_input(*client, &bytes, || now),
                },
                Some(Err(Closed)) => {
                    node.handle_disconnect(*client);
                    return false;
                }
                Some(Ok(None)) | None => {}
            }
            true
        });
    }

    fn flush(&mut self) {
        while let Some(client) = self.node.poll_output() {
            if let (Output::Send(bytes), Some(socket)) =
                (self.node.output(client), self.sockets.get(&client))
            {
                socket.send(bytes);
                self.node.handle_sent(client, bytes.len());
            }
            if self.node.output(client) == Output::Close {
                self.sockets.remove(&client);
                self.pipes.remove(&client);
                self.node.handle_disconnect(client);
            }
        }
    }

    /// Closes those for which `pump`, given the client's side and the leader's, fails.
    fn close_pipes(&mut self, pump: impl Fn(&mut Socket, &mut Socket) -> Result<(), Closed>) {
        for (client, _) in self.pipes.extract_if(.., |_, (near, far)| pump(near, far).is_err()) {
            self.node.handle_disconnect(client);
        }
    }
}
