//! Single-flight cache fill. The fill lease lives apart from the entry, where Redis commands do
//! not see it, and any write to the entry's key voids it.

use super::{Claim, Options, busy, millis, outcome, token, wrong_kind};
use crate::commands::prelude::*;
use crate::keyspace::{Annex, Slot};

#[rustfmt::skip]
pub(in crate::commands) static FAMILY: Family = Family { group: "cache", category: Some("cache"), title: "Cache fill", commands: &[
    command("cache.get", -4, get).flags(&[WRITE, GROWS, FAST, Flags::BLOCKING]).key(Access::READ_UPDATE)
        .summary("Returns a cached value, or tells exactly one caller to fill it."),
    command("cache.fill", -5, fill).flags(&[WRITE, GROWS, FAST]).key(Access::OVERWRITE).stores(Stores::String(2))
        .summary("Stores a value, if the token holds the fill lease."),
]};

/// The value, and until when it is fresh. One that SET wrote always is.
fn cached<'a>(slot: &'a Slot<'_>) -> Result<Option<(&'a [u8], ServerTime)>> {
    match (slot.string(), slot.get().map(|entry| entry.annex())) {
        (_, None) => Ok(None),
        (Ok(Some(value)), Some(Annex::None)) => Ok(Some((value, ServerTime::NEVER))),
        (Ok(Some(value)), Some(Annex::Cached { fresh_until })) => Ok(Some((value, fresh_until))),
        _ => Err(wrong_kind(slot, "cache entry")),
    }
}

/// `CACHE.GET key token lease [WAIT ms]`
fn get(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let claim = Claim::new(cx, cx.db.fills(), args, 1..2, "lease")?;
    let (options, key, now) = (Options::parse(&args[4..], &["WAIT"])?, args[1], cx.keys.now);
    let slot = cx.keys.find(cx.db, key);
    let found = cached(&slot)?;
    if let Some((value, _)) = found.filter(|(_, fresh_until)| !now.has_passed(*fresh_until)) {
        outcome(cx.out, "hit");
        cx.out.bulk(value);
        return Ok(());
    }

    let (is_stale, is_next) = (found.is_some(), claim.is_next(cx, key));
    let mut lease = cx.keys.find(claim.db, key);
    let word = if lease.holder(claim.token).is_some() {
        lease.renew(claim.token, claim.deadline);
        "fill"
    } else if !lease.exists() && is_next {
        lease.put_annexed(
            claim.token,
            Annex::Lease { since: now.server, label: b"" },
            claim.deadline,
            None,
        )?;
        claim.answer_copies(cx, key);
        "fill"
    } else if is_stale {
        "stale"
    } else {
        return claim.wait(cx, key, &options, busy);
    };
    outcome(cx.out, word);
    cx.out.bulk_or_null(cx.keys.find(cx.db, key).string()?);
    Ok(())
}

/// `CACHE.FILL key token value fresh [STALE ms]`
fn fill(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (token, fresh_until) =
        (token(args[2])?, cx.keys.now.server.after(millis(args[4], 1, "fresh")?));
    let deadline = fresh_until.after(Options::parse(&args[5..], &["STALE"])?.stale);
    let is_filler = cx.keys.find(cx.db.fills(), args[1]).holder(token).is_some();
    let mut slot = cx.keys.find(cx.db, args[1]);
    cached(&slot)?;
    if is_filler {
        // Like any other write, this ends the lease, and so serves the queue.
        slot.put_annexed(args[3], Annex::Cached { fresh_until }, deadline, None)?;
    }
    cx.out.integer(is_filler);
    Ok(())
}
