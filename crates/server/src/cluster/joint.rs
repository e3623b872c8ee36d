//! Joins a node to its cluster member.
//!
//! Nothing here touches a socket or starts a thread, so the simulation runs the same code as the
//! event loop.

use std::sync::Arc;

use anyhow::{Context, Result};
use leasehold_cluster::{self as cluster, Duplex, Event, Handle, Moment, NodeId, Request, Store};
use leasehold_engine::{Change, Member, Topology};
use leasehold_node::{
    BootId, ClusterRequest, LogEvent, LogRequest, Node, Office, Reading, Receipt, Recovery, Seq,
    Startup, Term,
};
use leasehold_wal::{Disk, Format, Options};

use crate::storage;

/// Opens a member's directory. A standalone server's is read into `standalone`, and made ready to
/// found a cluster with. `startup` gives the clocks once the last record's number is known.
pub fn open_store(
    disk: Arc<dyn Disk>,
    options: Options,
    mut standalone: Recovery,
    startup: impl FnOnce(Seq) -> Startup,
) -> leasehold_wal::Result<Store> {
    if leasehold_wal::format_of(&disk)? == Format::ClusterMember {
        return Store::open(disk, options);
    }
    let mut files = storage::recover(Arc::clone(&disk), options, &mut standalone)?;
    let mut chunks = 0;
    if files.last > 0 {
        let mut node = standalone.finish(startup(Seq(files.last)));
        let first = node.poll_log().and_then(|request| storage::route(request).ok());
        storage::append(&mut files.log, &first.expect("a start logs a record"), drop)?;
        files.last += 1;
        for chunk in node.into_chunks() {
            files.compactor.write_chunk(&chunk.parts())?;
            chunks += 1;
        }
    }
    Ok(Store::adopt(disk, options, files, chunks))
}

/// What is left for the owner of the sockets to do.
pub enum Errand {
    /// Close the clients that were relayed to the leader before.
    LeaderChanged,
    Relay {
        ticket: u64,
        link: Box<dyn Duplex>,
    },
    Guest {
        link: Box<dyn Duplex>,
        via: NodeId,
        session: Vec<u8>,
    },
}

/// Gives the node one of the member's events. An error means that the node must stop.
pub fn deliver(
    node: &mut Node,
    event: Event,
    now: impl FnOnce() -> Reading,
) -> Result<Option<Errand>> {
    const UNREADABLE: &str = "cannot apply what the leader wrote. Is it a later version?";
    match event {
        Event::Committed(record) => {
            let place = (Term(record.term), Seq(record.seq));
            node.handle_record(place, &record.payload, receipt(record.received))
                .context(UNREADABLE)?;
        }
        Event::Reset { seq, is_reload } => node.handle_reset(Seq(seq), is_reload),
        Event::Chunk { payload, received } => {
            node.handle_chunk(&payload, receipt(received)).context(UNREADABLE)?;
        }
        Event::Loaded => node.handle_loaded(now()),
        Event::TakeSnapshot => node.handle_snapshot_request(),
        Event::ChunkWritten => node.handle_log(LogEvent::ChunkWritten),
        Event::View(view) => {
            let is_same_leader = node.engine().topology().leader == view.leader;
            let (office, topology) = describe(view);
            node.handle_view(office, topology, now());
            return Ok((!is_same_leader).then_some(Errand::LeaderChanged));
        }
        Event::Changed { ticket, outcome } => node.handle_changed(ticket, outcome),
        Event::Relayed { ticket, outcome } => match outcome {
            cluster::Relayed::Link(link) => return Ok(Some(Errand::Relay { ticket, link })),
            cluster::Relayed::Here => node.handle_unrelayed(ticket, false),
            cluster::Relayed::NoLeader => node.handle_unrelayed(ticket, true),
        },
        Event::Guest { link, via, session } => {
            return Ok(Some(Errand::Guest { link, via, session }));
        }
        Event::Stopped(outcome) => {
            outcome.map_err(anyhow::Error::msg)?;
            node.handle_retired();
        }
    }
    Ok(None)
}

/// The node's next request. Take them all in each turn, after `Node::handle_turn`.
pub fn poll_request(node: &mut Node) -> Option<Request> {
    let Some(request) = node.poll_log() else { return node.poll_cluster().map(translate) };
    Some(match request {
        LogRequest::Append { record, .. } => {
            let payload = record.parts().concat().into();
            Request::Propose { term: record.term.0, seq: record.seq.0, payload }
        }
        LogRequest::WriteChunk(chunk) => Request::Chunk(chunk.parts().concat().into()),
        LogRequest::PublishSnapshot { .. } => {
            // The member asks for no other snapshot until it has published this one.
            node.handle_log(LogEvent::SnapshotPublished);
            Request::SnapshotEnded { is_complete: true }
        }
    })
}

/// Ends one of the node's turns.
pub fn submit(node: &mut Node, handle: &Handle) {
    handle.note_turn(node.engine().used_memory() as u64);
    std::iter::from_fn(|| poll_request(node)).for_each(|request| handle.submit(request));
}

fn translate(request: ClusterRequest) -> Request {
    match request {
        ClusterRequest::Reload => Request::Reload,
        ClusterRequest::AbandonSnapshot => Request::SnapshotEnded { is_complete: false },
        ClusterRequest::Drained(Term(term)) => Request::Drained { term },
        ClusterRequest::Relay { ticket, session } => Request::Relay { ticket, session },
        ClusterRequest::Retire => Request::Retire,
        ClusterRequest::Change { ticket, change } => {
            let change = match change {
                Change::Add { id, address } => cluster::Change::Add { id, address },
                Change::Remove { id } => cluster::Change::Remove { id },
                Change::Transfer { to } => cluster::Change::Transfer { to },
            };
            Request::Change { ticket, change }
        }
    }
}

fn receipt(Moment { boot, boot_micros, wall_micros }: Moment) -> Receipt {
    Receipt { boot: BootId(boot), at: Reading { boot_micros, wall_micros } }
}

fn describe(view: cluster::View) -> (Office, Topology) {
    let member = |it: cluster::MemberView| Member {
        id: it.id,
        identity: it.identity,
        is_voter: it.is_voter,
        peer_address: it.peer_address,
        client_address: it.client_address,
        is_reachable: it.is_reachable,
        seq: it.seq,
    };
    let office = match view.office {
        cluster::Office::None => Office::None,
        cluster::Office::Serving => Office::Serving,
        cluster::Office::Draining => Office::Draining,
    };
    let members = view.members.into_iter().map(member).collect();
    (office, Topology { term: view.term, leader: view.leader, members })
}
