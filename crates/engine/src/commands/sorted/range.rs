//! Ranges of a sorted set. Each kind becomes a range of ranks, in logarithmic time.

use std::ops::Range;

use super::{SORTED, remove_ranks, sorted_set, write_members};
use crate::collection::Map;
use crate::commands::elements::positions;
use crate::commands::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Name,
}

/// A cut between members: just before a value, or just after it.
#[derive(Debug, Clone, Copy)]
enum Cut<'a> {
    Start,
    End,
    Score { score: f64, after: bool },
    Name { name: &'a [u8], after: bool },
}

impl<'a> Cut<'a> {
    /// An inclusive upper bound cuts after its value, and so does an exclusive lower one.
    fn parse(arg: &'a [u8], by: By, is_upper: bool) -> Result<Self> {
        match (by, arg) {
            (By::Name, b"-") => Ok(Self::Start),
            (By::Name, b"+") => Ok(Self::End),
            (By::Name, [b'[', name @ ..]) => Ok(Self::Name { name, after: is_upper }),
            (By::Name, [b'(', name @ ..]) => Ok(Self::Name { name, after: !is_upper }),
            (By::Name, _) => Err(Error::fixed("ERR min or max not valid string range item")),
            _ => {
                let exclusive = arg.strip_prefix(b"(");
                let score = match exclusive.unwrap_or(arg).trim_ascii_start() {
                    b"" => Some(0.0),
                    text => double(text),
                };
                let score = score.ok_or(Error::fixed("ERR min or max is not a float"))?;
                Ok(Self::Score { score, after: is_upper != exclusive.is_some() })
            }
        }
    }

    fn rank(self, map: &Map) -> usize {
        match self {
            Self::Start => 0,
            Self::End => map.len(),
            Self::Score { score, after } => {
                map.count_by_score(|other| other < score || (after && other == score))
            }
            Self::Name { name, after } => {
                map.count_by_member(|other| other < name || (after && other == name))
            }
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Bounds<'a> {
    Ranks(i64, i64),
    Cuts(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    fn parse(low: &'a [u8], high: &'a [u8], by: By) -> Result<Self> {
        Ok(match by {
            By::Rank => Self::Ranks(integer(low)?, integer(high)?),
            _ => Self::Cuts(Cut::parse(low, by, false)?, Cut::parse(high, by, true)?),
        })
    }

    fn ranks(self, map: Option<&Map>) -> Range<usize> {
        match (self, map) {
            (_, None) => 0..0,
            (Self::Ranks(start, stop), Some(map)) => positions(start, stop, map.len()),
            (Self::Cuts(low, high), Some(map)) => {
                let end = high.rank(map);
                low.rank(map).min(end)..end
            }
        }
    }
}

pub(super) fn count(cx: &mut Call<'_>, args: Args<'_>, by: By) -> Result {
    let bounds = Bounds::parse(args[2], args[3], by)?;
    cx.out.count(bounds.ranks(cx.keys.find(cx.db, args[1]).map(SORTED)?).len());
    Ok(())
}

pub(super) fn remove_range(
    cx: &mut Call<'_>,
    args: Args<'_>,
    by: By,
    event: &'static str,
) -> Result {
    let bounds = Bounds::parse(args[2], args[3], by)?;
    let mut slot = cx.keys.find(cx.db, args[1]);
    let ranks = bounds.ranks(slot.map(SORTED)?);
    cx.out.count(remove_ranks(&mut slot, ranks, event)?.len());
    Ok(())
}

struct Query<'a> {
    bounds: Bounds<'a>,
    from: End,
    /// An offset and a count. A negative count means all.
    limit: (i64, i64),
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Reads `start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]`. The older
    /// commands have their order `fixed` by their names.
    fn parse(args: Args<'a>, fixed: Option<(By, End)>, stores: bool) -> Result<Self> {
        let (mut by, mut from) = fixed.unzip();
        let (mut limit, mut with_scores, mut rest) = ((0, -1), false, &args[2..]);
        while let Some(word) = rest.split_off_first() {
            match &*keyword(word) {
                b"WITHSCORES" if !stores => with_scores = true,
                b"LIMIT" if let Some([offset, count]) = rest.split_off(..2) => {
                    limit = (integer(offset)?, integer(count)?)
                }
                b"REV" if from.is_none() => from = Some(End::Back),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Name),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Front));
        if by == By::Rank && limit.1 != -1 {
            return Err(Error::fixed(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Name && with_scores {
            return Err(Error::fixed(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let (low, high) = if by != By::Rank && from == End::Back {
            (args[1], args[0])
        } else {
            (args[0], args[1])
        };
        Ok(Self { bounds: Bounds::parse(low, high, by)?, from, limit, with_scores })
    }

    fn run<'m>(&self, map: Option<&'m Map>) -> Vec<(&'m [u8], f64)> {
        let (Some(map), ranks) = (map, self.bounds.ranks(map)) else { return Vec::new() };
        // Positions count from the chosen end, within the whole set or within the bounds.
        let (within, picked) = match self.bounds {
            Bounds::Ranks(..) => (0..map.len(), ranks),
            Bounds::Cuts(..) => {
                let [offset, count] =
                    [self.limit.0, self.limit.1].map(|n| usize::try_from(n).unwrap_or(usize::MAX));
                (
                    ranks.clone(),
                    offset.min(ranks.len())..offset.saturating_add(count).min(ranks.len()),
                )
            }
        };
        match self.from {
            End::Front => map.ranked(within.start + picked.start..within.start + picked.end),
            End::Back => map
                .ranked(within.end - picked.end..within.end - picked.start)
                .into_iter()
                .rev()
                .collect(),
        }
    }
}

pub(super) fn range(cx: &mut Call<'_>, args: Args<'_>, fixed: Option<(By, End)>) -> Result {
    let query = Query::parse(&args[2..], fixed, false)?;
    write_members(cx.out, &query.run(cx.keys.find(cx.db, args[1]).map(SORTED)?), query.with_scores);
    Ok(())
}

pub(super) fn zrangestore(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (query, hasher) = (Query::parse(&args[3..], None, true)?, cx.keys.hasher().clone());
    let stored = sorted_set(&query.run(cx.keys.find(cx.db, args[2]).map(SORTED)?), &hasher);
    cx.out.count(stored.len());
    cx.keys.find(cx.db, args[1]).store(stored, "zrangestore")
}
