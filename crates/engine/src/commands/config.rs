//! CONFIG GET and SET, under Redis's names. A setting that would not be honoured is refused.

use leasehold_resp::{MAX_BULK_BYTES, parse_integer};

use super::prelude::*;
use crate::glob::Glob;
use crate::host::Host;
use crate::keyspace::EventClasses;
use crate::limits::{DATABASES, MAX_SLOWLOG_ENTRIES};

/// The settings that Redis clients and tools ask about, with the values that hold here.
fn current(host: &Host) -> Vec<(&'static str, String)> {
    let (settings, identity) = (&host.settings, &host.settings.identity);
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
        ("notify-keyspace-events", host.notify.to_string()),
        ("port", identity.port.to_string()),
        ("proto-max-bulk-len", MAX_BULK_BYTES.to_string()),
        ("replica-read-only", "yes".into()),
        ("save", String::new()),
        ("slave-read-only", "yes".into()),
        ("slowlog-log-slower-than", host.slowlog.threshold_micros.to_string()),
        ("slowlog-max-len", host.slowlog.max_len.to_string()),
        ("timeout", "0".into()),
        ("unixsocket", identity.unix_socket.clone()),
    ]
}

pub(super) fn get(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (mut unmatched, mut found) = (current(cx.host), Vec::new());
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

enum Change {
    Notify(EventClasses),
    SlowThreshold(i64),
    SlowLength(usize),
    /// A fixed setting was given the value that it has.
    None,
}

/// `CONFIG SET name value [name value ...]` makes all the changes or none.
pub(super) fn set(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let (known, mut changes) = (current(cx.host), Vec::new());
    for [name, value] in pairs {
        let unknown = || {
            Error::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '",
                name,
                "'",
            )
        };
        let (name, now) = known
            .iter()
            .find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name))
            .ok_or_else(unknown)?;
        let change = match *name {
            _ if changes.iter().any(|(earlier, _)| earlier == name) => {
                Err("duplicate parameter".into())
            }
            "notify-keyspace-events" => String::from_utf8_lossy(value).parse().map(Change::Notify),
            "slowlog-log-slower-than" => within(value, -1, i64::MAX).map(Change::SlowThreshold),
            "slowlog-max-len" => {
                within(value, 0, MAX_SLOWLOG_ENTRIES).map(|len| Change::SlowLength(len as usize))
            }
            _ if *value == now.as_bytes() => Ok(Change::None),
            _ => Err("can't set immutable config".into()),
        };
        let failed = |reason| {
            Error::new(format!(
                "ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}"
            ))
        };
        changes.push((*name, change.map_err(failed)?));
    }
    for (_, change) in changes {
        match change {
            Change::Notify(classes) => cx.host.notify = classes,
            Change::SlowThreshold(micros) => cx.host.slowlog.threshold_micros = micros,
            Change::SlowLength(len) => {
                cx.host.slowlog.max_len = len;
                cx.host.slowlog.entries.truncate(len);
            }
            Change::None => {}
        }
    }
    cx.host.refresh_listeners(cx.keys);
    cx.out.ok();
    Ok(())
}

fn within(value: &[u8], min: i64, max: i64) -> std::result::Result<i64, String> {
    let value = parse_integer(value).ok_or("argument couldn't be parsed into an integer")?;
    if (min..=max).contains(&value) {
        Ok(value)
    } else {
        Err(format!("argument must be between {min} and {max} inclusive"))
    }
}
