//! RAFT: the operator's commands.

use super::super::prelude::*;
use super::in_cluster;
use crate::Event;
use crate::topology::{Change, NodeId};

const LONGEST_ADDRESS: usize = 262;

pub(super) fn status(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let (node, topology, out) = (in_cluster(cx)?, &cx.host.directory.topology, &mut *cx.out);
    out.map(4);
    out.bulk("node");
    out.integer(node as i64);
    out.bulk("term");
    out.integer(topology.term as i64);
    out.bulk("leader");
    match topology.leader {
        Some(id) => out.integer(id as i64),
        None => out.null(),
    }
    out.bulk("members");
    out.array(topology.members.len());
    for member in &topology.members {
        out.map(6);
        out.bulk("id");
        out.integer(member.id as i64);
        out.bulk("role");
        out.bulk(match member.is_voter {
            _ if topology.leader == Some(member.id) => "leader",
            true => "follower",
            false => "learner",
        });
        out.bulk("reachable");
        out.integer(member.is_reachable);
        out.bulk("record");
        out.integer(member.seq as i64);
        out.bulk("client-address");
        out.bulk_or_null(member.client_address.as_deref().map(str::as_bytes));
        out.bulk("peer-address");
        out.bulk(&member.peer_address);
    }
    Ok(())
}

/// `RAFT ADD id host:port`
pub(super) fn add(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let is_address = |text: &&str| {
        let is_plain =
            text.len() <= LONGEST_ADDRESS && text.bytes().all(|it| it.is_ascii_graphic());
        is_plain && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    };
    let address = str::from_utf8(args[3]).ok().filter(is_address);
    let address =
        address.ok_or(Error::fixed("ERR expected a peer address such as 10.0.0.4:7379"))?;
    ask(cx, Change::Add { id: node_id(args[2])?, address: address.into() })
}

pub(super) fn remove(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    ask(cx, Change::Remove { id: node_id(args[2])? })
}

/// `RAFT TRANSFER [id]`
pub(super) fn transfer(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    match args[2..] {
        [] => ask(cx, Change::Transfer { to: None }),
        [id] => ask(cx, Change::Transfer { to: Some(node_id(id)?) }),
        _ => Err(Error::wrong_arity("raft|transfer")),
    }
}

fn node_id(arg: &[u8]) -> Result<NodeId> {
    Ok(integer_within(arg, 1, u32::MAX.into())? as NodeId)
}

fn ask(cx: &mut Call<'_>, change: Change) -> Result {
    in_cluster(cx)?;
    if cx.origin != Origin::Client {
        return Err(Error::fixed("ERR the cluster cannot be changed from within another command"));
    }
    let ticket = cx.session().id;
    cx.host.events.push_back(Event::Change { ticket, change });
    cx.block(ServerTime::NEVER, None, |out| out.error("UNBLOCKED the change may yet finish"));
    Ok(())
}
