//! Lists.

use super::elements::{count_of, first_existing, multi_pop, positions};
use super::prelude::*;
use crate::collection::List;
use crate::keyspace::Slot;

const LIST: Kind = Kind::List;
const PUSHES: &[Flags] = &[WRITE, GROWS, FAST];
const BLOCKS: &[Flags] = &[WRITE, Flags::BLOCKING];
const BEFORE_TIMEOUT: Span = Span::Rest { step: 1, last: -2 };
const COUNTED: Span = Span::Counted { step: 1 };

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "list", category: Some("list"), title: "Lists", commands: &[
    command("lpush", -3, |cx, args| push(cx, args, End::Front, true)).flags(PUSHES).key(Access::INSERT).stores(Stores::Rest)
        .summary("Adds items at the front."),
    command("rpush", -3, |cx, args| push(cx, args, End::Back, true)).flags(PUSHES).key(Access::INSERT).stores(Stores::Rest)
        .summary("Adds items at the back."),
    command("lpushx", -3, |cx, args| push(cx, args, End::Front, false)).flags(PUSHES).key(Access::INSERT)
        .summary("Adds items at the front of a list that exists."),
    command("rpushx", -3, |cx, args| push(cx, args, End::Back, false)).flags(PUSHES).key(Access::INSERT)
        .summary("Adds items at the back of a list that exists."),
    command("lpop", -2, |cx, args| pop(cx, args, End::Front)).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Takes items from the front."),
    command("rpop", -2, |cx, args| pop(cx, args, End::Back)).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Takes items from the back."),
    command("blpop", -3, |cx, args| blocking_pop(cx, args, End::Front)).flags(BLOCKS).keys(1, BEFORE_TIMEOUT, Access::TAKE)
        .summary("Takes an item from the front of the first list to have one, waiting if need be."),
    command("brpop", -3, |cx, args| blocking_pop(cx, args, End::Back)).flags(BLOCKS).keys(1, BEFORE_TIMEOUT, Access::TAKE)
        .summary("The same, from the back."),
    command("lmpop", -4, |cx, args| pop_from_any(cx, args, false)).flags(&[WRITE]).keys(1, COUNTED, Access::TAKE)
        .summary("Takes items from the first list that has any."),
    command("blmpop", -5, |cx, args| pop_from_any(cx, args, true)).flags(BLOCKS).keys(2, COUNTED, Access::TAKE)
        .summary("The same, waiting if need be."),
    command("lmove", 5, |cx, args| transfer(cx, args, side(args[3])?, side(args[4])?, None)).flags(&[WRITE, GROWS]).key(Access::TAKE).key(Access::INSERT)
        .summary("Moves an item from one list to another."),
    command("blmove", 6, |cx, args| transfer(cx, args, side(args[3])?, side(args[4])?, Some(args[5]))).flags(BLOCKS).flags(&[GROWS]).key(Access::TAKE).key(Access::INSERT)
        .summary("The same, waiting if need be."),
    command("rpoplpush", 3, |cx, args| transfer(cx, args, End::Back, End::Front, None)).flags(&[WRITE, GROWS]).key(Access::TAKE).key(Access::INSERT)
        .summary("LMOVE from the back to the front."),
    command("brpoplpush", 4, |cx, args| transfer(cx, args, End::Back, End::Front, Some(args[3]))).flags(BLOCKS).flags(&[GROWS]).key(Access::TAKE).key(Access::INSERT)
        .summary("The same, waiting if need be."),
    command("linsert", 5, linsert).flags(&[WRITE, GROWS, COSTLY]).key(Access::INSERT)
        .summary("Adds an item before or after another."),
    command("lset", 4, lset).flags(&[WRITE, GROWS, COSTLY]).key(Access::UPDATE)
        .summary("Replaces the item at a position."),
    command("lrem", 4, lrem).flags(&[WRITE, COSTLY]).key(Access::REMOVE_IF)
        .summary("Removes items that equal a value."),
    command("ltrim", 4, ltrim).flags(&[WRITE]).key(Access::REMOVE_IF)
        .summary("Keeps only a range of items."),
    command("llen", 2, |cx, args| count_of(cx, args[1], LIST)).flags(&[READ_ONLY, FAST]).key(Access::PEEK)
        .summary("Counts the items."),
    command("lindex", 3, lindex).flags(&[READ_ONLY, COSTLY]).key(Access::READ)
        .summary("Returns the item at a position."),
    command("lrange", 4, lrange).flags(&[READ_ONLY, COSTLY]).key(Access::READ)
        .summary("Returns a range of items."),
    command("lpos", -3, lpos).flags(&[READ_ONLY, COSTLY]).key(Access::READ)
        .summary("Finds the positions of a value, with RANK, COUNT or MAXLEN."),
]};

/// What comparing two items costs. Only those of the same length have to be read.
fn comparison_work(item: &[u8], wanted: &[u8]) -> u64 {
    5 + if item.len() == wanted.len() { item.len() as u64 / 8 } else { 0 }
}

fn side(arg: &[u8]) -> Result<End> {
    match &*keyword(arg) {
        b"LEFT" => Ok(End::Front),
        b"RIGHT" => Ok(End::Back),
        _ => Err(Error::SYNTAX),
    }
}

fn len(slot: &Slot<'_>) -> Result<usize> {
    Ok(slot.list()?.map_or(0, List::len))
}

/// The place of `index`, where -1 is the last. It is charged for the packs passed on the way.
fn position(slot: &mut Slot<'_>, index: i64) -> Result<Option<usize>> {
    let len = len(slot)?;
    let at = usize::try_from(if index < 0 { index + len as i64 } else { index })
        .ok()
        .filter(|at| *at < len);
    slot.meter().charge_bytes(at.map_or(0, |at| at.min(len - at) / 16));
    Ok(at)
}

fn push_all(slot: &mut Slot<'_>, end: End, items: Args<'_>) {
    slot.edit(LIST, if end == End::Front { "lpush" } else { "rpush" }, |editor| {
        items.iter().for_each(|item| _ = editor.apply(Edit::Push { end, item }));
    });
}

fn drop_items(slot: &mut Slot<'_>, end: End, count: usize) {
    let event = if end == End::Front { "lpop" } else { "rpop" };
    slot.edit(LIST, event, |editor| editor.apply(Edit::Pop { end, count }));
}

/// Writes up to `count` items from one end, as an array or else bare, and removes them.
fn take(cx: &mut Call<'_>, key: &[u8], end: End, count: Option<usize>) -> Result {
    let mut slot = cx.keys.find(cx.db, key);
    let Some(list) = slot.list()? else {
        if count.is_some() {
            cx.out.null_array()
        } else {
            cx.out.null()
        }
        return Ok(());
    };
    let taken = count.unwrap_or(1).min(list.len());
    count.inspect(|_| cx.out.array(taken));
    match taken {
        1 => cx.out.bulk(list.end(end)),
        _ => list.iter(end).take(taken).for_each(|item| cx.out.bulk(item)),
    }
    drop_items(&mut slot, end, taken);
    Ok(())
}

fn push(cx: &mut Call<'_>, args: Args<'_>, end: End, may_create: bool) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    if len(&slot)? > 0 || may_create {
        slot.admit_elements(args[2..].iter().map(|item| item.len() + 2).sum())?;
        push_all(&mut slot, end, &args[2..]);
    }
    cx.out.count(len(&slot)?);
    Ok(())
}

fn pop(cx: &mut Call<'_>, args: Args<'_>, end: End) -> Result {
    if args.len() > 3 {
        return Err(Error::wrong_arity(if end == End::Front { "lpop" } else { "rpop" }));
    }
    take(cx, args[1], end, args.get(2).map(|count| not_negative(count)).transpose()?)
}

fn blocking_pop(cx: &mut Call<'_>, args: Args<'_>, end: End) -> Result {
    let (until, keys) = (timeout_seconds(args[args.len() - 1], cx.keys.now)?, 1..args.len() - 1);
    let Some(key) = first_existing(cx, &args[keys.clone()], LIST)? else {
        return cx.block_for_element(until, LIST, args, keys);
    };
    cx.out.array(2);
    cx.out.bulk(key);
    take(cx, key, end, None)
}

/// `LMPOP numkeys key... LEFT | RIGHT [COUNT n]`, and BLMPOP with a timeout first.
fn pop_from_any(cx: &mut Call<'_>, args: Args<'_>, blocks: bool) -> Result {
    multi_pop(cx, args, blocks, LIST, side, |cx, key, end, count| take(cx, key, end, Some(count)))
}

fn transfer(
    cx: &mut Call<'_>,
    args: Args<'_>,
    from: End,
    to: End,
    timeout: Option<&[u8]>,
) -> Result {
    let until = timeout.map(|timeout| timeout_seconds(timeout, cx.keys.now)).transpose()?;
    let Some(item) = cx.keys.find(cx.db, args[1]).list()?.map(|list| list.end(from).to_vec())
    else {
        match until.filter(|_| cx.origin == Origin::Client) {
            Some(until) => cx.block_for_element(until, LIST, args, 1..2)?,
            None => cx.out.null(),
        }
        return Ok(());
    };
    let mut target = cx.keys.find(cx.db, args[2]);
    // The item's own bytes only change hands.
    let is_new = len(&target)? == 0;
    target.admit_elements(is_new.into())?;
    // Pushing first keeps a list of one item, and its deadline, when it is moved onto itself.
    push_all(&mut target, to, &[&item]);
    drop_items(&mut cx.keys.find(cx.db, args[1]), from, 1);
    cx.out.bulk(item);
    Ok(())
}

/// `LINSERT key BEFORE | AFTER pivot item`
fn linsert(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let offset = match &*keyword(args[2]) {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let mut slot = cx.keys.find(cx.db, args[1]);
    let len = len(&slot)?;
    let mut spent = 0;
    let items = slot.list()?.into_iter().flat_map(|list| list.iter_from(0));
    let found = items
        .inspect(|item| spent += comparison_work(item, args[3]))
        .position(|item| item == args[3]);
    slot.meter().charge(spent);
    match found {
        None => cx.out.integer(if len == 0 { 0 } else { -1 }),
        Some(at) => {
            slot.admit_elements(args[4].len() + 2)?;
            slot.edit(LIST, "linsert", |editor| {
                editor.apply(Edit::InsertAt { index: at + offset, item: args[4] })
            });
            cx.out.count(len + 1);
        }
    }
    Ok(())
}

fn lset(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    slot.list()?.ok_or(Error::NO_SUCH_KEY)?;
    let index =
        position(&mut slot, integer(args[2])?)?.ok_or(Error::fixed("ERR index out of range"))?;
    let old = slot.list()?.and_then(|list| list.iter_from(index).next()).map_or(0, <[u8]>::len);
    slot.admit_elements(args[3].len().saturating_sub(old))?;
    slot.edit(LIST, "lset", |editor| editor.apply(Edit::ReplaceAt { index, item: args[3] }));
    cx.out.ok();
    Ok(())
}

/// `LREM key count item`. A negative count works from the back, and zero means all.
fn lrem(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let count = integer_within(args[2], -i64::MAX, i64::MAX)?;
    let from = if count < 0 { End::Back } else { End::Front };
    let count = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let mut slot = cx.keys.find(cx.db, args[1]);
    let (before, mut spent) = (len(&slot)?, 0);
    let items = slot
        .list()?
        .into_iter()
        .flat_map(|list| list.iter(from))
        .inspect(|item| spent += comparison_work(item, args[3]));
    let count = items.filter(|item| *item == args[3]).take(count).count().min(before);
    slot.meter().charge(2 * spent);
    slot.edit(LIST, "lrem", |editor| {
        editor.apply(Edit::RemoveMatching { from, count, item: args[3] })
    });
    cx.out.count(count);
    Ok(())
}

fn ltrim(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (start, stop) = (integer(args[2])?, integer(args[3])?);
    let mut slot = cx.keys.find(cx.db, args[1]);
    let len = len(&slot)?;
    let kept = positions(start, stop, len);
    slot.meter().charge_bytes(len - kept.len());
    slot.edit(LIST, "ltrim", |editor| {
        editor.apply(Edit::Pop { end: End::Back, count: len - kept.end });
        editor.apply(Edit::Pop { end: End::Front, count: kept.start });
        // In Redis a trim that removes nothing still counts as a write.
        editor.mark_changed();
    });
    cx.out.ok();
    Ok(())
}

fn lindex(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    let at = if len(&slot)? == 0 { None } else { position(&mut slot, integer(args[2])?)? };
    cx.out.bulk_or_null(slot.list()?.zip(at).and_then(|(list, at)| list.iter_from(at).next()));
    Ok(())
}

fn lrange(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (start, stop) = (integer(args[2])?, integer(args[3])?);
    let mut slot = cx.keys.find(cx.db, args[1]);
    let range = positions(start, stop, len(&slot)?);
    position(&mut slot, range.start as i64)?;
    cx.out.array(range.len());
    let items = slot.list()?.into_iter().flat_map(|list| list.iter_from(range.start));
    items.take(range.len()).for_each(|item| cx.out.bulk(item));
    Ok(())
}

/// `LPOS key item [RANK n] [COUNT n] [MAXLEN n]`
fn lpos(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const ZERO_RANK: &str = "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
        second ... or use negative to start from the end of the list";
    let unlimited = |limit| if limit == 0 { usize::MAX } else { limit };
    let (mut rank, mut count, mut max_len, mut rest) = (1, None, usize::MAX, &args[3..]);
    while let Some(word) = rest.split_off_first() {
        let value = operand(&mut rest)?;
        match &*keyword(word) {
            b"RANK" => match integer_within(value, -i64::MAX, i64::MAX)? {
                0 => return Err(Error::fixed(ZERO_RANK)),
                given => rank = given,
            },
            b"COUNT" => count = Some(unlimited(at_least(0, value, "ERR COUNT can't be negative")?)),
            b"MAXLEN" => max_len = unlimited(at_least(0, value, "ERR MAXLEN can't be negative")?),
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut slot = cx.keys.find(cx.db, args[1]);
    let (len, from, mut spent) = (len(&slot)?, if rank < 0 { End::Back } else { End::Front }, 0);
    let items = slot
        .list()?
        .into_iter()
        .flat_map(|list| list.iter(from))
        .take(max_len)
        .inspect(|item| spent += comparison_work(item, args[2]));
    let matches = items
        .enumerate()
        .filter(|(_, item)| *item == args[2])
        .skip(rank.unsigned_abs() as usize - 1);
    let found: Vec<_> = matches
        .take(count.unwrap_or(1))
        .map(|(at, _)| if rank < 0 { len - 1 - at } else { at })
        .collect();
    slot.meter().charge(spent);
    match count {
        None if found.is_empty() => cx.out.null(),
        None => {}
        Some(_) => cx.out.array(found.len()),
    }
    found.into_iter().for_each(|at| cx.out.count(at));
    Ok(())
}
