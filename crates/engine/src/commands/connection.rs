//! The handshake, and commands about the connection itself.

use leasehold_resp::Protocol;

use super::client::checked_name;
use super::prelude::*;
use super::transaction;
use crate::call::Flow;
use crate::session::Preferences;

const HANDSHAKE: &[Flags] = &[NO_SCRIPT, FAST, Flags::NO_AUTH];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "connection", category: Some("connection"), title: "Connection", commands: &[
    command("hello", -1, hello).flags(HANDSHAKE)
        .summary("Chooses RESP2 or RESP3, and describes the server."),
    command("ping", -1, ping).flags(&[FAST])
        .summary("Returns PONG, or its argument."),
    command("echo", 2, echo).flags(&[FAST])
        .summary("Returns its argument."),
    command("select", 2, select).flags(&[FAST])
        .summary("Switches to one of the 16 databases."),
    command("reset", 1, reset).flags(HANDSHAKE).flags(&[Flags::IMMEDIATE])
        .summary("Puts the connection back as it began."),
    command("quit", -1, quit).flags(HANDSHAKE).flags(&[Flags::IMMEDIATE])
        .summary("Closes the connection."),
    command("wait", 3, wait).flags(&[Flags::BLOCKING])
        .summary("Waits for replicas, of which there are none."),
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
            (b"AUTH", [given, _password, after @ ..]) => (user, rest) = (Some(*given), after),
            (b"SETNAME", [given, after @ ..]) => {
                (name, rest) = (Some(checked_name(given, "Client names")?), after);
            }
            _ => return Err(Error::quoting("ERR Syntax error in HELLO option '", word, "'")),
        }
    }
    if user.is_some_and(|user| user != b"default") {
        return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
    }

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
    ["mode", "standalone", "role", "master", "modules"].iter().for_each(|text| out.bulk(text));
    out.array(0);
    Ok(())
}

fn ping(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    match args {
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
    transaction::abandon(cx);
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
    reply_after_replicas(cx, replicas, until, |out| out.count(0))
}

/// `WAITAOF local replicas timeout`. The gate holds this reply, like any other, for the log.
fn waitaof(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const NEGATIVE: Error = Error::fixed("ERR value is out of range, must be positive");
    let local = integer_within(args[1], 0, 1)?;
    let replicas = integer(args[2]).ok().filter(|count| *count >= 0).ok_or(NEGATIVE)?;
    let (until, durable) = (timeout(args[3], cx.keys.now)?, cx.host.settings.durable);
    if local == 1 && !durable {
        let text = "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.";
        return Err(Error::fixed(text));
    }
    reply_after_replicas(cx, replicas, until, |out| {
        out.array(2);
        out.integer(durable);
        out.count(0);
    })
}

fn reply_after_replicas(
    cx: &mut Call<'_>,
    replicas: i64,
    until: ServerTime,
    reply: impl FnOnce(&mut leasehold_resp::Writer),
) -> Result {
    if replicas > 0 {
        cx.block(until, reply)
    } else {
        reply(cx.out)
    }
    Ok(())
}
