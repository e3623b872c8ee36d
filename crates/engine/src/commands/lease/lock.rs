//! Locks: exclusive, shared, semaphores, and several keys at once.

use leasehold_resp::Writer;

use super::inspect::{info, list};
use super::report::{history, stats};
use super::{Claim, Options, millis, token, wrong_kind};
use crate::commands::prelude::*;
use crate::commands::resolve;
use crate::host::Ties;
use crate::keyspace::{Annex, Fence, Holder, Mode};

const WAITS: &[Flags] = &[WRITE, GROWS, FAST, Flags::BLOCKING];

#[rustfmt::skip]
pub(in crate::commands) static FAMILY: Family = Family { group: "lock", category: Some("lock"), title: "Locks", commands: &[
    command("lock.acquire", -4, acquire).flags(WAITS).key(Access::READ_UPDATE)
        .summary("Takes a lock, in turn, and returns its fence and validity."),
    command("lock.macquire", -5, macquire).flags(WAITS).keys(1, Span::Counted { step: 1 }, Access::READ_UPDATE)
        .summary("Takes several locks, all or none."),
    command("lock.renew", 4, renew).flags(&[WRITE, FAST]).key(Access::UPDATE)
        .summary("Sets the time left on a lease that the token holds."),
    command("lock.release", 3, release).flags(&[WRITE, FAST]).key(Access::REMOVE_IF)
        .summary("Gives up a lease, and the token's place in the queue."),
    command("lock.fence", 3, fence).flags(&[READ_ONLY, FAST]).key(Access::READ)
        .summary("Returns the fence of a lease that the token holds."),
    command("lock.guard", -4, guard).flags(&[WRITE, COSTLY]).key(Access::READ).secret_from(4)
        .summary("Runs a command only if the token holds the lease."),
    command("lock.info", 2, info).flags(&[READ_ONLY, COSTLY]).key(Access::READ)
        .summary("Describes a lock's holders and waiters."),
    command("lock.list", -2, list).flags(&[READ_ONLY, COSTLY])
        .summary("Describes locks a page at a time."),
    command("lock.history", -2, history).flags(&[READ_ONLY, COSTLY]).key(Access::READ)
        .summary("Tells who recently changed a key, when and how."),
    command("lock.stats", -1, stats).flags(&[READ_ONLY])
        .summary("Returns lock counts, wait and hold times, and the most contended keys."),
    command("lock.break", 2, break_lock).flags(&[WRITE, Flags::DANGEROUS]).key(Access::REMOVE)
        .summary("Removes a lock's holders, whoever they are."),
]};

/// `LOCK.ACQUIRE key token ttl [WAIT ms] [SHARED | LIMIT n] [LABEL text] [EPHEMERAL]`
fn acquire(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let claim = Claim::new(cx, cx.db, args, 1..2, "ttl")?;
    let options = Options::parse(&args[4..], &["WAIT", "SHARED", "LIMIT", "LABEL", "EPHEMERAL"])?;
    let mode = match (options.is_shared, options.limit) {
        (false, None) => Mode::Exclusive,
        (true, None) => Mode::Shared,
        (false, Some(limit)) => Mode::Limit(limit),
        (true, Some(_)) => return Err(Error::fixed("ERR SHARED and LIMIT cannot go together")),
    };
    if options.is_ephemeral && cx.origin != Origin::Retry {
        cx.keys.admit(Ties::footprint(args[1], claim.token))?;
    }
    let Some(fence) = take(cx, &claim, mode, options.label)? else {
        return claim.wait(cx, args[1], &options, Writer::null);
    };
    let owner = options.is_ephemeral.then_some((cx.client, fence));
    cx.host.tie(cx.keys, (cx.db, args[1], claim.token), owner);
    claim.answer_copies(cx, args[1]);
    reply_granted(cx.out, &claim, fence);
    Ok(())
}

/// Grants the lease, or a fresh one to its holder. `None` if it is not this claim's turn.
#[inline(always)]
fn take(cx: &mut Call<'_>, claim: &Claim<'_>, mode: Mode, label: &[u8]) -> Result<Option<Fence>> {
    let &Claim { token, deadline, .. } = claim;
    let (key, now) = (claim.args[1], cx.keys.now.server);
    let is_next = claim.is_next(cx, key);
    let mut slot = cx.keys.find_lease(cx.db, key);
    let (mut fence, mut since) = (None, now);
    if slot.exists() {
        let current = slot.holders().next().map(|holder| holder.mode);
        if let (Some(Mode::Limit(theirs)), Mode::Limit(ours)) = (current, mode)
            && theirs != ours
        {
            return Err(Error::new(format!(
                "ERR LIMIT {ours} disagrees with the holders' LIMIT {theirs}"
            )));
        }
        // A label must not take the place of a run-once request's fingerprint.
        let is_running =
            slot.get().is_some_and(|entry| matches!(entry.annex(), Annex::Running { .. }));
        match slot.holder(token) {
            Some(held) if held.mode != mode => {
                return Err(Error::fixed("ERR the token already holds this lock in another mode"));
            }
            Some(Holder { fence, label: old, .. })
                if label.is_empty() || label == old || is_running =>
            {
                slot.renew(token, deadline);
                return Ok(Some(fence));
            }
            Some(held) => (fence, since) = (Some(held.fence), held.since.unwrap_or(now)),
            None => {
                let has_room = match mode {
                    Mode::Exclusive => false,
                    Mode::Shared => true,
                    Mode::Limit(limit) => (slot.sharers() as u64) < limit,
                };
                if current != Some(mode) || !has_room {
                    return Ok(None);
                }
            }
        }
    }
    if fence.is_none() && !is_next {
        return Ok(None);
    }
    if mode == Mode::Exclusive {
        return slot.put_annexed(token, Annex::Lease { since, label }, deadline, fence).map(Some);
    }
    let fence = fence.unwrap_or_else(|| slot.next_fence());
    slot.share(token, Holder { mode, fence, deadline, since: Some(since), label })?;
    Ok(Some(fence))
}

/// The validity counts from the request's first run, which is after the client sent it.
#[inline]
fn reply_granted(out: &mut Writer, claim: &Claim<'_>, fence: Fence) {
    out.array(2);
    out.integer(fence.0 as i64);
    out.integer(claim.deadline.millis_since(claim.since) as i64);
}

/// `LOCK.MACQUIRE numkeys key... token ttl [WAIT ms] [LABEL text]`
fn macquire(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let count = at_least(1, args[1], "ERR numkeys should be greater than 0")?;
    if count > args.len() - 4 {
        return Err(Error::fixed("ERR numkeys leaves no room for a token and a ttl"));
    }
    Error::check_names(count)?;
    let claim = Claim::new(cx, cx.db, args, 2..2 + count, "ttl")?;
    let options = Options::parse(&args[4 + count..], &["WAIT", "LABEL"])?;
    let keys: std::collections::BTreeSet<_> = args[claim.keys.clone()].iter().copied().collect();
    cx.keys.meter.charge(count as u64 * work::COMMAND);

    let annex = Annex::Lease { since: cx.keys.now.server, label: options.label }.encode();
    let (mut fences, mut growth) = (Vec::new(), 0);
    for key in &keys {
        let is_next = claim.is_next(cx, key);
        let slot = cx.keys.find_lease(cx.db, key);
        let held = slot.holder(claim.token).filter(|holder| holder.mode == Mode::Exclusive);
        if held.is_none() && (slot.exists() || !is_next) {
            // To wait while holding some of the keys could deadlock.
            let holds_any =
                keys.iter().any(|key| cx.keys.find_lease(cx.db, key).holder(claim.token).is_some());
            let wait = if holds_any { 0 } else { options.wait };
            return claim.wait(cx, key, &Options { wait, ..options }, Writer::null);
        }
        fences.push(held.map(|holder| holder.fence));
        growth += slot.growth(claim.token.len(), &annex);
    }
    let kept = fences[0].filter(|first| fences.iter().all(|fence| *fence == Some(*first)));
    cx.keys.admit(kept.map_or(growth, |_| 0))?;
    let fence = kept.unwrap_or_else(|| cx.keys.next_fence());
    for key in keys {
        match (cx.keys.find(cx.db, key), kept) {
            (mut slot, Some(_)) => slot.renew(claim.token, claim.deadline),
            (mut slot, None) => slot.grant(claim.token, &annex, claim.deadline, fence),
        }
        cx.host.tie(cx.keys, (cx.db, key, claim.token), None);
        claim.answer_copies(cx, key);
    }
    reply_granted(cx.out, &claim, fence);
    Ok(())
}

fn renew(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (token, deadline) = (token(args[2])?, cx.keys.now.server.after(millis(args[3], 1, "ttl")?));
    let held = cx.keys.find_held(cx.db, args[1], token);
    cx.out.integer(held.map(|mut slot| slot.renew(token, deadline)).is_some());
    Ok(())
}

fn release(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (key, token) = (args[1], token(args[2])?);
    for db in [cx.db, cx.db.fills()] {
        if let Some(waiters) = cx.keys.watches.queue(db, key).map(|queue| queue.clients_with(token))
        {
            waiters.into_iter().for_each(|client| _ = cx.host.unblock(cx.keys, client, None));
        }
    }
    cx.out.integer(
        cx.keys.find_held(cx.db, key, token).map(|mut slot| slot.release(token)).is_some(),
    );
    Ok(())
}

fn fence(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let token = token(args[2])?;
    match cx.keys.find_held(cx.db, args[1], token).and_then(|slot| Some(slot.holder(token)?.fence))
    {
        Some(Fence(fence)) => cx.out.integer(fence as i64),
        None => cx.out.null(),
    }
    Ok(())
}

/// `LOCK.GUARD key token command arg...`. The command may be another guard.
fn guard(cx: &mut Call<'_>, mut args: Args<'_>) -> Result {
    let (mut command, mut is_held) = (resolve(args).ok().expect("it is running"), true);
    while command.name == "lock.guard" {
        is_held &= cx.keys.find_held(cx.db, args[1], token(args[2])?).is_some();
        args = &args[3..];
        command = resolve(args).map_err(|unresolved| unresolved.into_error(args))?;
        cx.permit(command, args)?;
    }
    let is_runnable_script = command.flags.contains(Flags::SCRIPT) && cx.scripts.is_some();
    if command.flags.contains(NO_SCRIPT) && !is_runnable_script {
        return Err(Error::new(format!("ERR '{}' cannot be guarded here", command.name)));
    }
    if !is_held {
        return Err(Error::fixed("NOTHELD the token does not hold the lock"));
    }
    // It must not block, since the lease could end meanwhile.
    let origin = cx.origin;
    cx.origin = if origin == Origin::Client { Origin::Transaction } else { origin };
    cx.run(command, args);
    cx.origin = origin;
    Ok(())
}

/// A cache entry or a result is not a holder, and stays.
fn break_lock(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find_lease(cx.db, args[1]);
    if slot.string().is_err() && slot.sharers() == 0 {
        return Err(wrong_kind(&slot, "lock"));
    }
    let holders = slot.holders().count();
    cx.keys.history.cause.is_break = true;
    let filler = cx.keys.find(cx.db.fills(), args[1]).delete();
    if holders > 0 {
        slot = cx.keys.find(cx.db, args[1]);
        slot.delete();
    }
    cx.out.count(holders + usize::from(filler));
    Ok(())
}
