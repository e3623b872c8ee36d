//! Unions, intersections and differences, of sets and of sorted sets.

use ahash::RandomState;
use hashbrown::HashMap;

use super::elements::maps;
use super::prelude::*;
use super::sorted::{read_score, sorted_set, write_members};
use crate::collection::{Map, score};
use crate::limits::Meter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights of the inputs that have the member.
    Count,
}

struct Combination {
    operation: Operation,
    /// One for each input, or none.
    weights: Vec<f64>,
    aggregate: Aggregate,
    limit: usize,
    /// What it costs to sort or store one member of the result.
    work_per_result: u64,
}

/// A member with its score.
type Scored<'a> = (&'a [u8], f64);

impl Combination {
    fn of(operation: Operation) -> Self {
        Self {
            operation,
            weights: Vec::new(),
            aggregate: Aggregate::Sum,
            limit: usize::MAX,
            work_per_result: 0,
        }
    }

    /// Passes the result, in no order, to `finish`, along with the call's reply buffer.
    fn run<T>(
        &self,
        cx: &mut Call<'_>,
        keys: Args<'_>,
        kinds: &[Kind],
        finish: impl FnOnce(Vec<Scored<'_>>, &RandomState, &mut leasehold_resp::Writer) -> T,
    ) -> Result<T> {
        let (mut meter, hasher) = (cx.keys.meter.clone(), cx.keys.hasher().clone());
        let maps = maps(cx.keys, cx.db, keys, kinds)?;
        let weight = |at| self.weights.get(at).copied().unwrap_or(1.0);
        let inputs = maps.into_iter().enumerate().map(|(at, map)| (map, weight(at))).collect();
        let result = self.combine(inputs, &hasher, &mut meter).and_then(|found| {
            meter.charge(found.len() as u64 * self.work_per_result);
            meter.check().map(|()| finish(found, &hasher, cx.out))
        });
        cx.keys.meter = meter;
        result
    }

    fn combine<'a>(
        &self,
        mut inputs: Vec<(Option<&'a Map>, f64)>,
        hasher: &RandomState,
        meter: &mut Meter,
    ) -> Result<Vec<Scored<'a>>> {
        if self.operation != Operation::Difference {
            // The smallest input bounds an intersection, and the order fixes how sums round.
            inputs.sort_by_key(|(map, _)| map.map_or(0, Map::len));
        }
        // Looking a member up in a small map is a pass over it.
        let small_len =
            |(map, _): &(Option<&Map>, _)| map.filter(|map| map.is_small()).map(Map::len);
        let per_step =
            work::KEY + 3 * inputs.iter().filter_map(small_len).max().unwrap_or(0) as u64;
        let mut step = |member: &[u8]| {
            meter.charge(per_step + member.len() as u64 / 4);
            meter.check()
        };
        let members = |map: Option<&'a Map>| map.into_iter().flat_map(Map::iter);
        if self.operation == Operation::Union {
            let mut union = HashMap::with_hasher(hasher.clone());
            for (map, weight) in inputs {
                for (member, value) in members(map) {
                    step(member)?;
                    let next = not_nan(self.weigh(value, weight));
                    union
                        .entry(member)
                        .and_modify(|so_far| *so_far = self.fold(*so_far, next))
                        .or_insert(next);
                }
            }
            return Ok(union.into_iter().collect());
        }

        let (&(first, weight), others) = inputs.split_first().expect("there is a key");
        let mut found = Vec::new();
        'members: for (member, value) in members(first) {
            let mut so_far = not_nan(self.weigh(value, weight));
            step(member)?;
            for (map, weight) in others {
                step(member)?;
                match (self.operation, map.and_then(|map| map.get(member))) {
                    (Operation::Difference, None) => {}
                    (Operation::Intersection, Some(value)) => {
                        so_far = self.fold(so_far, self.weigh(value, *weight))
                    }
                    _ => continue 'members,
                }
            }
            found.push((member, so_far));
            if found.len() == self.limit {
                break;
            }
        }
        Ok(found)
    }

    /// A plain set's members score one.
    fn weigh(&self, value: &[u8], weight: f64) -> f64 {
        if value.is_empty() || self.aggregate == Aggregate::Count {
            weight
        } else {
            score(value) * weight
        }
    }

    fn fold(&self, so_far: f64, next: f64) -> f64 {
        match self.aggregate {
            Aggregate::Sum | Aggregate::Count => not_nan(so_far + next),
            Aggregate::Min => so_far.min(next),
            Aggregate::Max => so_far.max(next),
        }
    }
}

/// Redis takes infinity less infinity, and zero times it, as zero.
fn not_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// SUNION and its relatives. With a `store` event, the first key is the destination.
pub(super) fn combine_sets(
    cx: &mut Call<'_>,
    args: Args<'_>,
    operation: Operation,
    store: Option<&'static str>,
) -> Result {
    let combination = Combination::of(operation);
    let Some(event) = store else {
        return combination.run(cx, &args[1..], &[Kind::Set], |found, _, out| {
            out.set(found.len());
            found.iter().for_each(|(member, _)| out.bulk(member));
        });
    };
    let combination = Combination { work_per_result: 2 * work::ELEMENT, ..combination };
    let set = combination.run(cx, &args[2..], &[Kind::Set], |found, hasher, _| {
        let mut set = Map::new(false);
        found.iter().for_each(|(member, _)| _ = set.insert(member, b"", hasher));
        Collection::Map(Kind::Set, set)
    })?;
    cx.out.count(set.len());
    cx.keys.find(cx.db, args[1]).store(set, event)
}

/// The `[LIMIT n]` of SINTERCARD and ZINTERCARD, and their reply.
pub(super) fn intersection_size(
    cx: &mut Call<'_>,
    keys: Args<'_>,
    mut rest: Args<'_>,
    kinds: &[Kind],
) -> Result {
    let mut combination = Combination::of(Operation::Intersection);
    while let Some(word) = rest.split_off_first() {
        if !word.eq_ignore_ascii_case(b"limit") {
            return Err(Error::SYNTAX);
        }
        combination.limit = at_least(0, operand(&mut rest)?, "ERR LIMIT can't be negative")?;
    }
    combination.run(cx, keys, kinds, |found, _, out| out.count(found.len()))
}

const SCORED_KINDS: &[Kind] = &[Kind::Sorted, Kind::Set];

/// Reads `numkeys key...` as the sorted set commands do, which check the types before the options.
fn scored_inputs<'a>(
    cx: &mut Call<'_>,
    args: Args<'a>,
    name: &str,
) -> Result<(Args<'a>, Args<'a>)> {
    let Ok(count @ 1..) = usize::try_from(integer(args[0])?) else {
        return Err(Error::new(format!("ERR at least 1 input key is needed for '{name}' command")));
    };
    let (keys, rest) = args[1..].split_at_checked(count).ok_or(Error::SYNTAX)?;
    maps(cx.keys, cx.db, keys, SCORED_KINDS)?;
    Ok((keys, rest))
}

pub(super) fn zintercard(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (keys, options) = scored_inputs(cx, &args[1..], "zintercard")?;
    intersection_size(cx, keys, options, SCORED_KINDS)
}

/// `ZUNION numkeys key... [WEIGHTS w...] [AGGREGATE SUM | MIN | MAX | COUNT] [WITHSCORES]` and its
/// relatives. Those whose `name` ends in `store` have a destination first.
pub(super) fn combine_sorted(
    cx: &mut Call<'_>,
    args: Args<'_>,
    operation: Operation,
    name: &'static str,
) -> Result {
    let (stores, is_weighted) = (name.ends_with("store"), operation != Operation::Difference);
    let (keys, mut rest) = scored_inputs(cx, &args[1 + usize::from(stores)..], name)?;
    let (mut combination, mut with_scores) = (Combination::of(operation), false);
    while let Some(word) = rest.split_off_first() {
        match &*keyword(word) {
            b"WEIGHTS" if is_weighted => {
                let weights = rest.split_off(..keys.len()).ok_or(Error::SYNTAX)?.iter();
                let weights = weights.map(|weight| {
                    read_score(weight).or(Err(Error::fixed("ERR weight value is not a float")))
                });
                combination.weights = weights.collect::<Result<_>>()?;
            }
            b"AGGREGATE" if is_weighted => {
                combination.aggregate = match &*keyword(operand(&mut rest)?) {
                    b"SUM" => Aggregate::Sum,
                    b"MIN" => Aggregate::Min,
                    b"MAX" => Aggregate::Max,
                    b"COUNT" => Aggregate::Count,
                    _ => return Err(Error::SYNTAX),
                }
            }
            b"WITHSCORES" if !stores => with_scores = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    combination.work_per_result = 5 * work::ELEMENT;
    let stored = combination.run(cx, keys, SCORED_KINDS, |mut found, hasher, out| {
        found
            .sort_unstable_by(|a, b| (a.1, a.0).partial_cmp(&(b.1, b.0)).expect("no score is NaN"));
        if stores {
            out.count(found.len())
        } else {
            write_members(out, &found, with_scores)
        }
        stores.then(|| sorted_set(&found, hasher))
    })?;
    stored.map_or(Ok(()), |stored| cx.keys.find(cx.db, args[1]).store(stored, name))
}
