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
    describe(cx, if is_filling { cx.db.fills() } else { cx.db }, args[1]);
    Ok(())
}

/// `LOCK.LIST cursor [MATCH pattern] [COUNT n]`. The cursor passes over the keys, and then over
/// the fill leases.
pub(super) fn list(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (cursor, options) =
        (ScanOptions::cursor(args[1])?, ScanOptions::parse(&args[2..], Some(Kind::Holders))?);
    let (db, base) = if cursor < BANDS { (cx.db, 0) } else { (cx.db.fills(), BANDS) };
    let (next, page) = cx.keys.scan(db, cursor - base, options.count, |_| true);
    let next = match next {
        0 if base == 0 && cx.keys.len(cx.db.fills()) > 0 => BANDS,
        0 => 0,
        next => base + next,
    };
    let (mut glob, mut found) = (Glob::new(options.pattern, &cx.keys.meter), Vec::new());
    for key in page {
        // Looking a cache entry up would count as a use of it.
        if cx.keys.peek(db, &key).is_some_and(|entry| Annex::is_cached(entry.annex)) {
            continue;
        }
        let has_waiters = cx.keys.watches.queue(db, &key).is_some();
        let slot = cx.keys.find_lease(db, &key);
        // A plain string is taken for a lock if it expires, or if someone waits for it.
        let is_lock = slot
            .holders()
            .next()
            .is_some_and(|holder| holder.deadline != ServerTime::NEVER || holder.since.is_some());
        if (is_lock || (has_waiters && slot.exists()))
            && glob.matches(&key, &mut cx.keys.meter)?
            && cx.host.sessions[cx.client].user.may_read(&key, &mut cx.keys.meter)
        {
            found.push(key);
        }
    }
    cx.out.array(2);
    cx.out.bulk(itoa::Buffer::new().format(next));
    cx.out.array(found.len());
    found.iter().for_each(|key| describe(cx, db, key));
    Ok(())
}

fn mode_name(slot: &Slot<'_>, db: DbId) -> Option<&'static str> {
    let entry = slot.get()?;
    Some(match (entry.annex(), slot.holders().next().map(|holder| holder.mode)) {
        _ if db.is_fills() => "fill",
        (Annex::Running { .. }, _) => "once",
        (Annex::Done { .. }, _) => "done",
        (Annex::Cached { .. }, _) => "cached",
        (_, Some(Mode::Exclusive)) => "exclusive",
        (_, Some(Mode::Shared)) => "shared",
        (_, Some(Mode::Limit(_))) => "semaphore",
        // Some libraries' locks are hashes or sorted sets.
        (_, None) => entry.value.type_name(),
    })
}

fn describe(cx: &mut Call<'_>, db: DbId, key: &[u8]) {
    let (now, out) = (cx.keys.now.server, &mut *cx.out);
    let slot = cx.keys.find_lease(db, key);
    let Some(mode) = mode_name(&slot, db) else { return out.null() };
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

fn write_number(out: &mut Writer, name: &str, number: Option<u64>) {
    out.bulk(name);
    match number {
        Some(number) => out.integer(i64::try_from(number).unwrap_or(i64::MAX)),
        None => out.null(),
    }
}
