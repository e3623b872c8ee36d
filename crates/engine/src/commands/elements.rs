//! What hashes, lists, sets and sorted sets have in common: ranges, cursors and random picks.

use std::collections::BTreeSet;
use std::ops::Range;

use leasehold_resp::{Protocol, Writer, format_double};

use super::keys::ScanOptions;
use super::prelude::*;
use crate::collection::{Map, score};
use crate::glob::Glob;
use crate::keyspace::{Keyspace, Value};

/// Turns inclusive positions, where -1 is the last, into a range within `len`.
pub(super) fn positions(start: i64, stop: i64, len: usize) -> Range<usize> {
    let resolve = |at: i64| if at < 0 { at.saturating_add(len as i64) } else { at };
    let end = resolve(stop).saturating_add(1).clamp(0, len as i64);
    resolve(start).clamp(0, end) as usize..end as usize
}

pub(super) fn count_of(cx: &mut Call<'_>, key: &[u8], kind: Kind) -> Result {
    cx.out.count(cx.keys.find(cx.db, key).collection(kind)?.map_or(0, Collection::len));
    Ok(())
}

/// Removes fields from a map, and replies with how many there were.
pub(super) fn remove_fields(
    cx: &mut Call<'_>,
    args: Args<'_>,
    kind: Kind,
    event: &'static str,
) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    slot.map(kind)?;
    let removed = slot.edit(kind, event, |editor| {
        args[2..].iter().filter(|field| editor.apply(Edit::Remove { field })).count()
    });
    cx.out.count(removed);
    Ok(())
}

/// Looks several maps up at once, each of one of the `kinds` or missing.
pub(super) fn maps<'a>(
    keys: &'a mut Keyspace,
    db: DbId,
    names: Args<'_>,
    kinds: &[Kind],
) -> Result<Vec<Option<&'a Map>>> {
    names.iter().for_each(|name| _ = keys.find(db, name));
    let map = |name: &&[u8]| match keys.peek(db, name).map(|entry| entry.value) {
        None => Ok(None),
        Some(Value::Collection(Collection::Map(kind, map))) if kinds.contains(kind) => {
            Ok(Some(map))
        }
        Some(_) => Err(Error::WRONG_TYPE),
    };
    names.iter().map(map).collect()
}

/// Splits `numkeys key... rest` after the keys.
pub(super) fn counted_keys(args: Args<'_>, too_many: Error) -> Result<(Args<'_>, Args<'_>)> {
    let count = at_least(1, args[0], "ERR numkeys should be greater than 0")?;
    args[1..].split_at_checked(count).ok_or(too_many)
}

/// LMPOP and ZMPOP: `[timeout] numkeys key... side [COUNT n]`. `take` writes what it takes.
pub(super) fn multi_pop(
    cx: &mut Call<'_>,
    args: Args<'_>,
    blocks: bool,
    kind: Kind,
    side: fn(&[u8]) -> Result<End>,
    take: fn(&mut Call<'_>, &[u8], End, usize) -> Result,
) -> Result {
    let (keys, mut rest) = counted_keys(&args[1 + usize::from(blocks)..], Error::SYNTAX)?;
    let (end, mut count) = (side(operand(&mut rest)?)?, 1);
    if let [word, given, after @ ..] = rest
        && word.eq_ignore_ascii_case(b"count")
    {
        (count, rest) = (at_least(1, given, "ERR count should be greater than 0")?, after);
    }
    if !rest.is_empty() {
        return Err(Error::SYNTAX);
    }
    let until = blocks.then(|| timeout_seconds(args[1], cx.keys.now)).transpose()?;
    match (first_existing(cx, keys, kind)?, until) {
        (None, None) => cx.out.null_array(),
        (None, Some(until)) => cx.block_for_element(until, kind, args, 3..3 + keys.len())?,
        (Some(key), _) => {
            cx.out.array(2);
            cx.out.bulk(key);
            take(cx, key, end, count)?;
        }
    }
    Ok(())
}

/// The first of `keys` that exists, which must be of `kind`.
pub(super) fn first_existing<'a>(
    cx: &mut Call<'_>,
    keys: Args<'a>,
    kind: Kind,
) -> Result<Option<&'a [u8]>> {
    Error::check_names(keys.len())?;
    for key in keys {
        if cx.keys.find(cx.db, key).collection(kind)?.is_some() {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

pub(super) fn write_score(out: &mut Writer, score: f64) {
    let mut digits = Vec::with_capacity(24);
    format_double(score, &mut digits);
    out.double(&digits);
}

/// Starts an array of pairs: nested in RESP3, and flat in RESP2.
pub(super) fn pair_array(out: &mut Writer, pairs: usize) {
    out.array(if out.protocol == Protocol::Resp3 { pairs } else { 2 * pairs });
}

/// Starts one of the pairs of a `pair_array`.
pub(super) fn pair(out: &mut Writer) {
    if out.protocol == Protocol::Resp3 {
        out.array(2);
    }
}

/// `count` different positions below `len`, or all of them.
pub(super) fn distinct_picks(rng: &mut fastrand::Rng, count: usize, len: usize) -> Vec<usize> {
    let mut picks = BTreeSet::new();
    // Floyd's method takes one draw for each pick.
    for top in len - count.min(len)..len {
        if !picks.insert(rng.usize(..=top)) {
            picks.insert(top);
        }
    }
    picks.into_iter().collect()
}

/// `HRANDFIELD key [count [WITHVALUES]]` and its relatives. A negative count allows repeats.
pub(super) fn random_fields(
    cx: &mut Call<'_>,
    args: Args<'_>,
    kind: Kind,
    with: Option<&[u8]>,
) -> Result {
    let count = match &args[2..] {
        [_, _, ..] if with.is_none() => return Err(Error::SYNTAX),
        [count, ..] => Some(integer_within(count, -i64::MAX, i64::MAX)?),
        [] => None,
    };
    let with_values = match args.get(3..).unwrap_or_default() {
        [] => false,
        [word] if with.is_some_and(|with| with.eq_ignore_ascii_case(word)) => true,
        _ => return Err(Error::SYNTAX),
    };
    let wanted = count.map_or(1, i64::unsigned_abs);
    if with_values && wanted > i64::MAX as u64 / 2 {
        return Err(Error::fixed("ERR value is out of range"));
    }

    let mut rng = cx.keys.rng.fork();
    let mut slot = cx.keys.find(cx.db, args[1]);
    let len = slot.map(kind)?.map_or(0, Map::len);
    let repeats = count.is_some_and(|count| count < 0) && len > 0;
    slot.meter().charge(
        if repeats { wanted } else { wanted.min(len as u64) }.saturating_mul(work::ELEMENT),
    );
    let picks = if repeats {
        slot.meter().check()?;
        (0..wanted).map(|_| rng.usize(..len)).collect()
    } else {
        distinct_picks(&mut rng, wanted as usize, len)
    };
    match count {
        None if picks.is_empty() => cx.out.null(),
        None => {}
        Some(_) if with_values => pair_array(cx.out, picks.len()),
        Some(_) => cx.out.array(picks.len()),
    }
    let Some(map) = slot.map(kind)? else { return Ok(()) };
    for (field, value) in picks.into_iter().flat_map(|at| map.slice(at..at + 1)) {
        if with_values {
            pair(cx.out);
        }
        cx.out.bulk(field);
        match kind {
            _ if !with_values => {}
            Kind::Sorted => write_score(cx.out, score(value)),
            _ => cx.out.bulk(value),
        }
    }
    Ok(())
}

/// `HSCAN key cursor [MATCH pattern] [COUNT n] [NOVALUES]` and its relatives. The cursor is the
/// position that the pass has come down to.
pub(super) fn scan_fields(cx: &mut Call<'_>, args: Args<'_>, kind: Kind) -> Result {
    let cursor = ScanOptions::cursor(args[2])?;
    let mut meter = cx.keys.meter.clone();
    let mut slot = cx.keys.find(cx.db, args[1]);
    let (mut next, mut found) = (0, Vec::new());
    if let Some(map) = slot.map(kind)? {
        let options = ScanOptions::parse(&args[3..], Some(kind))?;
        let end =
            if cursor == 0 || map.is_small() { map.len() } else { map.len().min(cursor as usize) };
        next = if map.is_small() { 0 } else { end.saturating_sub(options.count) };
        let mut glob = Glob::new(options.pattern, &meter);
        for (field, value) in map.slice(next..end) {
            meter.charge(work::KEY);
            if glob.matches(field, &mut meter)? {
                found.push(std::borrow::Cow::Borrowed(field));
                if kind == Kind::Sorted {
                    let mut digits = Vec::new();
                    format_double(score(value), &mut digits);
                    found.push(digits.into());
                } else if kind == Kind::Hash && !options.no_values {
                    found.push(value.into());
                }
            }
        }
    }
    cx.out.array(2);
    cx.out.bulk(itoa::Buffer::new().format(next));
    cx.out.bulks(&found);
    *slot.meter() = meter;
    Ok(())
}
