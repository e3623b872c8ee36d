//! AUTH and ACL. Changes made here last until the server stops; the ACL file is the lasting form.

use std::sync::Arc;

use leasehold_resp::Writer;
use sha2::{Digest, Sha256};

use super::client::{close, select};
use super::introspection::help;
use super::prelude::*;
use super::{Unresolved, categories, everything, resolve};
use crate::acl::{DEFAULT_USER, Denial, RuleError, User, hex};
use crate::host::Topic;
use crate::limits::{MAX_ACL_BYTES, MAX_NAME_BYTES};

const MANAGES: &[Flags] = &[ADMIN, NO_SCRIPT, COSTLY];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "server", category: None, title: "Users", commands: &[
    container("acl", &[
        command("acl|whoami", 2, whoami).flags(&[NO_SCRIPT])
            .summary("Returns this connection's user."),
        command("acl|users", 2, users).flags(MANAGES)
            .summary("Lists the users' names."),
        command("acl|list", 2, list).flags(MANAGES)
            .summary("Returns every user as a line of an ACL file."),
        command("acl|getuser", 3, getuser).flags(MANAGES)
            .summary("Describes a user."),
        command("acl|setuser", -3, setuser).flags(MANAGES).secret_from(3)
            .summary("Creates or changes a user, until the server stops."),
        command("acl|deluser", -3, deluser).flags(MANAGES)
            .summary("Deletes users and closes their connections, until the server stops."),
        command("acl|dryrun", -4, dryrun).flags(MANAGES).secret_from(4)
            .summary("Tells whether a user may run a command."),
        command("acl|cat", -2, cat).flags(&[NO_SCRIPT, COSTLY])
            .summary("Lists the categories, or the commands in one."),
        command("acl|genpass", -2, genpass).flags(&[NO_SCRIPT])
            .summary("Returns a random password."),
        command("acl|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Manages users."),
]};

pub(super) fn log_in(cx: &mut Call<'_>, name: &[u8], password: &[u8]) -> Result {
    cx.keys.meter.charge_bytes(password.len());
    let user = cx.host.users.authenticate(name, password);
    let user =
        user.ok_or(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."))?;
    let session = &mut cx.host.sessions[cx.client];
    (session.user, session.is_authenticated) = (Arc::clone(user), true);
    cx.host.strangers.remove(&(session.stranger_since, cx.client));
    Ok(())
}

/// `AUTH [user] password`
pub(super) fn auth(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const NONE_SET: &str = "ERR AUTH <password> called without any password configured for the default \
        user. Are you sure your configuration is correct?";
    match args[1..] {
        [_] if cx.host.users.default_user().is_open() => return Err(Error::fixed(NONE_SET)),
        [password] => log_in(cx, DEFAULT_USER.as_bytes(), password)?,
        [name, password] => log_in(cx, name, password)?,
        _ => return Err(Error::SYNTAX),
    }
    cx.out.ok();
    Ok(())
}

fn whoami(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.bulk(&cx.host.sessions[cx.client].user.name);
    Ok(())
}

fn users(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.bulks(&cx.host.users.iter().map(|user| &user.name).collect::<Vec<_>>());
    Ok(())
}

fn list(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.bulks(&cx.host.users.iter().map(|user| user.line()).collect::<Vec<_>>());
    Ok(())
}

fn getuser(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    fn write_rules(out: &mut Writer, rules: &[Vec<u8>; 3]) {
        for (name, text) in ["commands", "keys", "channels"].into_iter().zip(rules) {
            out.bulk(name);
            out.bulk(text);
        }
    }
    let (Some(user), out) = (cx.host.users.get(args[2]), &mut *cx.out) else {
        cx.out.null();
        return Ok(());
    };
    let (flags, selectors) = (user.flags(), user.describe_selectors());
    out.map(6);
    out.bulk("flags");
    out.set(flags.len());
    flags.iter().for_each(|flag| out.bulk(flag));
    out.bulk("passwords");
    out.bulks(&user.password_hashes());
    write_rules(out, &selectors[0]);
    out.bulk("selectors");
    out.array(selectors.len() - 1);
    for rules in &selectors[1..] {
        out.map(3);
        write_rules(out, rules);
    }
    Ok(())
}

fn setuser(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    check_standalone(cx)?;
    let is_plain = |name: &&str| {
        name.len() <= MAX_NAME_BYTES
            && !name.contains(|c: char| c.is_whitespace() || c.is_control())
    };
    let name = str::from_utf8(args[2]).ok().filter(is_plain);
    let name = name.ok_or(Error::fixed("ERR Usernames can't contain spaces or null characters"))?;
    let old = cx.host.users.get(args[2]).map_or_else(|| User::new(name), |user| User::clone(user));
    cx.keys.meter.charge(args.len() as u64 * 50 * work::SETUP);
    let user = old.with_rules(&args[3..]).map_err(|RuleError { at, reason }| {
        let rule = args[3 + at];
        match reason.starts_with("Unmatched") {
            true => Error::quoting(&format!("ERR {reason} starting at '"), rule, "'."),
            false => {
                Error::quoting("ERR Error in ACL SETUSER modifier '", rule, &format!("': {reason}"))
            }
        }
    })?;
    let others = cx.host.users.iter().filter(|other| other.name != name);
    if others.map(|other| other.footprint()).sum::<usize>() + user.footprint() > MAX_ACL_BYTES {
        return Err(Error::new(format!(
            "ERR the users' rules cannot take over {MAX_ACL_BYTES} bytes"
        )));
    }

    let user = Arc::new(user);
    cx.host.users.put(Arc::clone(&user));
    for client in select(cx, |session| session.user.name == name) {
        let session = &mut cx.host.sessions[client];
        session.user = Arc::clone(&user);
        let mut is_allowed = |topic| {
            let names = session.subscriptions.names(topic);
            names
                .iter()
                .all(|name| user.may_subscribe(name, topic == Topic::Pattern, &mut cx.keys.meter))
        };
        if !Topic::ALL.into_iter().all(&mut is_allowed) {
            close(cx, &[client]);
        }
    }
    cx.out.ok();
    Ok(())
}

fn deluser(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    check_standalone(cx)?;
    if args[2..].contains(&DEFAULT_USER.as_bytes()) {
        return Err(Error::fixed("ERR The 'default' user cannot be removed"));
    }
    let removed: Vec<_> = args[2..].iter().filter_map(|name| cx.host.users.remove(name)).collect();
    let clients = select(cx, |session| removed.iter().any(|user| user.name == session.user.name));
    close(cx, &clients);
    cx.out.count(removed.len());
    Ok(())
}

fn dryrun(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let user = cx
        .host
        .users
        .get(args[2])
        .ok_or_else(|| Error::quoting("ERR User '", args[2], "' not found"))?;
    let command = resolve(&args[3..]).map_err(|unresolved| match unresolved {
        Unresolved::Arity(command) => Error::wrong_arity(command.name),
        _ => Error::quoting("ERR Command '", args[3], "' not found"),
    })?;
    let (action, subject, noun) = match user.check(command, &args[3..], &mut cx.keys.meter) {
        Ok(()) => {
            cx.out.ok();
            return Ok(());
        }
        Err(Denial::Command) => ("run", command.name.as_bytes(), "command"),
        Err(Denial::Key(key)) => ("access", key, "key"),
        Err(Denial::Channel(channel)) => ("access", channel, "channel"),
    };
    let start = format!("User {} has no permissions to {action} the '", user.name);
    cx.out.bulk([start.as_bytes(), subject, b"' ", noun.as_bytes()].concat());
    Ok(())
}

fn cat(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let names: std::collections::BTreeSet<_> = match args[2..] {
        [] => everything().flat_map(categories).collect(),
        [wanted] => {
            let is_in = |listed: &_| {
                categories(*listed).iter().any(|name| name.as_bytes().eq_ignore_ascii_case(wanted))
            };
            everything().filter(is_in).map(|(_, command)| command.name).collect()
        }
        _ => return Err(Error::SYNTAX),
    };
    cx.keys.meter.charge(20 * work::SETUP);
    if names.is_empty() {
        return Err(Error::quoting("ERR Unknown category '", args[2], "'"));
    }
    cx.out.bulks(&Vec::from_iter(names));
    Ok(())
}

/// `ACL GENPASS [bits]`. It hashes a secret seed with a count that never repeats.
fn genpass(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const BAD_SIZE: &str = "ERR ACL GENPASS argument must be the number of bits for the output \
        password, a positive number up to 4096";
    let bits = match args[2..] {
        [] => 256,
        [bits] => Some(integer(bits)?)
            .filter(|bits| (1..=4096).contains(bits))
            .ok_or(Error::fixed(BAD_SIZE))? as u64,
        _ => return Err(Error::SYNTAX),
    };
    let [a, b, c, d] = cx.host.settings.password_seed;
    let block = |n| {
        hex(&Sha256::digest(
            [a, b, c, d, cx.host.commands_run, n].map(u64::to_le_bytes).as_flattened(),
        ))
    };
    let digits: String = (0..bits.div_ceil(256)).map(block).collect();
    cx.out.bulk(&digits[..bits.div_ceil(4) as usize]);
    Ok(())
}

/// Each node checks passwords itself, so a change here would leave a revoked one good elsewhere.
fn check_standalone(cx: &Call<'_>) -> Result {
    let advice = "ERR in a cluster, change the acl-file of every node and restart each in turn";
    cx.host.settings.cluster.as_ref().map_or(Ok(()), |_| Err(Error::fixed(advice)))
}
