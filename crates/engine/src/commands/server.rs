//! Commands about the server as a whole.

use super::cluster::is_master;
use super::info::info;
use super::introspection::help;
use super::prelude::*;
use super::{backup, config};
use crate::Event;
use crate::call::Flow;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "server", category: None, title: "Server", commands: &[
    command("info", -1, info).flags(&[COSTLY, Flags::DANGEROUS])
        .summary("Returns the server's version, state and counters."),
    command("time", 1, time).flags(&[FAST])
        .summary("Returns the wall clock."),
    command("role", 1, role).flags(&[NO_SCRIPT, FAST, Flags::DANGEROUS])
        .summary("Returns `master`, or `slave` on a node that does not lead."),
    command("shutdown", -1, shutdown).flags(&[ADMIN, NO_SCRIPT, Flags::NO_MULTI])
        .summary("Stops the server cleanly. Nothing is lost, with NOSAVE either."),
    container("config", &[
        command("config|get", -3, config::get).flags(&[ADMIN, NO_SCRIPT, COSTLY])
            .summary("Returns settings under their Redis names."),
        command("config|set", -4, config::set).flags(&[ADMIN, NO_SCRIPT, COSTLY]).secret_from(3)
            .summary("Changes notify-keyspace-events or the slow log's settings, until the server stops."),
        command("config|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Reads and changes settings."),
    container("backup", &[
        command("backup|begin", 2, backup::begin).flags(&[ADMIN, NO_SCRIPT, Flags::NO_MULTI])
            .summary("Begins a backup on this connection."),
        command("backup|next", 2, backup::next).flags(&[ADMIN, NO_SCRIPT, Flags::NO_MULTI, COSTLY])
            .summary("Returns the next piece."),
        command("backup|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Serves `leasehold backup`."),
    command("monitor", 1, monitor).flags(&[ADMIN, NO_SCRIPT])
        .summary("Streams every command that runs."),
    container("slowlog", &[
        command("slowlog|get", -2, slowlog_get).flags(&[ADMIN, COSTLY])
            .summary("Returns the latest slow commands."),
        command("slowlog|len", 2, slowlog_len).flags(&[ADMIN])
            .summary("Counts the slow commands that are kept."),
        command("slowlog|reset", 2, slowlog_reset).flags(&[ADMIN])
            .summary("Forgets them."),
        command("slowlog|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Shows slow commands."),
]};

fn time(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let micros = cx.keys.now.wall_micros;
    cx.out.array(2);
    cx.out.bulk(itoa::Buffer::new().format(micros.div_euclid(1_000_000)));
    cx.out.bulk(itoa::Buffer::new().format(micros.rem_euclid(1_000_000)));
    Ok(())
}

fn role(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let (is_master, directory, out) = (is_master(cx), &cx.host.directory, &mut *cx.out);
    let master = directory.master();
    let seq = master.map_or(0, |master| master.member.seq as i64);
    if is_master {
        out.array(3);
        out.bulk("master");
        out.integer(seq);
        let replicas = directory.replicas().filter(|it| it.member.is_reachable);
        out.array(replicas.clone().count());
        replicas
            .for_each(|it| out.bulks(&[it.host, &it.port.to_string(), &it.member.seq.to_string()]));
    } else {
        out.array(5);
        out.bulk("slave");
        out.bulk(master.map_or("?", |master| master.host));
        out.integer(master.map_or(0, |master| master.port));
        out.bulk(if directory.is_up() { "connected" } else { "connect" });
        out.integer(seq);
    }
    Ok(())
}

/// `SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]`
fn shutdown(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let options: Vec<_> = args[1..].iter().take(16).map(|option| keyword(option)).collect();
    let has = |name: &[u8]| options.iter().any(|option| **option == *name);
    let is_known = |option: &Keyword| matches!(&**option, b"NOSAVE" | b"SAVE" | b"NOW" | b"FORCE");
    if args.len() == 2 && has(b"ABORT") {
        return Err(Error::fixed("ERR No shutdown in progress."));
    }
    if options.len() < args.len() - 1
        || !options.iter().all(is_known)
        || has(b"SAVE") && has(b"NOSAVE")
    {
        return Err(Error::SYNTAX);
    }
    if cx.session().gateway.is_some() {
        return Err(Error::fixed("ERR this connection is relayed to the leader. Use a new one"));
    }
    cx.host.events.push_back(Event::Shutdown);
    cx.flow = Flow::Block;
    Ok(())
}

fn monitor(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    if cx.origin != Origin::Client {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    cx.host.monitors.insert(cx.client);
    cx.out.ok();
    Ok(())
}

/// `SLOWLOG GET [count]`
fn slowlog_get(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let count = match args[2..] {
        [] => 10,
        [b"-1"] => usize::MAX,
        [count] => at_least(0, count, "ERR count should be greater than or equal to -1")?,
        _ => return Err(Error::SYNTAX),
    };
    let entries = cx.host.slowlog.entries.iter().take(count);
    cx.out.array(entries.len());
    entries.for_each(|entry| entry.write(cx.out));
    Ok(())
}

fn slowlog_len(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.count(cx.host.slowlog.entries.len());
    Ok(())
}

fn slowlog_reset(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.host.slowlog.entries.clear();
    cx.out.ok();
    Ok(())
}
