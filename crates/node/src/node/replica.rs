//! A node in a cluster: following the log, taking office, and giving it up.
//!
//! A leader runs ahead of the log just as a single node does. If it is deposed with effects that
//! never commit, its data is wrong for good, and it loads all of it again.

use std::collections::VecDeque;
use std::time::Duration;

use leasehold_engine::{Change, ClientKey, Engine, NodeId, Peer, Topology};

use super::{Node, live};
use crate::clock::{Anchor, BootId, Clock, Reading};
use crate::connection::State;
use crate::gate::Gate;
use crate::record::{Header, LogEvent, Seq, Term};
use crate::recovery::{ReplayError, Startup, resume_from};

/// An idle leader logs its time this often, so that a successor's own clock has little to cover.
const TICK_MICROS: u64 = 1_000_000;
/// Once a record has been in flight this long, the network is what it waits for, and the next need
/// not wait too.
const OVERLAP_MICROS: u64 = 1_000;
const MOST_IN_FLIGHT: u64 = 8;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Office {
    #[default]
    None,
    Serving,
    /// Run nothing more, but finish what has run.
    Draining,
}

/// This machine's clocks when a record or a chunk reached it.
#[derive(Debug, Clone, Copy)]
pub struct Receipt {
    pub boot: BootId,
    pub at: Reading,
}

/// What a node asks of its cluster, apart from its `LogRequest`s.
#[derive(Debug, PartialEq, Eq)]
pub enum ClusterRequest {
    /// Answer with `handle_reset`, all the data, and `handle_loaded`.
    Reload,
    AbandonSnapshot,
    Drained(Term),
    /// Answer with `handle_changed`.
    Change {
        ticket: u64,
        change: Change,
    },
    /// Find a client the leader. Answer with `handle_relayed` or `handle_unrelayed`.
    Relay {
        ticket: u64,
        session: Vec<u8>,
    },
    /// Answer with `handle_retired`.
    Retire,
}

/// A client whose bytes the driver carries to the leader from now on.
pub struct Relayed {
    pub client: ClientKey,
    pub unrun: Vec<u8>,
    pub unsent: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Data {
    /// Whatever comes before the reload is for data that is no longer there.
    AwaitingReload,
    Loading,
    Current,
}

pub(super) struct Replica {
    pub requests: VecDeque<ClusterRequest>,
    pub is_retiring: bool,
    data: Data,
    /// What the cluster last said.
    office: (Office, Term),
    /// Its records of this term may be lost, so it must make no more.
    spent: Term,
    drained: Term,
    /// The newest header from the log, with its time tied to this machine's clocks.
    newest: Option<Header>,
    /// The last record that had effects.
    last_effects: Seq,
    /// A snapshot holds some effects of the records up to this one.
    blurred_until: Seq,
    sealed_at_micros: u64,
    boot: BootId,
    clock_skew: Duration,
}

impl Replica {
    pub fn note_sealed(&mut self, seq: Seq, has_effects: bool, boot_micros: u64) {
        self.last_effects = if has_effects { seq } else { self.last_effects };
        self.sealed_at_micros = boot_micros;
    }

    /// How long until the open record may join those in flight, if it may at all.
    pub fn micros_to_overlap(&self, gate: &Gate, boot_micros: u64) -> Option<u64> {
        let due = self.sealed_at_micros + OVERLAP_MICROS;
        (gate.in_flight() < MOST_IN_FLIGHT).then(|| due.saturating_sub(boot_micros))
    }

    pub fn is_tick_due(&self, boot_micros: u64) -> bool {
        boot_micros >= self.sealed_at_micros + TICK_MICROS
    }

    /// A follower's own time means nothing, so a snapshot goes by the log's.
    pub fn snapshot_header(&self, sealed: Seq) -> Option<Header> {
        self.newest.map(|newest| Header { seq: sealed, ..newest })
    }

    /// The record's time was read before it was received, so counting from its receipt can only
    /// make leases longer.
    fn note_header(&mut self, header: Header, Receipt { boot, at }: Receipt) {
        let server_micros = header.anchor.server_micros;
        let wall_offset = (at.wall_micros - server_micros as i64).div_euclid(1000) + 1;
        let anchor = Anchor { server_micros, boot, boot_micros: at.boot_micros, wall_offset };
        self.newest = Some(Header { anchor, ..header });
    }
}

impl Node {
    /// A cluster's node, which has no data until `handle_reset`.
    pub fn replica(engine: Engine, boot: BootId, now: Reading, clock_skew: Duration) -> Self {
        let clock = Clock::resume(None, boot, now, 0);
        let mut node = Self::new(engine, clock, Gate::new(Term(0), Seq(0)));
        node.engine.boot(node.clock.now());
        node.replica = Some(Box::new(Replica {
            requests: VecDeque::new(),
            is_retiring: false,
            data: Data::AwaitingReload,
            office: (Office::None, Term(0)),
            spent: Term(0),
            drained: Term(0),
            newest: None,
            last_effects: Seq(0),
            blurred_until: Seq(0),
            sealed_at_micros: 0,
            boot,
            clock_skew,
        }));
        node
    }

    pub fn handle_view(&mut self, office: Office, topology: Topology, now: Reading) {
        self.member().office = (office, Term(topology.term));
        self.engine.set_topology(topology);
        self.reconsider_office(now);
        self.follow_up();
    }

    /// Takes the next record of the log, which is either its own oldest in flight or one to replay.
    pub fn handle_record(
        &mut self,
        (term, seq): (Term, Seq),
        record: &[u8],
        receipt: Receipt,
    ) -> Result<(), ReplayError> {
        let (header, effects) = Header::decode(record).ok_or(ReplayError::Truncated)?;
        let is_own = term == self.gate.term && self.gate.in_flight() > 0;
        if self.member().data == Data::AwaitingReload || !(is_own || self.yield_to_log()) {
            return Ok(());
        }
        let expected = self.gate.committed.next();
        if (seq, header.seq) != (expected, expected) {
            return Err(ReplayError::OutOfOrder { found: header.seq.0, expected: expected.0 });
        }
        self.member().note_header(header, receipt);
        if is_own {
            self.handle_log(LogEvent::Committed(seq));
        } else {
            self.engine.replay(effects)?;
            self.gate = Gate::new(Term(0), seq);
        }
        Ok(())
    }

    /// The data is about to be sent again, as it stood at record `seq` and then on from there.
    pub fn handle_reset(&mut self, seq: Seq, is_reload: bool) {
        if self.member().data == Data::AwaitingReload && !is_reload {
            return;
        }
        self.leave_term();
        self.drop_data(Data::Loading);
        self.gate = Gate::new(Term(0), seq);
    }

    pub fn handle_chunk(&mut self, chunk: &[u8], receipt: Receipt) -> Result<(), ReplayError> {
        if self.member().data == Data::Loading {
            let (header, effects) = Header::decode(chunk).ok_or(ReplayError::Truncated)?;
            self.engine.replay(effects)?;
            self.member().note_header(header, receipt);
            self.member().blurred_until = header.seq.next();
        }
        Ok(())
    }

    pub fn handle_loaded(&mut self, now: Reading) {
        if self.member().data == Data::Loading {
            self.member().data = Data::Current;
            self.reconsider_office(now);
        }
    }

    /// The cluster wants a snapshot. It ends with `PublishSnapshot` or `AbandonSnapshot`.
    pub fn handle_snapshot_request(&mut self) {
        let (committed, replica) = (self.gate.committed, self.member());
        let is_sharp = replica.newest.is_some() && committed >= replica.blurred_until;
        if replica.data == Data::Current && is_sharp {
            self.handle_log(LogEvent::SnapshotDue);
        } else {
            replica.requests.push_back(ClusterRequest::AbandonSnapshot);
        }
    }

    pub fn handle_changed(&mut self, ticket: u64, outcome: Result<(), String>) {
        self.engine.finish_change(ticket, outcome);
        self.follow_up();
    }

    /// A link to the leader is open. `None` if the client has gone meanwhile.
    pub fn handle_relayed(&mut self, ticket: u64) -> Option<Relayed> {
        let client = self.seeker(ticket)?;
        let (unrun, unsent) = live(&mut self.connections, client).detach();
        self.engine.abandon(client);
        self.account(client);
        Some(Relayed { client, unrun, unsent })
    }

    /// There will be no link. The client's requests run here if this node now leads. If not, they
    /// are refused when `is_final`, and otherwise ask again.
    pub fn handle_unrelayed(&mut self, ticket: u64, is_final: bool) {
        if let Some(client) = self.seeker(ticket) {
            live(&mut self.connections, client).is_refused = is_final;
            self.enqueue(client);
        }
    }

    /// Admits a client of node `via`, or returns the reply with which to turn it away.
    pub fn handle_guest(
        &mut self,
        via: NodeId,
        session: &[u8],
        now: Reading,
    ) -> Result<ClientKey, &'static [u8]> {
        if !self.engine.is_serving() {
            return Err(b"");
        }
        let client = self.handle_connect(Peer::default(), now)?;
        let Some(protocol) = self.engine.import_session(client, via, session) else {
            self.handle_disconnect(client);
            return Err(
                b"-ERR the leader does not have this user. Give every node the same users\r\n",
            );
        };
        live(&mut self.connections, client).set_protocol(protocol);
        Ok(client)
    }

    /// A socket has failed, and is about to be disconnected. A guest's says nothing of its client,
    /// which may live on and still count on its leases.
    pub fn handle_broken_link(&mut self, client: ClientKey) {
        if !live(&mut self.connections, client).input_ended {
            self.engine.untie_guest(client);
        }
    }

    pub fn handle_retired(&mut self) {
        self.leave_term();
        self.stopping = true;
    }

    pub fn poll_cluster(&mut self) -> Option<ClusterRequest> {
        let replica = self.replica.as_mut()?;
        if let (Office::Draining, term) = replica.office
            && self.gate.is_settled()
            && std::mem::replace(&mut replica.drained, term) != term
        {
            return Some(ClusterRequest::Drained(term));
        }
        replica.requests.pop_front()
    }

    pub(super) fn seek_leader(&mut self, client: ClientKey) {
        let (ticket, session) = (self.engine.ticket_of(client), self.engine.export_session(client));
        self.member().requests.push_back(ClusterRequest::Relay { ticket, session });
    }

    pub(super) fn member(&mut self) -> &mut Replica {
        self.replica.as_mut().expect("it is a cluster's node")
    }

    fn seeker(&self, ticket: u64) -> Option<ClientKey> {
        let client = self.engine.client_with(ticket)?;
        self.connection(client).filter(|it| it.state == State::Seeking).map(|_| client)
    }

    fn reconsider_office(&mut self, now: Reading) {
        let Replica { office: (office, term), data, spent, .. } = *self.member();
        let may_serve = office == Office::Serving && data == Data::Current && term > spent;
        let is_same_term = term == self.gate.term;
        if !(may_serve && is_same_term) {
            self.stand_down();
        }
        if office == Office::None {
            self.drop_held_replies();
        }
        if may_serve && is_same_term {
            // It only lost touch for a while. Its records are still being offered to the log.
            self.engine.resume();
        } else if may_serve && self.yield_to_log() {
            self.take_office(term, now);
        }
    }

    fn take_office(&mut self, term: Term, now: Reading) {
        let Replica { newest, boot, clock_skew, .. } = *self.member();
        let last = self.gate.committed;
        self.clock = resume_from(newest, &mut self.engine, Startup { last, boot, now, clock_skew });
        self.gate = Gate::new(term, last);
        // Its followers count their time from this record.
        self.gate.need_open_record();
    }

    /// Runs nothing more for the clients that have used the data. Each closes once it has its
    /// replies.
    fn stand_down(&mut self) {
        if self.engine.is_serving() {
            for client in self.engine.stand_down() {
                if live(&mut self.connections, client).state == State::Queued {
                    self.queue.retain(|queued| *queued != client);
                }
                self.wind_up(client);
            }
            self.follow_up();
            self.note_effects();
        }
    }

    /// Those records may yet commit, or may not, so any reply would be a guess.
    fn drop_held_replies(&mut self) {
        for client in self.gate.take_waiting() {
            if self.connection(client).is_some_and(|it| it.outbox.has_held_replies()) {
                self.abort(client, None);
            }
        }
    }

    fn leave_term(&mut self) {
        self.stand_down();
        self.drop_held_replies();
        let term = self.gate.term;
        self.member().spent = self.member().spent.max(term);
    }

    /// The log has gone on under another leader, so whatever of this node's has not committed never
    /// will. Tells whether the data is still right.
    fn yield_to_log(&mut self) -> bool {
        self.leave_term();
        let committed = self.gate.committed;
        let is_ahead = self.engine.unlogged_bytes() > 0 || self.member().last_effects > committed;
        if is_ahead {
            self.drop_data(Data::AwaitingReload);
            self.gate = Gate::new(Term(0), Seq(0));
            self.member().requests.push_back(ClusterRequest::Reload);
        }
        !is_ahead
    }

    fn drop_data(&mut self, next: Data) {
        self.engine.clear();
        let was_snapshotting = self.snapshotter.abandon(&mut self.engine);
        let replica = self.member();
        replica.requests.extend(was_snapshotting.then_some(ClusterRequest::AbandonSnapshot));
        (replica.data, replica.newest) = (next, None);
        (replica.last_effects, replica.blurred_until) = (Seq(0), Seq(0));
    }
}
