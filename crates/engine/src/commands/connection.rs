//! The handshake, and commands about the connection itself.

use leasehold_resp::Protocol;

use super::acl::{auth, log_in};
use super::client::checked_name;
use super::cluster::is_master;
use super::prelude::*;
use crate::call::Flow;
use crate::session::Preferences;

const HANDSHAKE: &[Flags] = &[NO_SCRIPT, FAST, Flags::NO_AUTH];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "connection", category: Some("connection"), title: "Connection", commands: &[
    command("auth", -2, auth).flags(HANDSHAKE).secret_from(1)
        .summary("Logs in as the default user, or a named one."),
    command("hello", -1, hello).flags(HANDSHAKE).secret_from(2)
        .summary("Chooses RESP2 or RESP3, and describes the server."),
    command("ping", -1, ping).flags(&[FAST, Flags::WHILE_SUBSCRIBED])
        .summary("Returns PONG, or its argument."),
    command("echo", 2, echo).flags(&[FAST])
        .summary("Returns its argument."),
    command("select", 2, select).flags(&[FAST])
        .summary("Switches to one of the 16 databases."),
    command("reset", 1, reset).flags(HANDSHAKE).flags(&[Flags::IMMEDIATE, Flags::WHILE_SUBSCRIBED])
        .summary("Puts the connection back as it began."),
    command("quit", -1, quit).flags(HANDSHAKE).flags(&[Flags::IMMEDIATE, Flags::WHILE_SUBSCRIBED])
        .summary("Closes the connection."),
    command("wait", 3, wait).flags(&[Flags::BLOCKING])
        .summary("Counts the replicas that every write reaches before its reply."),
    command("waitaof", 4, waitaof).flags(&[Flags::BLOCKING])
        .summary("Confirms that earlier writes are on disk, as every reply already does."),
]};

/// `HELLO [version [AUTH user password] [SETNAME name]]`
fn hello(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const NOT_A_VERSION: &str = "ERR Protocol version is not an integer or out of range";
    let protocol = match args.get(1).map(|arg| integer_or(arg, NOT_A_VERSION)).transpose()? {
        None => cx.out.protocol,
        Some(2) => Protocol::Resp2,
        Some(3) => Protocol::Resp3,
        Some(_) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
    };
    let (mut user, mut name) = (None, None);
    let mut rest = args.get(2..).unwrap_or_default();
    while let [word, operands @ ..] = rest {
        match (&*keyword(word), operands) {
            (b"AUTH", [given, password, after @ ..]) => {
                (user, rest) = (Some((given, password)), after)
            }
            (b"SETNAME", [given, after @ ..]) => {
                (name, rest) = (Some(checked_name(given, "Client names")?), after);
            }
            _ => return Err(Error::quoting("ERR Syntax error in HELLO option '", word, "'")),
        }
    }
    if let Some((user, password)) = user {
        log_in(cx, user, password)?;
    }
    if !cx.session().is_authenticated {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
             RESP protocol version at the same time",
        ));
    }

    let role = if is_master(cx) { "master" } else { "replica" };
    let session = &mut cx.host.sessions[cx.client];
    if let Some(name) = name {
        session.preferences.name = name;
    }
    session.protocol = protocol;
    let out = &mut *cx.out;
    out.protocol = protocol;
    out.map(7);
    ["server", "redis", "version", crate::REDIS_VERSION, "proto"]
        .iter()
        .for_each(|text| out.bulk(text));
    out.integer(protocol as i64);
    out.bulk("id");
    out.integer(session.id as i64);
    ["mode", "standalone", "role", role, "modules"].iter().for_each(|text| out.bulk(text));
    out.array(0);
    Ok(())
}

fn ping(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    match args {
        [_] | [_, _] if cx.session().is_subscribed_on_resp2() => {
            cx.out.bulks(&[b"pong", *args.get(1).unwrap_or(&&b""[..])])
        }
        [_] => cx.out.status("PONG"),
        [_, message] => cx.out.bulk(message),
        _ => return Err(Error::wrong_arity("ping")),
    }
    Ok(())
}

fn echo(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.bulk(args[1]);
    Ok(())
}

fn select(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.db = database(args[1])?;
    cx.out.ok();
    Ok(())
}

fn reset(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.host.release(cx.keys, cx.client);
    cx.host.log_out(cx.client, cx.keys.now.server);
    cx.session().preferences = Preferences::default();
    cx.session().protocol = Protocol::Resp2;
    cx.db = Default::default();
    cx.out.protocol = Protocol::Resp2;
    cx.out.status("RESET");
    Ok(())
}

fn quit(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.flow = Flow::Close;
    cx.out.ok();
    Ok(())
}

/// `WAIT replicas timeout`
fn wait(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (replicas, until) = (integer(args[1])?, timeout(args[2], cx.keys.now)?);
    let copies = cx.host.directory.copies();
    reply_after_replicas(cx, replicas, until, |out| out.count(copies))
}

/// `WAITAOF local replicas timeout`. The gate holds this reply, like any other, for the log.
fn waitaof(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let local = integer_within(args[1], 0, 1)?;
    let replicas = not_negative(args[2])? as i64;
    let (until, durable) = (timeout(args[3], cx.keys.now)?, cx.host.settings.durable);
    if local == 1 && !durable {
        let text = "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.";
        return Err(Error::fixed(text));
    }
    let copies = cx.host.directory.copies();
    reply_after_replicas(cx, replicas, until, |out| {
        out.array(2);
        out.integer(durable);
        out.count(copies);
    })
}

fn reply_after_replicas(
    cx: &mut Call<'_>,
    replicas: i64,
    until: ServerTime,
    reply: impl FnOnce(&mut leasehold_resp::Writer),
) -> Result {
    // In a cluster a majority has every write already, and waiting for more would add nothing.
    if replicas > 0 && cx.host.settings.cluster.is_none() {
        cx.block(until, None, reply)
    } else {
        reply(cx.out)
    }
    Ok(())
}
