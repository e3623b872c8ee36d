//! The engine in a cluster. Only a leader's touches the keys on a client's behalf.
//!
//! A connection is *bound* from its first command that needs the leader. On a follower it is then
//! carried to the leader instead, and either way it ends when that leader stands down.

use leasehold_resp::{Parsed, Protocol, RequestParser, Writer};

use super::Engine;
use crate::call::{Args, Flow};
use crate::commands::Command;
use crate::host::Topic;
use crate::keyspace::DbId;
use crate::session::{ClientKey, Gateway};
use crate::topology::{Listed, NodeId, Topology};

/// Whether a follower can answer for itself.
pub(super) fn is_local(command: &Command, args: Args<'_>) -> bool {
    const LOCAL: &str = "auth client|getname client|setinfo client|setname cluster command config|get \
        echo hello info ping punsubscribe quit raft|status readonly readwrite reset role select \
        sentinel shutdown time unsubscribe";
    let parent = command.name.split('|').next();
    match command.name {
        "subscribe" | "psubscribe" => args[1..].iter().all(|name| is_sentinel_channel(name)),
        name => LOCAL.split_whitespace().any(|local| local == name || Some(local) == parent),
    }
}

fn is_sentinel_channel(name: &[u8]) -> bool {
    const EVENTS: &str = "convert-to-slave dup-sentinel failover-end failover-end-for-timeout odown \
        reboot replica replica-reconf-done reset-master role-change sdown sentinel slave \
        slave-reconf-done switch-master";
    let signs = ["+", "-", "[-+]", "[+-]"].iter();
    let mut events = signs.filter_map(|sign| name.strip_prefix(sign.as_bytes()));
    events.any(|event| EVENTS.split_whitespace().any(|known| known.as_bytes() == event))
}

impl Engine {
    pub fn topology(&self) -> &Topology {
        &self.host.directory.topology
    }

    pub fn set_topology(&mut self, topology: Topology) {
        let Self { keys, host, .. } = self;
        let address = |it: Listed<'_>| format!("{} {}", it.host, it.port);
        let old = host.directory.master().map(address);
        host.directory.master = topology.leader.or(host.directory.master);
        host.directory.topology = topology;
        if let (Some(new), Some(cluster)) =
            (host.directory.master().map(address), &host.settings.cluster)
            && old.as_ref() != Some(&new)
        {
            let message = format!("{} {} {new}", cluster.name, old.as_ref().unwrap_or(&new));
            keys.begin_request();
            host.publish(keys, Topic::Channel, b"+switch-master", message.as_bytes());
        }
    }

    #[inline]
    pub fn is_serving(&self) -> bool {
        self.host.is_serving
    }

    /// Goes on after `stand_down`, with nothing replayed since.
    pub fn resume(&mut self) {
        self.host.is_serving = true;
    }

    /// Stops serving, and returns the bound clients, which the caller must abandon at once. No
    /// waiter is served and no lease ends as they go.
    pub fn stand_down(&mut self) -> Vec<ClientKey> {
        let Self { keys, host, .. } = self;
        host.is_serving = false;
        let bound = host.sessions.iter().filter(|(_, session)| session.is_bound);
        let clients: Vec<_> = bound.map(|(client, _)| client).collect();
        for client in &clients {
            host.end_wait(keys, *client);
            host.forget_ties(keys, *client);
        }
        clients
    }

    /// Lets a relayed client's ephemeral leases outlive its connection.
    pub fn untie_guest(&mut self, client: ClientKey) {
        if self.host.sessions[client].gateway.is_some() {
            self.host.forget_ties(&mut self.keys, client);
        }
    }

    /// Drops every key, without logging that.
    pub fn clear(&mut self) {
        self.keys.clear();
    }

    #[inline]
    pub fn is_bound(&self, client: ClientKey) -> bool {
        self.host.sessions[client].is_bound
    }

    /// Answers a request that got `Flow::Relay`, when no leader can be found for it.
    pub fn refuse(args: &[&[u8]], out: &mut Writer) -> Flow {
        out.error("CLUSTERDOWN No leader with a majority can be reached. The command did not run");
        // What follows would otherwise run outside the transaction if a leader turned up.
        let is = |name: &str| args[0].eq_ignore_ascii_case(name.as_bytes());
        if is("multi") || is("watch") { Flow::Close } else { Flow::Continue }
    }

    /// Unlike its key, this never passes to another client.
    pub fn ticket_of(&self, client: ClientKey) -> u64 {
        self.host.sessions[client].id
    }

    pub fn client_with(&self, ticket: u64) -> Option<ClientKey> {
        self.host.sessions.with_id(ticket)
    }

    /// Answers the client behind an `Event::Change`.
    pub fn finish_change(&mut self, ticket: u64, outcome: Result<(), String>) {
        let is_waiting = |it: &ClientKey| self.host.sessions[*it].last_command.starts_with("raft|");
        let Some(client) = self.client_with(ticket).filter(is_waiting) else { return };
        let mut reply = Writer::new(Protocol::Resp2);
        match outcome {
            Ok(()) => reply.ok(),
            Err(reason) => reply.error(format!("ERR {reason}")),
        }
        self.host.unblock(&mut self.keys, client, Some(reply.into_bytes()));
    }

    /// All that local commands can have done to a session, for the leader's `import_session`.
    pub fn export_session(&self, client: ClientKey) -> Vec<u8> {
        let (session, identity) = (&self.host.sessions[client], &self.host.settings.identity);
        let numbers = [
            session.protocol as usize,
            session.preferences.db.index(),
            identity.process_id as usize,
            identity.port.into(),
            session.subscriptions.count(Topic::Channel),
        ];
        let numbers = numbers.map(|number| number.to_string());
        let texts = [
            &*session.user.name,
            &session.preferences.name,
            &session.library,
            &session.library_version,
            &session.peer.address,
            &session.peer.local_address,
            &identity.run_id,
        ];
        let names =
            [Topic::Channel, Topic::Pattern].map(|topic| session.subscriptions.names(topic));
        let texts = texts.into_iter().chain(numbers.iter().map(String::as_str)).map(str::as_bytes);
        let mut out = Writer::new(Protocol::Resp2);
        out.bulks(&texts.chain(names.iter().flatten().map(|name| &**name)).collect::<Vec<_>>());
        out.into_bytes()
    }

    /// Makes a new client the one that node `via` has authenticated. Returns its protocol, or
    /// `None` if this node does not have its user.
    pub fn import_session(
        &mut self,
        client: ClientKey,
        via: NodeId,
        exported: &[u8],
    ) -> Option<Protocol> {
        let mut fields = Vec::new();
        let Ok(Parsed::Array { .. }) = RequestParser::default().parse(exported, &mut fields) else {
            return None;
        };
        let (texts, rest) = fields.split_first_chunk()?;
        let (numbers, names) = rest.split_first_chunk()?;
        let [user, name, library, library_version, address, local_address, run_id] =
            texts.map(|text| String::from_utf8_lossy(text).into_owned());
        let [protocol, db, process_id, port, channels] = numbers.map(leasehold_resp::parse_integer);
        let Self { keys, host, .. } = self;
        let user = host.users.get(user.as_bytes()).filter(|user| user.is_enabled)?.clone();

        let session = &mut host.sessions[client];
        host.strangers.remove(&(session.stranger_since, client));
        (session.user, session.is_authenticated, session.is_bound) = (user, true, true);
        (session.preferences.name, session.preferences.db) = (name, DbId::new(db?)?);
        (session.library, session.library_version) = (library, library_version);
        (session.peer.address, session.peer.local_address) = (address, local_address);
        session.protocol = if protocol? == 3 { Protocol::Resp3 } else { Protocol::Resp2 };
        let (process_id, port) = (process_id? as u32, port? as u16);
        session.gateway = Some(Gateway { node: via, run_id, process_id, port }.into());
        for (at, name) in (0..).zip(names) {
            let topic = if at < channels? { Topic::Channel } else { Topic::Pattern };
            host.subscribe(client, topic, name);
        }
        host.refresh_listeners(keys);
        Some(host.sessions[client].protocol)
    }
}
