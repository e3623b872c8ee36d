//! CLUSTER. There is one shard with every slot, and no node ever answers MOVED.

use std::fmt::Write as _;

use super::super::prelude::*;
use super::in_cluster;
use crate::topology::{Directory, Listed};

const SLOTS: u16 = 16384;
const NO_LEADER: Error = Error::fixed("CLUSTERDOWN No leader is known yet");

/// The master, and then its replicas. Some clients forget any node that is left out.
fn shard(directory: &Directory) -> Result<Vec<Listed<'_>>> {
    Ok(std::iter::once(directory.master().ok_or(NO_LEADER)?).chain(directory.replicas()).collect())
}

pub(super) fn slots(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    in_cluster(cx)?;
    let (nodes, out) = (shard(&cx.host.directory)?, &mut *cx.out);
    out.array(1);
    out.array(2 + nodes.len());
    out.integer(0);
    out.integer(SLOTS - 1);
    for node in nodes {
        out.array(4);
        out.bulk(node.host);
        out.integer(node.port);
        out.bulk(node.name());
        out.map(0);
    }
    Ok(())
}

pub(super) fn shards(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    in_cluster(cx)?;
    let (nodes, out) = (shard(&cx.host.directory)?, &mut *cx.out);
    out.array(1);
    out.map(2);
    out.bulk("slots");
    out.array(2);
    out.integer(0);
    out.integer(SLOTS - 1);
    out.bulk("nodes");
    out.array(nodes.len());
    for (at, node) in nodes.iter().enumerate() {
        let role = if at == 0 { "master" } else { "replica" };
        let health = if at == 0 || node.member.is_reachable { "online" } else { "failed" };
        out.map(7);
        [
            "id",
            &node.name(),
            "ip",
            node.host,
            "endpoint",
            node.host,
            "role",
            role,
            "health",
            health,
        ]
        .iter()
        .for_each(|text| out.bulk(text));
        out.bulk("port");
        out.integer(node.port);
        out.bulk("replication-offset");
        out.integer(node.member.seq as i64);
    }
    Ok(())
}

pub(super) fn nodes(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let (own, directory) = (in_cluster(cx)?, &cx.host.directory);
    let (nodes, term, mut text) = (shard(directory)?, directory.topology.term, String::new());
    for (at, node) in nodes.iter().enumerate() {
        let Listed { member, host, port } = node;
        let myself = if member.id == own { "myself," } else { "" };
        let (role, master, slots, is_up) = match at {
            0 => ("master", "-".into(), format!(" 0-{}", SLOTS - 1), directory.is_up()),
            _ => ("slave", nodes[0].name(), String::new(), member.is_reachable),
        };
        let (failed, link) = if is_up { ("", "connected") } else { (",fail", "disconnected") };
        let (name, bus) = (node.name(), member.peer_address.rsplit(':').next().unwrap_or("0"));
        _ = writeln!(
            text,
            "{name} {host}:{port}@{bus} {myself}{role}{failed} {master} 0 0 {term} {link}{slots}"
        );
    }
    cx.out.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

pub(super) fn info(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    in_cluster(cx)?;
    let directory = &cx.host.directory;
    let (state, ok) = if directory.is_up() { ("ok", SLOTS) } else { ("fail", 0) };
    let (failed, nodes, term) = (SLOTS - ok, directory.listed().count(), directory.topology.term);
    let text = format!(
        "cluster_state:{state}\r\ncluster_slots_assigned:{SLOTS}\r\ncluster_slots_ok:{ok}\r\n\
         cluster_slots_pfail:0\r\ncluster_slots_fail:{failed}\r\ncluster_known_nodes:{nodes}\r\n\
         cluster_size:1\r\ncluster_current_epoch:{term}\r\ncluster_my_epoch:{term}\r\n"
    );
    cx.out.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

pub(super) fn myid(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let own = in_cluster(cx)?;
    let member = cx.host.directory.topology.members.iter().find(|member| member.id == own);
    cx.out.bulk(member.ok_or(NO_LEADER)?.name());
    Ok(())
}

pub(super) fn keyslot(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    in_cluster(cx)?;
    let key = args[2];
    let opened = key.iter().position(|byte| *byte == b'{').map(|at| &key[at + 1..]);
    let tag = opened.and_then(|rest| Some(&rest[..rest.iter().position(|byte| *byte == b'}')?]));
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    cx.keys.meter.charge_bytes(8 * key.len());
    cx.out.integer(crc16::State::<crc16::XMODEM>::calculate(hashed) % SLOTS);
    Ok(())
}

pub(super) fn accept(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    in_cluster(cx)?;
    cx.out.ok();
    Ok(())
}
