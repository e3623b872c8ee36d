//! SENTINEL. Every node is a sentinel on its client port, and watches one group.

use super::super::prelude::*;
use super::dialled;
use crate::topology::{Directory, Listed, NodeId};

type Fields = Vec<(&'static str, String)>;

const NO_SUCH_GROUP: Error = Error::fixed("ERR No such master with that name");

/// Returns the node that was dialled, and whether any group that `args` names is ours.
fn watching(cx: &Call<'_>, args: Args<'_>) -> Result<(NodeId, bool)> {
    let (Some(node), Some(cluster)) = (dialled(cx), &cx.host.settings.cluster) else {
        return Err(Error::unknown_command(args));
    };
    Ok((node, args.get(2).is_none_or(|name| *name == cluster.name.as_bytes())))
}

pub(super) fn master_address(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (_, is_ours) = watching(cx, args)?;
    match cx.host.directory.master().filter(|_| is_ours) {
        Some(master) => cx.out.bulks(&[master.host, &master.port.to_string()]),
        None => cx.out.null_array(),
    }
    Ok(())
}

pub(super) fn master(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (_, is_ours) = watching(cx, args)?;
    let fields = master_fields(cx).filter(|_| is_ours).ok_or(NO_SUCH_GROUP)?;
    write_record(cx, &fields);
    Ok(())
}

pub(super) fn masters(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    watching(cx, args)?;
    write_records(cx, master_fields(cx).into_iter().collect())
}

pub(super) fn replicas(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let ((_, true), directory) = (watching(cx, args)?, &cx.host.directory) else {
        return Err(NO_SUCH_GROUP);
    };
    let describe = |it| {
        let mut fields = common_fields(it, "slave", directory);
        let master = directory.master();
        fields.extend([
            ("master-link-status", if directory.is_up() { "ok" } else { "err" }.into()),
            ("master-host", master.map_or("?", |master| master.host).into()),
            ("master-port", master.map_or(0, |master| master.port).to_string()),
            ("slave-priority", "100".into()),
            ("slave-repl-offset", it.member.seq.to_string()),
        ]);
        fields
    };
    let records = directory.replicas().map(describe).collect();
    write_records(cx, records)
}

pub(super) fn sentinels(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let ((node, true), directory) = (watching(cx, args)?, &cx.host.directory) else {
        return Err(NO_SUCH_GROUP);
    };
    let others = directory.listed().filter(|it| it.member.id != node);
    let records = others.map(|it| common_fields(it, "sentinel", directory)).collect();
    write_records(cx, records)
}

fn master_fields(cx: &Call<'_>) -> Option<Fields> {
    let directory = &cx.host.directory;
    let mut fields = common_fields(directory.master()?, "master", directory);
    fields[0].1.clone_from(&cx.host.settings.cluster.as_ref()?.name);
    fields.extend([
        ("config-epoch", directory.topology.term.to_string()),
        ("num-slaves", directory.replicas().count().to_string()),
        ("num-other-sentinels", (directory.listed().count() - 1).to_string()),
        ("quorum", (directory.copies() + 1).to_string()),
    ]);
    Some(fields)
}

fn common_fields(it: Listed<'_>, role: &str, directory: &Directory) -> Fields {
    // A leader that this node hears from is up, whatever the last greeting found.
    let is_up = if role == "master" { directory.is_up() } else { it.member.is_reachable };
    vec![
        ("name", format!("{}:{}", it.host, it.port)),
        ("ip", it.host.into()),
        ("port", it.port.to_string()),
        ("runid", it.name()),
        ("flags", if is_up { role.into() } else { format!("s_down,{role},disconnected") }),
        ("role-reported", role.into()),
    ]
}

fn write_record(cx: &mut Call<'_>, fields: &Fields) {
    cx.out.map(fields.len());
    for (name, value) in fields {
        cx.out.bulk(name);
        cx.out.bulk(value);
    }
}

fn write_records(cx: &mut Call<'_>, records: Vec<Fields>) -> Result {
    cx.out.array(records.len());
    records.iter().for_each(|fields| write_record(cx, fields));
    Ok(())
}
