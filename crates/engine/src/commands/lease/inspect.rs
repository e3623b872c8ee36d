//! LOCK.INFO and LOCK.LIST. Neither shows a token, as that would let anyone release the lock.

use leasehold_resp::Writer;

use crate::commands::keys::ScanOptions;
use crate::commands::prelude::*;
use crate::glob::Glob;
use crate::host::Wants;
use crate::index::BANDS;
use crate::keyspace::{Annex, Holder, Mode, Slot};

pub(super) fn info(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let is_filling = cx.keys.find(cx.db.fills(), args[1]).exists();
    describe(cx, if is_filling { cx.db.fills() } else { cx.db }, args[1], false);
    Ok(())
}

/// `LOCK.LIST cursor [MATCH pattern] [COUNT n] [QUEUED] [KNOWN]`
pub(super) fn list(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (cursor, mut rest) = (ScanOptions::cursor(args[1])?, &args[2..]);
    let (mut scan_options, mut is_queued, mut only_known) = (Vec::new(), false, false);
    while let Some(&word) = rest.split_off_first() {
        match (&*keyword(word), rest.first()) {
            (b"QUEUED", _) => is_queued = true,
            (b"KNOWN", _) => only_known = true,
            (b"MATCH" | b"COUNT", Some(_)) => scan_options.extend([word, operand(&mut rest)?]),
            _ => return Err(LIST_SYNTAX),
        }
    }
    let options = ScanOptions::parse(&scan_options, None)
        .map_err(|_| Error::fixed("ERR COUNT must be a whole number from 1"))?;
    let (next, candidates) =
        if is_queued { (0, longest_queues(cx)) } else { page(cx, cursor, options.count) };

    let (mut glob, mut found) = (Glob::new(options.pattern, &cx.keys.meter), Vec::new());
    for (db, key) in candidates {
        if is_queued && found.len() == options.count {
            break;
        }
        if glob.matches(&key, &mut cx.keys.meter)?
            && cx.host.sessions[cx.client].user.may_read(&key, &mut cx.keys.meter)
            && let Some(is_known) = listing(cx, db, &key)
            && (is_known || !only_known)
        {
            found.push((db, key, is_known));
        }
    }
    cx.out.array(2);
    cx.out.bulk(itoa::Buffer::new().format(next));
    cx.out.array(found.len());
    found.iter().for_each(|(db, key, is_known)| describe(cx, *db, key, !is_known));
    Ok(())
}

const LIST_SYNTAX: Error = Error::fixed(
    "ERR syntax error. The form is LOCK.LIST cursor [MATCH pattern] [COUNT n] [QUEUED] [KNOWN]",
);

type Keys = Vec<(DbId, Box<[u8]>)>;

/// The cursor passes over the keys, and then over the fill leases.
fn page(cx: &mut Call<'_>, cursor: u64, count: usize) -> (u64, Keys) {
    let (db, base) = if cursor < BANDS { (cx.db, 0) } else { (cx.db.fills(), BANDS) };
    let (next, page) = cx.keys.scan(db, cursor - base, count, |_| true);
    let next = match next {
        0 if base == 0 && cx.keys.len(cx.db.fills()) > 0 => BANDS,
        0 => 0,
        next => base + next,
    };
    (next, page.into_iter().map(|key| (db, key)).collect())
}

/// Found without looking at any other lock.
fn longest_queues(cx: &mut Call<'_>) -> Keys {
    let mut queues = Vec::new();
    for db in [cx.db, cx.db.fills()] {
        for (key, len) in cx.keys.watches.queue_lengths(db) {
            cx.keys.meter.charge(work::ELEMENT + key.len() as u64);
            queues.extend((len > 0).then_some((std::cmp::Reverse(len), db, key)));
        }
    }
    queues.sort_unstable();
    queues.into_iter().map(|(_, db, key)| (db, key.into())).collect()
}

/// `None` for a key that is not listed, and otherwise whether it is known to be a lock.
fn listing(cx: &mut Call<'_>, db: DbId, key: &[u8]) -> Option<bool> {
    // Looking a cache entry up would count as a use of it.
    if cx.keys.peek(db, key).is_some_and(|entry| Annex::is_cached(entry.annex)) {
        return None;
    }
    let has_waiters = cx.keys.watches.queue(db, key).is_some();
    let slot = cx.keys.find_lease(db, key);
    let is_known = slot.exists() && (has_waiters || is_known_lock(&slot));
    // Any string that expires may be a lock: a restart forgets which ones NX wrote.
    let may_be_lock = slot.holders().next().is_some_and(|it| it.deadline != ServerTime::NEVER);
    (is_known || may_be_lock).then_some(is_known)
}

fn is_known_lock(slot: &Slot<'_>) -> bool {
    slot.holders().next().is_some_and(|holder| holder.since.is_some())
        || slot.get().is_some_and(|entry| entry.mark.is_lock(entry.deadline))
}

/// A string that is not known to be a lock has the mode `string`.
pub(super) fn mode_name(slot: &Slot<'_>, db: DbId) -> Option<&'static str> {
    mode_of(slot, db, !is_known_lock(slot))
}

fn mode_of(slot: &Slot<'_>, db: DbId, is_doubtful: bool) -> Option<&'static str> {
    let entry = slot.get()?;
    Some(match (entry.annex(), slot.holders().next().map(|holder| holder.mode)) {
        _ if db.is_fills() => "fill",
        (Annex::Running { .. }, _) => "once",
        (Annex::Done { .. }, _) => "done",
        (Annex::Cached { .. }, _) => "cached",
        (_, Some(Mode::Exclusive)) if is_doubtful => "string",
        (_, Some(Mode::Exclusive)) => "exclusive",
        (_, Some(Mode::Shared)) => "shared",
        (_, Some(Mode::Limit(_))) => "semaphore",
        // Some libraries' locks are hashes or sorted sets.
        (_, None) => entry.value.type_name(),
    })
}

fn describe(cx: &mut Call<'_>, db: DbId, key: &[u8], is_doubtful: bool) {
    let (now, out) = (cx.keys.now.server, &mut *cx.out);
    let slot = cx.keys.find_lease(db, key);
    let Some(mode) = mode_of(&slot, db, is_doubtful) else { return out.null() };
    let mut holders: Vec<_> = slot.holders().collect();
    holders.sort_unstable_by_key(|holder| holder.fence);
    let limit = holders
        .first()
        .and_then(|holder| if let Mode::Limit(limit) = holder.mode { Some(limit) } else { None });

    out.map(4 + usize::from(limit.is_some()));
    [b"key", key, b"mode", mode.as_bytes()].iter().for_each(|text| out.bulk(text));
    limit.inspect(|limit| write_number(out, "limit", Some(*limit)));
    out.bulk("holders");
    out.array(holders.len());
    for Holder { fence, deadline, since, label, .. } in holders {
        out.map(4);
        write_label(out, label);
        write_number(out, "fence", Some(fence.0));
        write_number(out, "age", since.map(|since| now.millis_since(since)));
        write_number(
            out,
            "ttl",
            (deadline != ServerTime::NEVER).then(|| deadline.millis_since(now)),
        );
    }

    let waiters: Vec<_> =
        cx.keys.watches.queue(db, key).into_iter().flat_map(|queue| queue.clients()).collect();
    out.bulk("waiters");
    out.array(waiters.len());
    for retry in waiters.into_iter().filter_map(|client| cx.host.retry_of(client)) {
        out.map(2);
        write_label(out, if let Wants::Lease { label, .. } = &retry.wants { label } else { b"" });
        write_number(out, "waited", Some(now.millis_since(retry.since)));
    }
}

fn write_label(out: &mut Writer, label: &[u8]) {
    out.bulk("label");
    out.bulk_or_null(Some(label).filter(|label| !label.is_empty()));
}

pub(super) fn write_text(out: &mut Writer, name: &str, text: Option<&str>) {
    out.bulk(name);
    out.bulk_or_null(text.map(str::as_bytes));
}

pub(super) fn write_number(out: &mut Writer, name: &str, number: Option<u64>) {
    out.bulk(name);
    match number {
        Some(number) => out.integer(i64::try_from(number).unwrap_or(i64::MAX)),
        None => out.null(),
    }
}
