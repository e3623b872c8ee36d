//! Setting and reading deadlines.

use super::prelude::*;

const SETS: &[Flags] = &[WRITE, FAST];
const READS: &[Flags] = &[READ_ONLY, FAST];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "generic", category: Some("keyspace"), title: "Expiry", commands: &[
    command("expire", -3, |cx, args| expire(cx, args, TimeForm::Ex, "expire")).flags(SETS).key(Access::UPDATE)
        .summary("Sets a key's time to live in seconds, with NX, XX, GT or LT."),
    command("pexpire", -3, |cx, args| expire(cx, args, TimeForm::Px, "pexpire")).flags(SETS).key(Access::UPDATE)
        .summary("Sets a key's time to live in milliseconds."),
    command("expireat", -3, |cx, args| expire(cx, args, TimeForm::ExAt, "expireat")).flags(SETS).key(Access::UPDATE)
        .summary("Sets a key's deadline in Unix seconds."),
    command("pexpireat", -3, |cx, args| expire(cx, args, TimeForm::PxAt, "pexpireat")).flags(SETS).key(Access::UPDATE)
        .summary("Sets a key's deadline in Unix milliseconds."),
    command("persist", 2, persist).flags(SETS).key(Access::UPDATE)
        .summary("Removes a key's deadline."),
    command("ttl", 2, |cx, args| report(cx, args, TimeForm::Ex)).flags(READS).key(Access::READ)
        .summary("Returns the seconds left: -1 for no deadline, -2 for no key."),
    command("pttl", 2, |cx, args| report(cx, args, TimeForm::Px)).flags(READS).key(Access::READ)
        .summary("Returns the milliseconds left."),
    command("expiretime", 2, |cx, args| report(cx, args, TimeForm::ExAt)).flags(READS).key(Access::READ)
        .summary("Returns a key's deadline in Unix seconds."),
    command("pexpiretime", 2, |cx, args| report(cx, args, TimeForm::PxAt)).flags(READS).key(Access::READ)
        .summary("Returns a key's deadline in Unix milliseconds."),
]};

/// `EXPIRE key amount [NX | XX] [GT | LT]`
fn expire(cx: &mut Call<'_>, args: Args<'_>, form: TimeForm, name: &str) -> Result {
    let (mut nx, mut xx, mut gt, mut lt) = (false, false, false, false);
    for option in &args[3..] {
        match &*keyword(option) {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(Error::quoting("ERR Unsupported option ", option, "")),
        }
    }
    if nx && (xx || gt || lt) {
        let text = "ERR NX and XX, GT or LT options at the same time are not compatible";
        return Err(Error::fixed(text));
    }
    if gt && lt {
        return Err(Error::fixed("ERR GT and LT options at the same time are not compatible"));
    }
    let new = form.deadline(integer(args[2])?, cx.keys.now).ok_or_else(|| invalid_expiry(name))?;

    let mut slot = cx.keys.find(cx.db, args[1]);
    let old = slot.deadline();
    let expires = old != ServerTime::NEVER;
    let refused = (nx && expires) || (xx && !expires) || (gt && new <= old) || (lt && new >= old);
    let applies = slot.exists() && !refused;
    if applies {
        slot.set_deadline(new);
    }
    cx.out.integer(applies);
    Ok(())
}

fn persist(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    let expires = slot.deadline() != ServerTime::NEVER;
    slot.set_deadline(ServerTime::NEVER);
    cx.out.integer(expires);
    Ok(())
}

fn report(cx: &mut Call<'_>, args: Args<'_>, form: TimeForm) -> Result {
    let now = cx.keys.now;
    let reply = match cx.keys.find(cx.db, args[1]).get().map(|entry| entry.deadline) {
        None => -2,
        Some(ServerTime::NEVER) => -1,
        Some(deadline) => {
            let left = deadline.millis_since(now.server).try_into().unwrap_or(i64::MAX);
            let millis = if form.is_absolute() { now.to_wall(deadline).0 } else { left };
            if form.is_seconds() { millis / 1000 + i64::from(millis % 1000 >= 500) } else { millis }
        }
    };
    cx.out.integer(reply);
    Ok(())
}
