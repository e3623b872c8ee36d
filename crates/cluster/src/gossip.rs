//! Asking every other member how it is. Nothing here bears on what commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::async_runtime::WatchReceiver;

use crate::member::Shared;
use crate::types::Raft;
use crate::wire::{Greeting, Roster};
use crate::{NodeId, link};

/// The latest news of a member.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Sighting {
    pub greeting: Option<Greeting>,
    /// Why the latest call failed.
    pub trouble: Option<String>,
}

impl Sighting {
    pub fn is_reachable(&self) -> bool {
        self.greeting.is_some() && self.trouble.is_none()
    }
}

pub(crate) type Sightings = BTreeMap<NodeId, Sighting>;

/// Returns only when this node turns out to have been removed.
pub(crate) async fn run(shared: &Arc<Shared>, raft: &Raft) -> String {
    let (config, metrics) = (&shared.peers.config, raft.server_metrics());
    let mut rounds = tokio::time::interval(config.election_timeouts.end / 2);
    rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (mut calls, mut asked) = (FuturesUnordered::new(), Vec::new());
    loop {
        tokio::select! {
            biased;
            Some((id, address, answer)) = calls.next() => {
                asked.retain(|other| *other != id);
                if note(shared, id, address, answer) {
                    return format!(
                        "node {} has been removed from the cluster. To add it again, give it an \
                         empty directory",
                        config.id
                    );
                }
            }
            _ = rounds.tick() => {
                let membership = Arc::clone(&metrics.borrow_watched().membership_config);
                shared.sightings.send_if_modified(|sightings| {
                    sightings.retain(|id, _| membership.get_node(id).is_some());
                    false
                });
                for (id, seat) in membership.nodes().filter(|(id, _)| **id != config.id) {
                    if !asked.contains(id) {
                        asked.push(*id);
                        let (peer, identity) = (shared.peers.member(*id, seat), seat.identity);
                        calls.push(async move {
                            let answer = peer.greet().await.and_then(|greeting| {
                                let other = "it belongs to another cluster, or has lost its data";
                                let is_ours = greeting.identity == identity;
                                if is_ours { Ok(greeting) } else { Err(link::invalid(other)) }
                            });
                            (peer.id, peer.address, answer)
                        });
                    }
                }
            }
        }
    }
}

/// Tells whether the answer shows that this node has been removed.
fn note(shared: &Shared, id: NodeId, address: String, answer: std::io::Result<Greeting>) -> bool {
    let own = &shared.machine.snapshots;
    let seats_us = |roster: &Roster| roster.identities.get(&own.id) == Some(&own.identity);
    let theirs = answer.as_ref().ok().and_then(|greeting| greeting.roster.as_ref());
    let is_removed = theirs.is_some_and(|theirs| {
        !seats_us(theirs) && shared.seated_at.borrow().is_some_and(|index| index < theirs.index)
    });
    shared.sightings.send_modify(|sightings| {
        let sighting = sightings.entry(id).or_default();
        let trouble = answer.as_ref().err().map(ToString::to_string);
        match (&trouble, &sighting.trouble) {
            (Some(now), before) if before.as_ref() != Some(now) => {
                tracing::warn!("cannot reach node {id} at {address}: {now}");
            }
            (None, Some(_)) => tracing::info!("node {id} answers again"),
            _ => {}
        }
        *sighting = Sighting { greeting: answer.ok().or(sighting.greeting.take()), trouble };
    });
    is_removed
}
