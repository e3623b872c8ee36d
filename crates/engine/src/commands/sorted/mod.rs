//! Sorted sets: adding, scoring and popping. Ranges are in `range`.

mod range;

use ahash::RandomState;
use leasehold_resp::Writer;

use self::range::{By, count, range, remove_range, zrangestore};
use super::algebra::{Operation, combine_sorted, zintercard};
use super::elements::{
    count_of, first_existing, multi_pop, pair, pair_array, random_fields, remove_fields,
    scan_fields, write_score,
};
use super::prelude::*;
use crate::collection::{Map, score};
use crate::keyspace::Slot;

const SORTED: Kind = Kind::Sorted;
const LOOKS: &[Flags] = &[READ_ONLY, FAST];
const LISTS: &[Flags] = &[READ_ONLY, COSTLY];
const STORES: &[Flags] = &[WRITE, GROWS, COSTLY];
const BLOCKS: &[Flags] = &[WRITE, Flags::BLOCKING];
const BEFORE_TIMEOUT: Span = Span::Rest { step: 1, last: -2 };
const COUNTED: Span = Span::Counted { step: 1 };

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "sorted-set", category: Some("sortedset"), title: "Sorted sets", commands: &[
    command("zadd", -4, |cx, args| zadd(cx, args, false)).flags(&[WRITE, GROWS, FAST]).key(Access::UPDATE).stores(Stores::Rest)
        .summary("Adds or rescores members, with NX, XX, GT, LT, CH or INCR."),
    command("zincrby", 4, |cx, args| zadd(cx, args, true)).flags(&[WRITE, GROWS, FAST]).key(Access::READ_UPDATE)
        .summary("Adds to a member's score."),
    command("zrem", -3, |cx, args| remove_fields(cx, args, SORTED, "zrem")).flags(&[WRITE, FAST]).key(Access::REMOVE_IF)
        .summary("Removes members."),
    command("zremrangebyrank", 4, |cx, args| remove_range(cx, args, By::Rank, "zremrangebyrank")).flags(&[WRITE]).key(Access::REMOVE_IF)
        .summary("Removes a range of ranks."),
    command("zremrangebyscore", 4, |cx, args| remove_range(cx, args, By::Score, "zremrangebyscore")).flags(&[WRITE]).key(Access::REMOVE_IF)
        .summary("Removes a range of scores."),
    command("zremrangebylex", 4, |cx, args| remove_range(cx, args, By::Name, "zremrangebylex")).flags(&[WRITE]).key(Access::REMOVE_IF)
        .summary("Removes a range of names."),
    command("zpopmin", -2, |cx, args| pop(cx, args, End::Front)).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Takes the lowest members."),
    command("zpopmax", -2, |cx, args| pop(cx, args, End::Back)).flags(&[WRITE, FAST]).key(Access::TAKE)
        .summary("Takes the highest members."),
    command("bzpopmin", -3, |cx, args| blocking_pop(cx, args, End::Front)).flags(BLOCKS).flags(&[FAST]).keys(1, BEFORE_TIMEOUT, Access::TAKE)
        .summary("Takes the lowest member of the first set to have one, waiting if need be."),
    command("bzpopmax", -3, |cx, args| blocking_pop(cx, args, End::Back)).flags(BLOCKS).flags(&[FAST]).keys(1, BEFORE_TIMEOUT, Access::TAKE)
        .summary("The same, for the highest."),
    command("zmpop", -4, |cx, args| pop_from_any(cx, args, false)).flags(&[WRITE]).keys(1, COUNTED, Access::TAKE)
        .summary("Takes members from the first set that has any."),
    command("bzmpop", -5, |cx, args| pop_from_any(cx, args, true)).flags(BLOCKS).keys(2, COUNTED, Access::TAKE)
        .summary("The same, waiting if need be."),
    command("zcard", 2, |cx, args| count_of(cx, args[1], SORTED)).flags(LOOKS).key(Access::PEEK)
        .summary("Counts the members."),
    command("zcount", 4, |cx, args| count(cx, args, By::Score)).flags(LOOKS).key(Access::READ)
        .summary("Counts a range of scores."),
    command("zlexcount", 4, |cx, args| count(cx, args, By::Name)).flags(LOOKS).key(Access::READ)
        .summary("Counts a range of names."),
    command("zscore", 3, scores).flags(LOOKS).key(Access::READ)
        .summary("Returns a member's score."),
    command("zmscore", -3, zmscore).flags(LOOKS).key(Access::READ)
        .summary("Returns the scores of several members."),
    command("zrank", -3, |cx, args| rank(cx, args, End::Front)).flags(LOOKS).key(Access::READ)
        .summary("Returns a member's rank from the lowest."),
    command("zrevrank", -3, |cx, args| rank(cx, args, End::Back)).flags(LOOKS).key(Access::READ)
        .summary("Returns a member's rank from the highest."),
    command("zrange", -4, |cx, args| range(cx, args, None)).flags(LISTS).key(Access::READ)
        .summary("Returns a range, with BYSCORE, BYLEX, REV, LIMIT or WITHSCORES."),
    command("zrevrange", -4, |cx, args| range(cx, args, Some((By::Rank, End::Back)))).flags(LISTS).key(Access::READ)
        .summary("ZRANGE with REV."),
    command("zrangebyscore", -4, |cx, args| range(cx, args, Some((By::Score, End::Front)))).flags(LISTS).key(Access::READ)
        .summary("ZRANGE with BYSCORE."),
    command("zrevrangebyscore", -4, |cx, args| range(cx, args, Some((By::Score, End::Back)))).flags(LISTS).key(Access::READ)
        .summary("ZRANGE with BYSCORE and REV."),
    command("zrangebylex", -4, |cx, args| range(cx, args, Some((By::Name, End::Front)))).flags(LISTS).key(Access::READ)
        .summary("ZRANGE with BYLEX."),
    command("zrevrangebylex", -4, |cx, args| range(cx, args, Some((By::Name, End::Back)))).flags(LISTS).key(Access::READ)
        .summary("ZRANGE with BYLEX and REV."),
    command("zrangestore", -5, zrangestore).flags(STORES).key(Access::OVERWRITE).key(Access::READ)
        .summary("Stores a range."),
    command("zrandmember", -2, |cx, args| random_fields(cx, args, SORTED, Some(b"withscores"))).flags(LISTS).key(Access::READ)
        .summary("Returns members at random."),
    command("zscan", -3, |cx, args| scan_fields(cx, args, SORTED)).flags(LISTS).key(Access::READ)
        .summary("Returns members a page at a time."),
    command("zunion", -3, |cx, args| combine_sorted(cx, args, Operation::Union, "zunion")).flags(LISTS).keys(1, COUNTED, Access::READ)
        .summary("Returns a union, with WEIGHTS or AGGREGATE."),
    command("zinter", -3, |cx, args| combine_sorted(cx, args, Operation::Intersection, "zinter")).flags(LISTS).keys(1, COUNTED, Access::READ)
        .summary("Returns an intersection."),
    command("zdiff", -3, |cx, args| combine_sorted(cx, args, Operation::Difference, "zdiff")).flags(LISTS).keys(1, COUNTED, Access::READ)
        .summary("Returns a difference."),
    command("zunionstore", -4, |cx, args| combine_sorted(cx, args, Operation::Union, "zunionstore")).flags(STORES).key(Access::OVERWRITE).keys(2, COUNTED, Access::READ)
        .summary("Stores a union."),
    command("zinterstore", -4, |cx, args| combine_sorted(cx, args, Operation::Intersection, "zinterstore")).flags(STORES).key(Access::OVERWRITE).keys(2, COUNTED, Access::READ)
        .summary("Stores an intersection."),
    command("zdiffstore", -4, |cx, args| combine_sorted(cx, args, Operation::Difference, "zdiffstore")).flags(STORES).key(Access::OVERWRITE).keys(2, COUNTED, Access::READ)
        .summary("Stores a difference."),
    command("zintercard", -3, zintercard).flags(LISTS).keys(1, COUNTED, Access::READ)
        .summary("Counts an intersection, up to a LIMIT."),
]};

/// A score may be infinite, but only if it says so.
pub(super) fn read_score(arg: &[u8]) -> Result<f64> {
    let overflowed = |score: &f64| score.is_infinite() && arg.iter().any(u8::is_ascii_digit);
    double(arg).filter(|score| !overflowed(score)).ok_or(Error::NOT_FLOAT)
}

pub(super) fn sorted_set(members: &[(&[u8], f64)], hasher: &RandomState) -> Collection {
    let mut map = Map::new(true);
    members.iter().for_each(|(member, score)| _ = map.insert(member, &score.to_le_bytes(), hasher));
    Collection::Map(SORTED, map)
}

pub(super) fn write_members(out: &mut Writer, members: &[(&[u8], f64)], with_scores: bool) {
    if with_scores {
        pair_array(out, members.len())
    } else {
        out.array(members.len())
    }
    for (member, score) in members {
        if with_scores {
            pair(out);
        }
        out.bulk(member);
        if with_scores {
            write_score(out, *score);
        }
    }
}

/// Removes the members at some ranks, and returns them lowest first.
fn remove_ranks(
    slot: &mut Slot<'_>,
    ranks: std::ops::Range<usize>,
    event: &'static str,
) -> Result<Vec<(Vec<u8>, f64)>> {
    let found = slot.map(SORTED)?.map(|map| map.ranked(ranks)).unwrap_or_default();
    let removed: Vec<_> =
        found.into_iter().map(|(member, score)| (member.to_vec(), score)).collect();
    slot.edit(SORTED, event, |editor| {
        removed.iter().for_each(|(field, _)| _ = editor.apply(Edit::Remove { field }))
    });
    Ok(removed)
}

/// `ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]`
fn zadd(cx: &mut Call<'_>, args: Args<'_>, mut increments: bool) -> Result {
    let (mut nx, mut xx, mut gt, mut lt, mut counts_changes) = (false, false, false, false, false);
    let mut rest = &args[2..];
    while let Some(word) = rest.first() {
        *match &*keyword(word) {
            b"NX" => &mut nx,
            b"XX" => &mut xx,
            b"GT" => &mut gt,
            b"LT" => &mut lt,
            b"CH" => &mut counts_changes,
            b"INCR" => &mut increments,
            _ => break,
        } = true;
        rest = &rest[1..];
    }
    let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(Error::SYNTAX) };
    if nx && xx {
        return Err(Error::fixed("ERR XX and NX options at the same time are not compatible"));
    }
    if [nx, gt, lt].into_iter().filter(|given| *given).count() > 1 {
        return Err(Error::fixed(
            "ERR GT, LT, and/or NX options at the same time are not compatible",
        ));
    }
    if increments && pairs.len() > 1 {
        return Err(Error::fixed("ERR INCR option supports a single increment-element pair"));
    }
    let members = pairs.iter().map(|[score, member]| Ok((*member, read_score(score)?)));
    let members = members.collect::<Result<Vec<_>>>()?;

    let mut slot = cx.keys.find(cx.db, args[1]);
    slot.admit_pairs(
        SORTED,
        members.iter().filter(|_| !xx).map(|(member, _)| (*member, &[0; 8][..])),
    )?;
    let (mut added, mut rescored, mut latest) = (0, 0, None);
    slot.edit(SORTED, if increments { "zincr" } else { "zadd" }, |editor| {
        for &(field, given) in &members {
            let old = editor.map().and_then(|map| map.get(field)).map(score);
            let new = old.filter(|_| increments).map_or(given, |old| old + given);
            match old {
                None if xx => continue,
                None => added += 1,
                Some(_) if nx => continue,
                Some(_) if new.is_nan() => {
                    return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
                }
                Some(old) if (gt && new <= old) || (lt && new >= old) => continue,
                Some(old) => rescored += usize::from(new != old),
            }
            latest = Some(new);
            if old != Some(new) {
                editor.apply(Edit::Insert { field, value: &new.to_le_bytes() });
            }
        }
        Ok(())
    })?;
    match latest {
        _ if !increments => cx.out.count(added + if counts_changes { rescored } else { 0 }),
        Some(score) => write_score(cx.out, score),
        None => cx.out.null(),
    }
    Ok(())
}

/// Takes up to `count` members from one end, in the order of taking.
fn take(cx: &mut Call<'_>, key: &[u8], end: End, count: usize) -> Result<Vec<(Vec<u8>, f64)>> {
    let mut slot = cx.keys.find(cx.db, key);
    let len = slot.map(SORTED)?.map_or(0, Map::len);
    match end {
        End::Front => remove_ranks(&mut slot, 0..count.min(len), "zpopmin"),
        End::Back => Ok(remove_ranks(&mut slot, len - count.min(len)..len, "zpopmax")?
            .into_iter()
            .rev()
            .collect()),
    }
}

/// Writes each member and its score, after whatever `start` writes.
fn write_taken(out: &mut Writer, taken: &[(Vec<u8>, f64)], start: impl Fn(&mut Writer)) {
    for (member, score) in taken {
        start(out);
        out.bulk(member);
        write_score(out, *score);
    }
}

fn pop(cx: &mut Call<'_>, args: Args<'_>, end: End) -> Result {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let count = args.get(2).map(|count| not_negative(count)).transpose()?;
    let taken = take(cx, args[1], end, count.unwrap_or(1))?;
    if count.is_some() {
        pair_array(cx.out, taken.len())
    } else {
        cx.out.array(2 * taken.len())
    }
    write_taken(cx.out, &taken, |out| _ = count.inspect(|_| pair(out)));
    Ok(())
}

fn blocking_pop(cx: &mut Call<'_>, args: Args<'_>, end: End) -> Result {
    let (until, keys) = (timeout_seconds(args[args.len() - 1], cx.keys.now)?, 1..args.len() - 1);
    match first_existing(cx, &args[keys.clone()], SORTED)? {
        None => cx.block_for_element(until, SORTED, args, keys)?,
        Some(key) => {
            let taken = take(cx, key, end, 1)?;
            cx.out.array(3);
            write_taken(cx.out, &taken, |out| out.bulk(key));
        }
    }
    Ok(())
}

/// `ZMPOP numkeys key... MIN | MAX [COUNT n]`, and BZMPOP with a timeout first.
fn pop_from_any(cx: &mut Call<'_>, args: Args<'_>, blocks: bool) -> Result {
    let side = |arg: &[u8]| match &*keyword(arg) {
        b"MIN" => Ok(End::Front),
        b"MAX" => Ok(End::Back),
        _ => Err(Error::SYNTAX),
    };
    multi_pop(cx, args, blocks, SORTED, side, |cx, key, end, count| {
        let taken = take(cx, key, end, count)?;
        cx.out.array(taken.len());
        write_taken(cx.out, &taken, |out| out.array(2));
        Ok(())
    })
}

fn scores(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let slot = cx.keys.find(cx.db, args[1]);
    let map = slot.map(SORTED)?;
    for member in &args[2..] {
        match map.and_then(|map| map.get(member)) {
            Some(value) => write_score(cx.out, score(value)),
            None => cx.out.null(),
        }
    }
    Ok(())
}

fn zmscore(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.array(args.len() - 2);
    scores(cx, args)
}

/// `ZRANK key member [WITHSCORE]`
fn rank(cx: &mut Call<'_>, args: Args<'_>, from: End) -> Result {
    let with_score = match &args[3..] {
        [] => false,
        [word] if word.eq_ignore_ascii_case(b"withscore") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity(if from == End::Front { "zrank" } else { "zrevrank" })),
    };
    let slot = cx.keys.find(cx.db, args[1]);
    let Some((map, score)) =
        slot.map(SORTED)?.and_then(|map| Some((map, score(map.get(args[2])?))))
    else {
        if with_score {
            cx.out.null_array()
        } else {
            cx.out.null()
        }
        return Ok(());
    };
    let rank = map.rank(args[2], score);
    if with_score {
        cx.out.array(2);
    }
    cx.out.count(if from == End::Front { rank } else { map.len() - 1 - rank });
    if with_score {
        write_score(cx.out, score);
    }
    Ok(())
}
