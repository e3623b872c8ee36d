//! What a node does until it is part of a cluster.
//!
//! A cluster forms only when every listed node is there and new. One of them, the founder, writes a
//! first snapshot that records each one's identity, and the others receive it like any snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use crate::NodeId;
use crate::format::Progress;
use crate::member::Shared;
use crate::types::{LogId, Membership, Seat, StoredMembership};
use crate::wire::Greeting;

const RETRY: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Wait,
    Found,
    /// A cluster exists. Its leader will call when this node is one of its members.
    Join,
}

/// Returns once Raft may start.
pub(crate) async fn form(shared: &Shared) -> Result<(), String> {
    let (config, mut complaints) = (&shared.peers.config, BTreeMap::new());
    loop {
        let mut greetings = BTreeMap::from([(config.id, shared.greeting())]);
        let others = config.peers.iter().filter(|(id, _)| **id != config.id);
        let peers: Vec<_> =
            others.map(|(id, address)| shared.peers.stranger(*id, address)).collect();
        for (peer, answer) in peers.iter().zip(join_all(peers.iter().map(|it| it.greet())).await) {
            match answer.map_err(|error| error.to_string()) {
                Ok(greeting) => _ = greetings.insert(peer.id, greeting),
                Err(error)
                    if complaints.insert(peer.id, error.clone()).as_ref() != Some(&error) =>
                {
                    tracing::info!("waiting for node {} at {}: {error}", peer.id, peer.address);
                }
                Err(_) => {}
            }
        }
        match judge(config.id, &greetings)? {
            Verdict::Wait => tokio::time::sleep(RETRY).await,
            Verdict::Found => return found(shared, &greetings).await,
            Verdict::Join => {
                tracing::info!("the cluster has formed; waiting to hear from its leader");
                return Ok(());
            }
        }
    }
}

fn judge(id: NodeId, greetings: &BTreeMap<NodeId, Greeting>) -> Result<Verdict, String> {
    let own = &greetings[&id];
    let rosters = greetings.values().filter_map(|greeting| greeting.roster.as_ref());
    if let Some(roster) = rosters.max_by_key(|roster| roster.index) {
        return match roster.identities.get(&id) {
            _ if own.brings_data => Err("this directory has a standalone server's data, and the \
                cluster has already formed without it. Give this node an empty directory"
                .into()),
            Some(identity) if *identity != own.identity => Err(format!(
                "the cluster knows node {id} by another data directory, so this one must not vote in \
                 its place. Check --dir and --peers. If the data is lost, run `leasehold cluster \
                 remove {id}`, start this node again, and run `leasehold cluster add {id} ADDRESS`. If a \
                 majority has lost its data, restore a backup into a new cluster"
            )),
            _ => Ok(Verdict::Join),
        };
    }
    // A longer list of the wrong size may be that of a node that is to be added.
    if own.listed.len() < 3 {
        return Err(wrong_size(own.listed.len()));
    }
    if greetings.len() < own.listed.len() {
        return Ok(Verdict::Wait);
    }
    if let Some((other, greeting)) = greetings.iter().find(|(_, it)| it.listed != own.listed) {
        return Err(format!(
            "node {other} lists the nodes {:?}, and this one {:?}. Give all the same ids in --peers",
            greeting.listed, own.listed
        ));
    }
    if ![3, 5].contains(&greetings.len()) {
        return Err(wrong_size(greetings.len()));
    }
    let bringers: Vec<_> =
        greetings.iter().filter(|(_, it)| it.brings_data).map(|it| it.0).collect();
    match bringers[..] {
        [] if own.listed.first() == Some(&id) => Ok(Verdict::Found),
        [bringer] if *bringer == id => Ok(Verdict::Found),
        [] | [_] => Ok(Verdict::Wait),
        _ => Err(format!(
            "the nodes {bringers:?} each have a standalone server's data, and a cluster can start \
             from only one. Give the others empty directories"
        )),
    }
}

fn wrong_size(size: usize) -> String {
    format!("a new cluster needs three or five nodes, not {size}. List them all in --peers")
}

async fn found(shared: &Shared, greetings: &BTreeMap<NodeId, Greeting>) -> Result<(), String> {
    let seat = |(id, greeting): (&NodeId, &Greeting)| {
        (*id, Seat { identity: greeting.identity, address: shared.peers.config.peers[id].clone() })
    };
    let membership = Membership::from(greetings.iter().map(seat).collect::<BTreeMap<_, _>>());
    let first = LogId::new_term_index(0, 0);
    let last = Some(first);
    let progress = Progress { last, seq: 0, membership: StoredMembership::new(last, membership) };
    let snapshots = &shared.machine.snapshots;
    let published = snapshots.publish(snapshots.resume_draft().await, progress).await;
    published.map_err(|error| error.to_string())?;
    shared.machine.journal.start_after(first);
    tracing::info!("founded a cluster of {} nodes", greetings.len());
    Ok(())
}
