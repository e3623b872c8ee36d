//! A cluster, as Sentinel clients, Cluster clients and operators see it.

mod raft;
mod sentinel;
mod slots;

use super::introspection::help;
use super::prelude::*;
use crate::topology::NodeId;

const OPERATES: &[Flags] = &[ADMIN, NO_SCRIPT, Flags::NO_MULTI];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "cluster", category: None, title: "Cluster", commands: &[
    container("raft", &[
        command("raft|status", 2, raft::status).flags(&[NO_SCRIPT, Flags::DANGEROUS])
            .summary("Describes the members, the leader and the term."),
        command("raft|add", 4, raft::add).flags(OPERATES)
            .summary("Adds the node with an id and a peer address, once it has caught up."),
        command("raft|remove", 3, raft::remove).flags(OPERATES)
            .summary("Removes a node other than the leader."),
        command("raft|transfer", -2, raft::transfer).flags(OPERATES)
            .summary("Begins to hand the leadership to a node, or to the best one."),
        command("raft|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Shows and changes the cluster."),
    container("sentinel", &[
        command("sentinel|get-master-addr-by-name", 3, sentinel::master_address).flags(&[NO_SCRIPT])
            .summary("Returns the leader's host and port."),
        command("sentinel|master", 3, sentinel::master).flags(&[NO_SCRIPT])
            .summary("Describes the leader."),
        command("sentinel|masters", 2, sentinel::masters).flags(&[NO_SCRIPT])
            .summary("Describes the leader, in a list."),
        command("sentinel|replicas", 3, sentinel::replicas).flags(&[NO_SCRIPT])
            .summary("Describes the followers."),
        command("sentinel|slaves", 3, sentinel::replicas).flags(&[NO_SCRIPT])
            .summary("Describes the followers."),
        command("sentinel|sentinels", 3, sentinel::sentinels).flags(&[NO_SCRIPT])
            .summary("Describes the other nodes, each of which is also a sentinel."),
        command("sentinel|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Lets Sentinel clients find the leader."),
    container("cluster", &[
        command("cluster|slots", 2, slots::slots)
            .summary("Gives every slot to the leader, with the followers as its replicas."),
        command("cluster|shards", 2, slots::shards)
            .summary("Describes the one shard."),
        command("cluster|nodes", 2, slots::nodes)
            .summary("Describes each node on a line."),
        command("cluster|info", 2, slots::info)
            .summary("Tells whether a leader is serving."),
        command("cluster|myid", 2, slots::myid)
            .summary("Returns this node's name."),
        command("cluster|keyslot", 3, slots::keyslot)
            .summary("Returns the slot that a key would be in."),
        command("cluster|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Lets Cluster clients find the leader."),
    command("readonly", 1, slots::accept).flags(&[FAST])
        .summary("Changes nothing, since a follower's reads are never stale."),
    command("readwrite", 1, slots::accept).flags(&[FAST])
        .summary("Changes nothing."),
]};

/// The node that the client connected to, which is the one that discovery commands describe.
pub(super) fn dialled(cx: &Call<'_>) -> Option<NodeId> {
    let gateway = cx.host.sessions[cx.client].gateway.as_ref().map(|gateway| gateway.node);
    gateway.or(cx.host.settings.cluster.as_ref().map(|cluster| cluster.node))
}

pub(super) fn is_master(cx: &Call<'_>) -> bool {
    cx.host.is_serving && cx.host.sessions[cx.client].gateway.is_none()
}

fn in_cluster(cx: &Call<'_>) -> Result<NodeId> {
    dialled(cx).ok_or(Error::fixed("ERR This instance has cluster support disabled"))
}
