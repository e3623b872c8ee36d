//! Sets.

use super::algebra::{Operation, combine_sets, intersection_size};
use super::elements::{
    count_of, counted_keys, distinct_picks, random_fields, remove_fields, scan_fields,
};
use super::prelude::*;
use crate::collection::Map;
use crate::keyspace::Slot;

const SET: Kind = Kind::Set;
const LOOKS: &[Flags] = &[READ_ONLY, FAST];
const LISTS: &[Flags] = &[READ_ONLY, COSTLY];
const STORES: &[Flags] = &[WRITE, GROWS, COSTLY];
const SOURCES: Span = Span::Rest { step: 1, last: -1 };

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "set", category: Some("set"), title: "Sets", commands: &[
    command("sadd", -3, sadd).flags(&[WRITE, GROWS, FAST]).key(Access::INSERT).stores(Stores::Rest)
        .summary("Adds members."),
    command("srem", -3, |cx, args| remove_fields(cx, args, SET, "srem")).flags(&[WRITE, FAST]).key(Access::REMOVE_IF)
        .summary("Removes members."),
    command("spop", -2, spop).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Takes members at random."),
    command("smove", 4, smove).flags(&[WRITE, FAST]).key(Access::TAKE).key(Access::INSERT)
        .summary("Moves a member to another set."),
    command("scard", 2, |cx, args| count_of(cx, args[1], SET)).flags(LOOKS).key(Access::PEEK)
        .summary("Counts the members."),
    command("sismember", 3, are_members).flags(LOOKS).key(Access::PEEK)
        .summary("Tells whether a value is a member."),
    command("smismember", -3, smismember).flags(LOOKS).key(Access::READ)
        .summary("Tells which of several values are members."),
    command("smembers", 2, smembers).flags(LISTS).key(Access::READ)
        .summary("Returns every member."),
    command("srandmember", -2, |cx, args| random_fields(cx, args, SET, None)).flags(LISTS).key(Access::READ)
        .summary("Returns members at random."),
    command("sscan", -3, |cx, args| scan_fields(cx, args, SET)).flags(LISTS).key(Access::READ)
        .summary("Returns members a page at a time."),
    command("sunion", -2, |cx, args| combine_sets(cx, args, Operation::Union, None)).flags(LISTS).all_keys(Access::READ)
        .summary("Returns the members of any of the sets."),
    command("sinter", -2, |cx, args| combine_sets(cx, args, Operation::Intersection, None)).flags(LISTS).all_keys(Access::READ)
        .summary("Returns the members of all of the sets."),
    command("sdiff", -2, |cx, args| combine_sets(cx, args, Operation::Difference, None)).flags(LISTS).all_keys(Access::READ)
        .summary("Returns the members of the first set and no other."),
    command("sunionstore", -3, |cx, args| combine_sets(cx, args, Operation::Union, Some("sunionstore"))).flags(STORES).key(Access::OVERWRITE).keys(2, SOURCES, Access::READ)
        .summary("Stores a union."),
    command("sinterstore", -3, |cx, args| combine_sets(cx, args, Operation::Intersection, Some("sinterstore"))).flags(STORES).key(Access::OVERWRITE).keys(2, SOURCES, Access::READ)
        .summary("Stores an intersection."),
    command("sdiffstore", -3, |cx, args| combine_sets(cx, args, Operation::Difference, Some("sdiffstore"))).flags(STORES).key(Access::OVERWRITE).keys(2, SOURCES, Access::READ)
        .summary("Stores a difference."),
    command("sintercard", -3, sintercard).flags(LISTS).keys(1, Span::Counted { step: 1 }, Access::READ)
        .summary("Counts an intersection, up to a LIMIT."),
]};

fn contains(slot: &Slot<'_>, member: &[u8]) -> Result<bool> {
    Ok(slot.map(SET)?.is_some_and(|set| set.get(member).is_some()))
}

/// Adds members whose growth has been admitted, and returns how many are new.
fn add(slot: &mut Slot<'_>, members: Args<'_>) -> usize {
    slot.edit(SET, "sadd", |editor| {
        members.iter().filter(|field| editor.apply(Edit::Insert { field, value: b"" })).count()
    })
}

fn sadd(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    slot.admit_pairs(SET, args[2..].iter().map(|member| (*member, &b""[..])))?;
    cx.out.count(add(&mut slot, &args[2..]));
    Ok(())
}

fn spop(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let count = args.get(2).map(|count| not_negative(count)).transpose()?;
    let mut rng = cx.keys.rng.fork();
    let mut slot = cx.keys.find(cx.db, args[1]);
    let mut members = Vec::new();
    if let Some(set) = slot.map(SET)? {
        let picks = distinct_picks(&mut rng, count.unwrap_or(1), set.len());
        members.extend(
            picks.into_iter().flat_map(|at| set.slice(at..at + 1)).map(|pair| pair.0.to_vec()),
        );
    }
    match count {
        None if members.is_empty() => cx.out.null(),
        None => {}
        Some(_) => cx.out.set(members.len()),
    }
    slot.edit(SET, "spop", |editor| {
        for field in &members {
            cx.out.bulk(field);
            editor.apply(Edit::Remove { field });
        }
    });
    Ok(())
}

fn smove(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let &[_, source, target, member] = args else { unreachable!("the arity was checked") };
    let mut moves = cx.keys.find(cx.db, source).exists();
    if moves {
        moves = contains(&cx.keys.find(cx.db, source), member)?;
        let mut slot = cx.keys.find(cx.db, target);
        let is_new = slot.map(SET)?.is_none();
        if moves && source != target {
            // The member's own bytes only change hands.
            slot.admit_elements(is_new.into())?;
            cx.keys
                .find(cx.db, source)
                .edit(SET, "srem", |editor| editor.apply(Edit::Remove { field: member }));
            add(&mut cx.keys.find(cx.db, target), &[member]);
        }
    }
    cx.out.integer(moves);
    Ok(())
}

fn are_members(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let slot = cx.keys.find(cx.db, args[1]);
    args[2..]
        .iter()
        .try_for_each(|member| contains(&slot, member).map(|found| cx.out.integer(found)))
}

fn smismember(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.array(args.len() - 2);
    are_members(cx, args)
}

fn smembers(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let slot = cx.keys.find(cx.db, args[1]);
    let set = slot.map(SET)?;
    cx.out.set(set.map_or(0, Map::len));
    set.into_iter().flat_map(Map::iter).for_each(|(member, _)| cx.out.bulk(member));
    Ok(())
}

/// `SINTERCARD numkeys key... [LIMIT n]`
fn sintercard(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (keys, options) = counted_keys(&args[1..], Error::TOO_MANY_KEYS)?;
    intersection_size(cx, keys, options, &[SET])
}
