//! Strings: taking, reading, renewing and releasing a lock.

use leasehold_resp::{MAX_BULK_BYTES, parse_integer};

use super::prelude::*;
use super::set_options::{self, Condition, Expiry, Grammar, SetOptions};
use crate::keyspace::Slot;

const PAIRS: Span = Span::Rest { step: 2, last: -1 };

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "string", category: Some("string"), title: "Strings", commands: &[
    command("set", -3, set).flags(&[WRITE, GROWS]).key(Access::READ_UPDATE).access_for(set_access).stores(Stores::String(1))
        .summary("Sets a key, with NX, XX, IFEQ, IFNE, IFDEQ, IFDNE, GET, EX, PX, EXAT, PXAT or KEEPTTL."),
    command("setnx", 3, setnx).flags(&[WRITE, GROWS, FAST]).key(Access::CREATE).stores(Stores::String(1))
        .summary("Sets a key that does not exist."),
    command("setex", 4, |cx, args| setex(cx, args, TimeForm::Ex, "setex")).flags(&[WRITE, GROWS]).key(Access::OVERWRITE).stores(Stores::String(2))
        .summary("Sets a key with a time to live in seconds."),
    command("psetex", 4, |cx, args| setex(cx, args, TimeForm::Px, "psetex")).flags(&[WRITE, GROWS]).key(Access::OVERWRITE).stores(Stores::String(2))
        .summary("Sets a key with a time to live in milliseconds."),
    command("getset", 3, getset).flags(&[WRITE, GROWS, FAST]).key(Access::READ_UPDATE).stores(Stores::String(1))
        .summary("Sets a key and returns its old value."),
    command("mset", -3, mset).flags(&[WRITE, GROWS]).keys(1, PAIRS, Access::OVERWRITE).stores(Stores::String(1))
        .summary("Sets several keys at once."),
    command("msetnx", -3, msetnx).flags(&[WRITE, GROWS]).keys(1, PAIRS, Access::CREATE).stores(Stores::String(1))
        .summary("Sets several keys if none of them exists."),
    command("msetex", -4, msetex).flags(&[WRITE, GROWS]).keys(1, Span::Counted { step: 2 }, Access::OVERWRITE).stores(Stores::String(1))
        .summary("Sets several keys with one expiry, all or none."),
    command("delex", -2, delex).flags(&[WRITE, FAST]).key(Access::REMOVE_IF).access_for(delex_access)
        .summary("Deletes a key if its value or digest compares as asked."),
    command("delifeq", 3, delifeq).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Deletes a key if it has the given value (from Valkey)."),
    command("get", 2, get).flags(&[READ_ONLY, FAST]).key(Access::READ)
        .summary("Returns a key's value."),
    command("mget", -2, mget).flags(&[READ_ONLY, FAST]).all_keys(Access::READ)
        .summary("Returns the values of several keys."),
    command("getex", -2, getex).flags(&[WRITE, FAST]).key(Access::READ_UPDATE)
        .summary("Returns a key's value and changes its expiry."),
    command("getdel", 2, getdel).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Returns a key's value and deletes it."),
    command("digest", 2, digest).flags(&[READ_ONLY, FAST]).key(Access::READ)
        .summary("Returns the XXH3 hash of a key's value."),
    command("strlen", 2, strlen).flags(&[READ_ONLY, FAST]).key(Access::PEEK)
        .summary("Returns the length of a key's value."),
    command("getrange", 4, getrange).flags(&[READ_ONLY]).key(Access::READ)
        .summary("Returns part of a key's value."),
    command("substr", 4, getrange).flags(&[READ_ONLY]).key(Access::READ)
        .summary("The old name of GETRANGE."),
    command("setrange", 4, setrange).flags(&[WRITE, GROWS]).key(Access::UPDATE)
        .summary("Overwrites part of a key's value."),
    command("append", 3, append).flags(&[WRITE, GROWS, FAST]).key(Access::INSERT).stores(Stores::String(1))
        .summary("Adds to the end of a key's value."),
]};

/// `SET key value [NX | XX | IFEQ v | IFNE v | IFDEQ d | IFDNE d] [GET] [expiry | KEEPTTL]`
fn set(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let options = SetOptions::parse(&args[3..], Grammar::Set)?;
    match store(cx, args[1], args[2], options, "set")? {
        _ if options.get => {}
        true => cx.out.ok(),
        false => cx.out.null(),
    }
    Ok(())
}

fn set_access(args: Args<'_>) -> Access {
    let reads = args[3..].iter().any(|arg| arg.eq_ignore_ascii_case(b"get"));
    if reads { Access::READ_UPDATE } else { Access::OVERWRITE }
}

fn delex_access(args: Args<'_>) -> Access {
    if args.len() > 2 { Access::REMOVE_IF } else { Access::REMOVE }
}

fn setnx(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let options = SetOptions { condition: Condition::Missing, ..SetOptions::default() };
    let stored = store(cx, args[1], args[2], options, "setnx")?;
    cx.out.integer(stored);
    Ok(())
}

fn setex(cx: &mut Call<'_>, args: Args<'_>, form: TimeForm, name: &str) -> Result {
    let options = SetOptions { expiry: Expiry::At(form, args[2]), ..SetOptions::default() };
    store(cx, args[1], args[3], options, name)?;
    cx.out.ok();
    Ok(())
}

fn getset(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let options = SetOptions { get: true, ..SetOptions::default() };
    store(cx, args[1], args[2], options, "getset").map(drop)
}

/// The core of SET and its relatives. Replies only for GET, and tells whether it wrote.
#[inline(always)]
fn store(
    cx: &mut Call<'_>,
    key: &[u8],
    value: &[u8],
    options: SetOptions<'_>,
    name: &str,
) -> Result<bool> {
    let deadline = options.expiry.deadline(Some(ServerTime::NEVER), cx.keys.now, name)?;
    let mut slot = cx.keys.find(cx.db, key);
    if options.get {
        cx.out.bulk_or_null(slot.string()?);
    }
    if !may_write(&mut slot, options.condition)? {
        return Ok(false);
    }
    slot.set(value, deadline)?;
    Ok(true)
}

/// Judges the condition. A write on condition that the key is missing is a bid for a lock.
#[inline(always)]
fn may_write(slot: &mut Slot<'_>, condition: Condition<'_>) -> Result<bool> {
    let holds = condition.holds(slot)?;
    match condition {
        Condition::Missing if holds => slot.claim(),
        Condition::Missing => slot.note_conflict(true),
        _ => {}
    }
    Ok(holds)
}

fn mset(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    store_all(cx, pairs(&args[1..], "mset")?, Condition::Always, Some(ServerTime::NEVER))?;
    cx.out.ok();
    Ok(())
}

fn msetnx(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let pairs = pairs(&args[1..], "msetnx")?;
    let stored = store_all(cx, pairs, Condition::Missing, Some(ServerTime::NEVER))?;
    cx.out.integer(stored);
    Ok(())
}

/// `MSETEX numkeys key value [key value ...] [NX | XX] [expiry | KEEPTTL]`
fn msetex(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let count = parse_integer(args[1])
        .filter(|count| (1..=i32::MAX.into()).contains(count))
        .ok_or(Error::fixed("ERR invalid numkeys value"))?;
    let (pairs, options) = args[2..]
        .split_at_checked(count as usize * 2)
        .ok_or(Error::fixed("ERR wrong number of key-value pairs"))?;
    let options = SetOptions::parse(options, Grammar::MsetEx)?;
    let deadline = options.expiry.deadline(Some(ServerTime::NEVER), cx.keys.now, "msetex")?;
    let stored = store_all(cx, pairs.as_chunks().0, options.condition, deadline)?;
    cx.out.integer(stored);
    Ok(())
}

/// Writes every pair or none, whether a condition or memory stands in the way.
fn store_all(
    cx: &mut Call<'_>,
    pairs: &[[&[u8]; 2]],
    condition: Condition<'_>,
    deadline: Option<ServerTime>,
) -> Result<bool> {
    let mut growth = 0;
    for [key, value] in pairs {
        let mut slot = cx.keys.find(cx.db, key);
        if !may_write(&mut slot, condition)? {
            return Ok(false);
        }
        growth += slot.growth(value.len(), b"");
    }
    cx.keys.admit(growth)?;
    for [key, value] in pairs {
        cx.keys.find(cx.db, key).set_admitted(value, deadline);
    }
    Ok(true)
}

/// `DELEX key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]`
fn delex(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const UNKNOWN: Error = Error::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    let condition = match args[2..] {
        [] => Some(Condition::Always),
        [word, operand] => Condition::comparison(&keyword(word)).map(|compare| compare(operand)),
        _ => return Err(Error::wrong_arity("delex")),
    };
    let mut slot = cx.keys.find(cx.db, args[1]);
    if args.len() > 2 && slot.string().is_err() {
        return Err(Error::fixed("ERR Key should be of string type if conditions are specified"));
    }
    // Redis judges the condition only on a key that exists.
    let is_met =
        args.len() == 2 || (slot.exists() && condition.ok_or(UNKNOWN)?.holds(&mut slot)?);
    let deleted = is_met && slot.delete();
    cx.out.integer(deleted);
    Ok(())
}

fn delifeq(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    cx.out.integer(slot.string()? == Some(args[2]) && slot.delete());
    Ok(())
}

fn get(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.bulk_or_null(cx.keys.find(cx.db, args[1]).string()?);
    Ok(())
}

fn mget(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.array(args.len() - 1);
    for key in &args[1..] {
        cx.out.bulk_or_null(cx.keys.find(cx.db, key).string().unwrap_or_default());
    }
    Ok(())
}

/// `GETEX key [expiry | PERSIST]`
fn getex(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (options, now) = (SetOptions::parse(&args[2..], Grammar::GetEx)?, cx.keys.now);
    let mut slot = cx.keys.find(cx.db, args[1]);
    cx.out.bulk_or_null(slot.string()?);
    if slot.exists()
        && let Some(deadline) = options.expiry.deadline(None, now, "getex")?
    {
        slot.set_deadline(deadline);
    }
    Ok(())
}

fn getdel(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    cx.out.bulk_or_null(slot.string()?);
    slot.delete();
    Ok(())
}

fn digest(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let digest = set_options::digest(&mut cx.keys.find(cx.db, args[1]))?;
    cx.out.bulk_or_null(digest.as_deref().map(str::as_bytes));
    Ok(())
}

fn strlen(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.count(cx.keys.find(cx.db, args[1]).string()?.unwrap_or_default().len());
    Ok(())
}

fn getrange(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (start, end) = (integer(args[2])?, integer(args[3])?);
    let slot = cx.keys.find(cx.db, args[1]);
    let value = slot.string()?.unwrap_or_default();
    let position = |at: i64| if at < 0 { (value.len() as i64 + at).max(0) } else { at } as usize;
    let backwards = end < start && start < 0;
    let range = position(start)..(position(end) + 1).min(value.len());
    cx.out.bulk(value.get(range).filter(|_| !backwards).unwrap_or_default());
    Ok(())
}

fn setrange(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let offset = usize::try_from(integer(args[2])?);
    let offset = offset.map_err(|_| Error::fixed("ERR offset is out of range"))?;
    if args[3].is_empty() {
        return strlen(cx, args);
    }
    splice(cx, args[1], Some(offset), args[3])
}

fn append(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    splice(cx, args[1], None, args[2])
}

/// Writes `bytes` at `offset`, or else at the end, and replies with the new length.
fn splice(cx: &mut Call<'_>, key: &[u8], offset: Option<usize>, bytes: &[u8]) -> Result {
    let longest = cx.host.settings.max_client_memory;
    let mut slot = cx.keys.find(cx.db, key);
    let len = slot.string()?.unwrap_or_default().len();
    let (offset, event) = offset.map_or((len, "append"), |offset| (offset, "setrange"));
    if offset + bytes.len() > MAX_BULK_BYTES {
        return Err(Error::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    // No client could SET or GET a longer one, and there is no room for the copy that growing it or
    // taking a snapshot makes.
    if offset + bytes.len() > longest.max(len) {
        return Err(Error::fixed("ERR string exceeds maximum allowed size (max-client-memory)"));
    }
    slot.splice(offset, bytes, KeyEvent::string(event))?;
    cx.out.count(len.max(offset + bytes.len()));
    Ok(())
}
