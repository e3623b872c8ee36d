//! An operator's changes to the cluster. Each is refused if it would cost the majority.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;

use crate::member::Shared;
use crate::office::{self, Order};
use crate::types::{Raft, Seat};
use crate::wire::Roster;
use crate::{Change, NodeId};

const MOST_MEMBERS: usize = 7;
/// A new node votes once it is within this many entries of the leader.
const CAUGHT_UP_ENTRIES: u64 = 256;
const POLL: Duration = Duration::from_millis(20);

pub(crate) async fn apply(
    shared: &Shared,
    raft: &Raft,
    orders: &mpsc::UnboundedSender<Order>,
    change: Change,
) -> Result<(), String> {
    match change {
        Change::Add { id, address } => add(shared, raft, id, address).await,
        Change::Remove { id } => remove(shared, raft, id).await,
        Change::Transfer { to } => {
            let metrics = raft.metrics().borrow_watched().clone();
            let to = to.or_else(|| office::successor(shared, &metrics));
            match to.ok_or("no other voter is reachable")? {
                to if to == metrics.id => {}
                to if !metrics.membership_config.voter_ids().any(|voter| voter == to) => {
                    return Err(format!("node {to} is not a voter"));
                }
                to if !is_reachable(shared, to) => return Err(format!("node {to} is unreachable")),
                to => _ = orders.send(Order::Transfer(to)),
            }
            Ok(())
        }
    }
}

fn is_reachable(shared: &Shared, id: NodeId) -> bool {
    shared.view.borrow().members.iter().any(|member| member.id == id && member.is_reachable)
}

fn explain(error: impl ToString) -> String {
    format!("the change did not finish: {}", error.to_string())
}

async fn add(shared: &Shared, raft: &Raft, id: NodeId, address: String) -> Result<(), String> {
    let peer = shared.peers.stranger(id, &address);
    let greeting = peer.greet().await.map_err(|error| {
        let listed =
            if peer.address == address { "" } else { ", its place in the leader's --peers" };
        format!("cannot reach node {id} at {}{listed}: {error}", peer.address)
    })?;
    let membership = raft.metrics().borrow_watched().membership_config.clone();
    // A leader can be deposed after it has sent a snapshot, and before the node's seat commits.
    let is_from_earlier_try = |Roster { identities, .. }: &Roster| {
        let is_ours =
            membership.nodes().any(|(id, seat)| identities.get(id) == Some(&seat.identity));
        is_ours && identities.get(&id) != Some(&greeting.identity)
    };
    match membership.get_node(&id) {
        // An earlier try was interrupted, or succeeded.
        Some(seat) if seat.identity == greeting.identity => {}
        Some(_) => return Err(format!("the cluster already has a node {id}. Remove it first")),
        None if greeting.brings_data
            || !greeting.roster.as_ref().is_none_or(is_from_earlier_try) =>
        {
            return Err(format!("node {id} has data of its own. Give it an empty directory"));
        }
        None if membership.nodes().count() >= MOST_MEMBERS => {
            return Err(format!("a cluster has at most {MOST_MEMBERS} nodes"));
        }
        None => {
            // What was last heard under this id may be of a node that has been removed.
            shared.sightings.send_modify(|sightings| _ = sightings.remove(&id));
            let seat = Seat { identity: greeting.identity, address };
            raft.add_learner(id, seat, false).await.map_err(explain)?;
        }
    }
    catch_up(shared, raft, id).await?;
    let voters = ChangeMembers::AddVoterIds(BTreeSet::from([id]));
    change_members(shared, raft, voters).await
}

/// Returns once this node's view shows the change, so that a status asked for next does.
async fn change_members(
    shared: &Shared,
    raft: &Raft,
    change: ChangeMembers<NodeId, Seat>,
) -> Result<(), String> {
    raft.change_membership(change, false).await.map_err(explain)?;
    let is_shown = || {
        let membership = raft.metrics().borrow_watched().membership_config.clone();
        let members = &shared.view.borrow().members;
        let voters = members.iter().filter(|member| member.is_voter).map(|member| member.id);
        members.len() == membership.nodes().count() && voters.eq(membership.voter_ids())
    };
    loop {
        tokio::time::sleep(POLL).await;
        if is_shown() {
            return Ok(());
        }
    }
}

/// Waits for as long as the node answers, since a large snapshot can take any time.
async fn catch_up(shared: &Shared, raft: &Raft, id: NodeId) -> Result<(), String> {
    loop {
        tokio::time::sleep(POLL).await;
        let metrics = raft.metrics().borrow_watched().clone();
        let matched = metrics.replication.and_then(|all| all.get(&id).copied());
        let matched = matched.ok_or_else(|| explain("the leader or the membership changed"))?;
        let since = *metrics.membership_config.log_id();
        let last = metrics.last_log_index.unwrap_or(0);
        let is_close = matched.is_some_and(|it| it.index + CAUGHT_UP_ENTRIES >= last);
        if is_close && matched >= since && is_reachable(shared, id) {
            return Ok(());
        }
        if let Some(trouble) = shared.sightings.borrow().get(&id).and_then(|it| it.trouble.clone())
        {
            return Err(format!("node {id} was lost while it caught up: {trouble}"));
        }
    }
}

async fn remove(shared: &Shared, raft: &Raft, id: NodeId) -> Result<(), String> {
    let membership = raft.metrics().borrow_watched().membership_config.clone();
    let (leaving, staying): (Vec<_>, Vec<_>) = membership.voter_ids().partition(|it| *it == id);
    let reachable = staying.iter().filter(|id| is_reachable(shared, **id)).count();
    let ids = BTreeSet::from([id]);
    let change = if membership.get_node(&id).is_none() {
        return Err(format!("the cluster has no node {id}"));
    } else if id == shared.peers.config.id {
        return Err(format!("node {id} is the leader. Transfer the leadership first"));
    } else if leaving.is_empty() {
        ChangeMembers::RemoveNodes(ids)
    } else if staying.len() < 2 {
        return Err("a cluster keeps at least two voters. Add a node first".into());
    } else if 2 * reachable <= staying.len() {
        return Err(format!("without node {id}, too few voters would be reachable for a majority"));
    } else {
        ChangeMembers::RemoveVoters(ids)
    };
    change_members(shared, raft, change).await
}
