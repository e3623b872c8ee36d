//! CLIENT: naming, listing and closing connections.

use std::fmt::Write as _;

use leasehold_resp::Writer;

use super::introspection::help;
use super::prelude::*;
use super::tracking::{caching, getredir, tracking, trackinginfo};
use crate::Event;
use crate::call::Flow;
use crate::host::Topic;
use crate::limits::MAX_NAME_BYTES;
use crate::session::{ClientKey, Replies, Session};

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "connection", category: Some("connection"), title: "Clients", commands: &[
    container("client", &[
        command("client|id", 2, id).flags(&[NO_SCRIPT])
            .summary("Returns this connection's id."),
        command("client|setname", 3, setname).flags(&[NO_SCRIPT])
            .summary("Names this connection."),
        command("client|getname", 2, getname).flags(&[NO_SCRIPT])
            .summary("Returns this connection's name."),
        command("client|setinfo", 4, setinfo).flags(&[NO_SCRIPT])
            .summary("Records the client library's LIB-NAME or LIB-VER."),
        command("client|info", 2, info).flags(&[NO_SCRIPT])
            .summary("Describes this connection."),
        command("client|list", -2, list).flags(&[ADMIN, NO_SCRIPT, COSTLY])
            .summary("Describes every connection, or those of a TYPE or ID."),
        command("client|kill", -3, kill).flags(&[ADMIN, NO_SCRIPT, COSTLY])
            .summary("Closes connections by ID, ADDR, LADDR, TYPE, USER or MAXAGE."),
        command("client|unblock", -3, unblock).flags(&[ADMIN, NO_SCRIPT, COSTLY])
            .summary("Ends another connection's wait."),
        command("client|reply", 3, reply).flags(&[NO_SCRIPT, Flags::NO_MULTI])
            .summary("Turns replies ON or OFF, or SKIPs the next."),
        command("client|no-evict", 3, no_evict).flags(&[ADMIN, NO_SCRIPT])
            .summary("Makes this connection the last to be closed when client memory is full."),
        command("client|no-touch", 3, no_touch).flags(&[NO_SCRIPT])
            .summary("Sets a flag that changes nothing, since access times are not kept."),
        command("client|tracking", -3, tracking).flags(&[NO_SCRIPT, COSTLY])
            .summary("Asks for invalidations, with REDIRECT, BCAST, PREFIX, OPTIN, OPTOUT or NOLOOP."),
        command("client|caching", 3, caching).flags(&[NO_SCRIPT])
            .summary("Opts the next command into tracking, or out of it."),
        command("client|trackinginfo", 2, trackinginfo).flags(&[NO_SCRIPT, COSTLY])
            .summary("Describes this connection's tracking."),
        command("client|getredir", 2, getredir).flags(&[NO_SCRIPT])
            .summary("Returns the id of the connection that gets this one's invalidations."),
        command("client|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Inspects and controls connections."),
]};

/// Names appear in CLIENT LIST and in logs, so they are short, printable and free of spaces.
pub(super) fn checked_name(name: &[u8], subject: &str) -> Result<String> {
    if !name.iter().all(u8::is_ascii_graphic) {
        let text = format!("ERR {subject} cannot contain spaces, newlines or special characters.");
        return Err(Error::new(text));
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::new(format!("ERR {subject} cannot be over {MAX_NAME_BYTES} bytes.")));
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}

fn id(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.integer(cx.host.sessions[cx.client].id as i64);
    Ok(())
}

fn setname(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.session().preferences.name = checked_name(args[2], "Client names")?;
    cx.host.retire_author(cx.client);
    cx.out.ok();
    Ok(())
}

fn getname(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let name = cx.host.sessions[cx.client].preferences.name.as_bytes();
    cx.out.bulk_or_null(Some(name).filter(|name| !name.is_empty()));
    Ok(())
}

fn setinfo(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let field = match &*keyword(args[2]) {
        b"LIB-NAME" => &mut cx.session().library,
        b"LIB-VER" => &mut cx.session().library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", args[2], "'")),
    };
    *field = checked_name(args[3], &String::from_utf8_lossy(args[2]))?;
    cx.out.ok();
    Ok(())
}

fn info(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    describe(cx, &[cx.client])
}

/// `CLIENT LIST [TYPE type | ID id...]`
fn list(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let clients = match (&*keyword(args.get(2).unwrap_or(&&b""[..])), &args[2..]) {
        (_, []) => select(cx, |_| true),
        (b"TYPE", [_, name]) => {
            let wanted = client_type(name)?;
            select(cx, |session| type_of(session) == wanted)
        }
        (b"ID", [_, ids @ ..]) if !ids.is_empty() => {
            let ids = ids.iter().map(|id| integer_or(id, "ERR Invalid client ID"));
            let ids = ids.collect::<Result<std::collections::BTreeSet<_>>>()?;
            select(cx, |session| ids.contains(&(session.id as i64)))
        }
        _ => return Err(Error::SYNTAX),
    };
    describe(cx, &clients)
}

/// The clients that pass a test, oldest first.
pub(super) fn select(cx: &mut Call<'_>, passes: impl Fn(&Session) -> bool) -> Vec<ClientKey> {
    let sessions = &cx.host.sessions;
    cx.keys.meter.charge(sessions.len() as u64 * work::KEY);
    let passing = sessions.iter().filter(|(_, session)| passes(session));
    let mut clients: Vec<_> = passing.map(|(client, _)| client).collect();
    clients.sort_unstable_by_key(|client| sessions[*client].id);
    clients
}

fn client_type(name: &[u8]) -> Result<&'static str> {
    match &*keyword(name) {
        b"NORMAL" => Ok("normal"),
        b"PUBSUB" => Ok("pubsub"),
        b"MASTER" | b"REPLICA" | b"SLAVE" => Ok("replication"),
        _ => Err(Error::quoting("ERR Unknown client type '", name, "'")),
    }
}

fn type_of(session: &Session) -> &'static str {
    if session.subscriptions.is_empty() { "normal" } else { "pubsub" }
}

fn describe(cx: &mut Call<'_>, clients: &[ClientKey]) -> Result {
    let (mut text, now) = (String::new(), cx.keys.now.server);
    for &client in clients {
        let session = &cx.host.sessions[client];
        let Session { id, peer, preferences, library, library_version, .. } = session;
        let flags = [
            ('O', cx.host.monitors.contains(&client)),
            ('P', !session.subscriptions.is_empty()),
            ('x', session.transaction.is_some()),
            ('b', session.blocked.is_some()),
            ('t', session.tracking.is_some()),
            ('U', peer.is_unix),
            ('e', preferences.no_evict),
            ('T', preferences.no_touch),
        ];
        let flags: String = flags.iter().filter(|(_, set)| *set).map(|(flag, _)| flag).collect();
        let [sub, psub, ssub] = Topic::ALL.map(|topic| session.subscriptions.count(topic));
        _ = writeln!(
            text,
            "id={id} addr={} laddr={} fd={} name={} age={} idle={} flags={} db={} sub={sub} \
             psub={psub} ssub={ssub} multi={} watch={} qbuf=0 qbuf-free=0 argv-mem=0 multi-mem={} obl=0 oll=0 \
             omem=0 tot-mem={} events=r cmd={} user={} redir={} resp={} lib-name={library} \
             lib-ver={library_version}",
            peer.address,
            peer.local_address,
            client.0,
            preferences.name,
            now.millis_since(session.connected_at) / 1000,
            now.millis_since(session.active_at) / 1000,
            if flags.is_empty() { "N" } else { &flags },
            if client == cx.client { cx.db } else { preferences.db }.index(),
            session.transaction.as_ref().map_or(-1, |open| open.len() as i64),
            session.watched_keys(),
            session.transaction.as_ref().map_or(0, |open| open.footprint()),
            session.footprint() + session.buffered,
            session.last_command,
            session.user.name,
            session.redirection(),
            session.protocol as u8,
        );
    }
    cx.out.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

/// `CLIENT KILL address`, or `CLIENT KILL filter value [filter value ...]`
fn kill(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    if let [_, _, address] = args {
        let clients = select(cx, |session| session.peer.address.as_bytes() == *address);
        if clients.is_empty() {
            return Err(Error::fixed("ERR No such client"));
        }
        close(cx, &clients);
        cx.out.ok();
        return Ok(());
    }

    let (mut id, mut address, mut local_address, mut kind) = (None, None, None, None);
    let (mut user, mut min_age, mut skip_self) = (None, 0, true);
    let mut rest = &args[2..];
    while let Some(filter) = rest.split_off_first() {
        let value = operand(&mut rest)?;
        match &*keyword(filter) {
            b"ID" => {
                let given = integer(value).ok().filter(|id| *id > 0);
                id = Some(given.ok_or(Error::fixed("ERR client-id should be greater than 0"))?);
            }
            b"MAXAGE" => match integer_or(value, "ERR maxage is not an integer or out of range")? {
                ..1 => return Err(Error::fixed("ERR maxage should be greater than 0")),
                seconds => min_age = seconds as u64,
            },
            b"ADDR" => address = Some(value),
            b"LADDR" => local_address = Some(value),
            b"TYPE" => kind = Some(client_type(value)?),
            b"USER" if cx.host.users.get(value).is_some() => user = Some(value),
            b"USER" => return Err(Error::quoting("ERR No such user '", value, "'")),
            b"SKIPME" => match &*keyword(value) {
                b"YES" => skip_self = true,
                b"NO" => skip_self = false,
                _ => return Err(Error::SYNTAX),
            },
            _ => return Err(Error::SYNTAX),
        }
    }
    let (now, own_id) = (cx.keys.now.server, cx.session().id);
    let clients = select(cx, |session| {
        id.is_none_or(|id| id as u64 == session.id)
            && address.is_none_or(|address| address == session.peer.address.as_bytes())
            && local_address.is_none_or(|address| address == session.peer.local_address.as_bytes())
            && user.is_none_or(|user| user == session.user.name.as_bytes())
            && kind.is_none_or(|kind| kind == type_of(session))
            && now.millis_since(session.connected_at) / 1000 >= min_age
            && !(skip_self && session.id == own_id)
    });
    close(cx, &clients);
    cx.out.count(clients.len());
    Ok(())
}

pub(super) fn close(cx: &mut Call<'_>, clients: &[ClientKey]) {
    for &client in clients {
        if client == cx.client {
            cx.flow = Flow::Close;
        } else {
            // At once, so that it is served and sent nothing more by the rest of this turn.
            cx.host.release(cx.keys, client);
            cx.host.events.push_back(Event::Killed(client));
        }
    }
}

/// `CLIENT UNBLOCK id [TIMEOUT | ERROR]`
fn unblock(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let reply = match args[3..].iter().map(|reason| keyword(reason)).collect::<Vec<_>>().as_slice()
    {
        [] => None,
        [reason] if **reason == *b"TIMEOUT" => None,
        [reason] if **reason == *b"ERROR" => {
            let mut reply = Writer::default();
            reply.error("UNBLOCKED client unblocked via CLIENT UNBLOCK");
            Some(reply.into_bytes())
        }
        _ => return Err(Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
    };
    let client = cx.host.sessions.with_id(integer(args[2])? as u64);
    cx.out.integer(client.is_some_and(|client| cx.host.unblock(cx.keys, client, reply)));
    Ok(())
}

fn reply(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let replies = &mut cx.host.sessions[cx.client].preferences.replies;
    match &*keyword(args[2]) {
        b"ON" => {
            *replies = Replies::On;
            cx.out.ok();
        }
        b"OFF" => *replies = Replies::Off,
        b"SKIP" if *replies == Replies::Off => {}
        b"SKIP" => *replies = Replies::SkipNext,
        _ => return Err(Error::SYNTAX),
    }
    Ok(())
}

fn no_evict(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.session().preferences.no_evict = switch(args[2])?;
    cx.out.ok();
    Ok(())
}

fn no_touch(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.session().preferences.no_touch = switch(args[2])?;
    cx.out.ok();
    Ok(())
}
