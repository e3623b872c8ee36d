//! Hashes.

use leasehold_resp::parse_integer;

use super::elements::{count_of, random_fields, remove_fields, scan_fields};
use super::prelude::*;
use crate::collection::Map;
use crate::float::LongDouble;
use crate::keyspace::Slot;

const HASH: Kind = Kind::Hash;
const ADDS: &[Flags] = &[WRITE, GROWS, FAST];
const LOOKS: &[Flags] = &[READ_ONLY, FAST];
const LISTS: &[Flags] = &[READ_ONLY, COSTLY];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "hash", category: Some("hash"), title: "Hashes", commands: &[
    command("hset", -4, hset).flags(ADDS).key(Access::UPDATE).stores(Stores::Rest)
        .summary("Sets fields, and counts the new ones."),
    command("hmset", -4, hmset).flags(ADDS).key(Access::UPDATE).stores(Stores::Rest)
        .summary("Sets fields."),
    command("hsetnx", 4, hsetnx).flags(ADDS).key(Access::INSERT).stores(Stores::Rest)
        .summary("Sets a field that does not exist."),
    command("hincrby", 4, hincrby).flags(ADDS).key(Access::READ_UPDATE)
        .summary("Adds an integer to a field."),
    command("hincrbyfloat", 4, hincrbyfloat).flags(ADDS).flags(&[COSTLY]).key(Access::READ_UPDATE)
        .summary("Adds a floating-point number to a field."),
    command("hdel", -3, |cx, args| remove_fields(cx, args, HASH, "hdel")).flags(&[WRITE, FAST]).key(Access::REMOVE_IF)
        .summary("Deletes fields."),
    command("hgetdel", -5, hgetdel).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Returns fields and deletes them."),
    command("hget", 3, hget).flags(LOOKS).key(Access::READ)
        .summary("Returns a field's value."),
    command("hmget", -3, hmget).flags(LOOKS).key(Access::READ)
        .summary("Returns the values of several fields."),
    command("hexists", 3, hexists).flags(LOOKS).key(Access::PEEK)
        .summary("Tells whether a field exists."),
    command("hstrlen", 3, hstrlen).flags(LOOKS).key(Access::PEEK)
        .summary("Returns the length of a field's value."),
    command("hlen", 2, |cx, args| count_of(cx, args[1], HASH)).flags(LOOKS).key(Access::PEEK)
        .summary("Counts the fields."),
    command("hgetall", 2, |cx, args| list(cx, args, true, true)).flags(LISTS).key(Access::READ)
        .summary("Returns every field with its value."),
    command("hkeys", 2, |cx, args| list(cx, args, true, false)).flags(LISTS).key(Access::READ)
        .summary("Returns every field."),
    command("hvals", 2, |cx, args| list(cx, args, false, true)).flags(LISTS).key(Access::READ)
        .summary("Returns every value."),
    command("hrandfield", -2, |cx, args| random_fields(cx, args, HASH, Some(b"withvalues"))).flags(LISTS).key(Access::READ)
        .summary("Returns fields at random."),
    command("hscan", -3, |cx, args| scan_fields(cx, args, HASH)).flags(LISTS).key(Access::READ)
        .summary("Returns fields a page at a time."),
]};

fn field<'a>(slot: &'a Slot<'_>, field: &[u8]) -> Result<Option<&'a [u8]>> {
    Ok(slot.map(HASH)?.and_then(|map| map.get(field)))
}

/// Sets all the pairs or none, and returns how many fields are new.
fn store(slot: &mut Slot<'_>, pairs: &[[&[u8]; 2]], event: &'static str) -> Result<usize> {
    slot.admit_pairs(HASH, pairs.iter().map(|[field, value]| (*field, *value)))?;
    Ok(slot.edit(HASH, event, |editor| {
        pairs.iter().filter(|[field, value]| editor.apply(Edit::Insert { field, value })).count()
    }))
}

fn hset(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let pairs = pairs(&args[2..], "hset")?;
    cx.out.count(store(&mut cx.keys.find(cx.db, args[1]), pairs, "hset")?);
    Ok(())
}

fn hmset(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let pairs = pairs(&args[2..], "hmset")?;
    store(&mut cx.keys.find(cx.db, args[1]), pairs, "hset")?;
    cx.out.ok();
    Ok(())
}

fn hsetnx(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    let is_taken = field(&slot, args[2])?.is_some();
    cx.out.count(if is_taken { 0 } else { store(&mut slot, &[[args[2], args[3]]], "hset")? });
    Ok(())
}

fn hincrby(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let amount = integer(args[3])?;
    let mut slot = cx.keys.find(cx.db, args[1]);
    let current = field(&slot, args[2])?.map_or(Some(0), parse_integer);
    let sum = current.ok_or(Error::fixed("ERR hash value is not an integer"))?.checked_add(amount);
    let sum = sum.ok_or(Error::OVERFLOW)?;
    store(&mut slot, &[[args[2], itoa::Buffer::new().format(sum).as_bytes()]], "hincrby")?;
    cx.out.integer(sum);
    Ok(())
}

fn hincrbyfloat(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let amount = LongDouble::parse_metered(args[3], &mut cx.keys.meter).ok_or(Error::NOT_FLOAT)?;
    if !amount.is_finite() {
        return Err(Error::fixed("ERR value is NaN or Infinity"));
    }
    let mut meter = cx.keys.meter.clone();
    let mut slot = cx.keys.find(cx.db, args[1]);
    let current = field(&slot, args[2])?
        .map_or(Some(LongDouble::ZERO), |text| LongDouble::parse_metered(text, &mut meter));
    *slot.meter() = meter;
    let sum = current.ok_or(Error::fixed("ERR hash value is not a float"))?.plus(amount);
    if !sum.is_finite() {
        return Err(Error::NOT_FINITE);
    }
    let text = sum.to_text_metered(slot.meter());
    store(&mut slot, &[[args[2], text.as_bytes()]], "hincrbyfloat")?;
    cx.out.bulk(text);
    Ok(())
}

/// `HGETDEL key FIELDS count field...`
fn hgetdel(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    slot.map(HASH)?;
    if !args[2].eq_ignore_ascii_case(b"fields") {
        return Err(Error::fixed(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    if at_least(1, args[3], "ERR Number of fields must be a positive integer")? != args.len() - 4 {
        return Err(Error::fixed(
            "ERR The `numfields` parameter must match the number of arguments",
        ));
    }
    cx.out.array(args.len() - 4);
    slot.edit(HASH, "hdel", |editor| {
        for field in &args[4..] {
            cx.out.bulk_or_null(editor.map().and_then(|map| map.get(field)));
            editor.apply(Edit::Remove { field });
        }
    });
    Ok(())
}

fn hget(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.bulk_or_null(field(&cx.keys.find(cx.db, args[1]), args[2])?);
    Ok(())
}

fn hmget(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let slot = cx.keys.find(cx.db, args[1]);
    cx.out.array(args.len() - 2);
    args[2..].iter().try_for_each(|name| field(&slot, name).map(|value| cx.out.bulk_or_null(value)))
}

fn hexists(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.integer(field(&cx.keys.find(cx.db, args[1]), args[2])?.is_some());
    Ok(())
}

fn hstrlen(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.count(field(&cx.keys.find(cx.db, args[1]), args[2])?.unwrap_or_default().len());
    Ok(())
}

fn list(cx: &mut Call<'_>, args: Args<'_>, fields: bool, values: bool) -> Result {
    let slot = cx.keys.find(cx.db, args[1]);
    let map = slot.map(HASH)?;
    let len = map.map_or(0, Map::len);
    if fields && values {
        cx.out.map(len)
    } else {
        cx.out.array(len)
    }
    for (field, value) in map.into_iter().flat_map(Map::iter) {
        if fields {
            cx.out.bulk(field);
        }
        if values {
            cx.out.bulk(value);
        }
    }
    Ok(())
}
