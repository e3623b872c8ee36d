//! Commands about the server as a whole.

use leasehold_resp::MAX_BULK_BYTES;

use super::info::info;
use super::introspection::help;
use super::prelude::*;
use crate::call::Flow;
use crate::glob::Glob;
use crate::limits::DATABASES;
use crate::{Event, Settings};

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "server", category: None, title: "Server", commands: &[
    command("info", -1, info).flags(&[COSTLY, Flags::DANGEROUS])
        .summary("Returns the server's version, state and counters."),
    command("time", 1, time).flags(&[FAST])
        .summary("Returns the wall clock."),
    command("role", 1, role).flags(&[NO_SCRIPT, FAST, Flags::DANGEROUS])
        .summary("Returns `master`."),
    command("shutdown", -1, shutdown).flags(&[ADMIN, NO_SCRIPT, Flags::NO_MULTI])
        .summary("Stops the server cleanly. Nothing is lost, with NOSAVE either."),
    container("config", &[
        command("config|get", -3, config_get).flags(&[ADMIN, NO_SCRIPT, COSTLY])
            .summary("Returns settings under their Redis names."),
        command("config|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Reads settings."),
]};

fn time(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let micros = cx.keys.now.wall_micros;
    cx.out.array(2);
    cx.out.bulk(itoa::Buffer::new().format(micros.div_euclid(1_000_000)));
    cx.out.bulk(itoa::Buffer::new().format(micros.rem_euclid(1_000_000)));
    Ok(())
}

fn role(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.array(3);
    cx.out.bulk("master");
    cx.out.count(0);
    cx.out.array(0);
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
    cx.host.events.push_back(Event::Shutdown);
    cx.flow = Flow::Block;
    Ok(())
}

/// The settings that Redis clients and tools ask about, with the values that hold here.
fn redis_settings(settings: &Settings) -> Vec<(&'static str, String)> {
    let identity = &settings.identity;
    vec![
        ("appendfsync", if settings.durable { "always" } else { "no" }.into()),
        ("appendonly", if settings.durable { "yes" } else { "no" }.into()),
        ("bind", identity.bind.clone()),
        ("cluster-enabled", "no".into()),
        ("databases", DATABASES.to_string()),
        ("dir", identity.dir.clone()),
        ("maxclients", settings.max_clients.to_string()),
        ("maxmemory", settings.max_memory.to_string()),
        ("maxmemory-clients", settings.max_client_memory.to_string()),
        ("maxmemory-policy", "noeviction".into()),
        ("notify-keyspace-events", String::new()),
        ("port", identity.port.to_string()),
        ("proto-max-bulk-len", MAX_BULK_BYTES.to_string()),
        ("replica-read-only", "yes".into()),
        ("save", String::new()),
        ("slave-read-only", "yes".into()),
        ("timeout", "0".into()),
        ("unixsocket", identity.unix_socket.clone()),
    ]
}

fn config_get(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (mut unmatched, mut found) = (redis_settings(&cx.host.settings), Vec::new());
    for pattern in &args[2..] {
        cx.keys.meter.check()?;
        let pattern = pattern.to_ascii_lowercase();
        let mut glob = Glob::new(&pattern, &cx.keys.meter);
        for setting in std::mem::take(&mut unmatched) {
            let matched = glob.matches(setting.0.as_bytes(), &mut cx.keys.meter)?;
            if matched { &mut found } else { &mut unmatched }.push(setting);
        }
    }
    cx.out.map(found.len());
    for (name, value) in found {
        cx.out.bulk(name);
        cx.out.bulk(value);
    }
    Ok(())
}
