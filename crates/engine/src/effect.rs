//! Effects: the changes that commands make, in the form that the log stores.
//!
//! Replaying effects needs no clock and cannot fail. Replaying them in order over any later state
//! of a key ends in the right state, which is why a snapshot can be taken while commands run.
//! Most effects state an outcome and so have that for free; a list's edits carry its version.
//! docs/storage.md gives the byte layout.

use std::ops::Range;

use leasehold_resp::MAX_BULK_BYTES;

use crate::collection::{Collection, Edit, End, Kind, score};
use crate::keyspace::{Annex, DbId, Entry, Fence, Text, Value};
use crate::time::ServerTime;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect<'a> {
    Change {
        db: DbId,
        key: &'a [u8],
        change: Change<'a>,
    },
    /// Renames a collection. It depends on the source's state, so a snapshot never overlaps one.
    Move {
        db: DbId,
        key: &'a [u8],
        to_db: DbId,
        to_key: &'a [u8],
        fence: Fence,
    },
    Flush {
        db: DbId,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change<'a> {
    Put(Text<'a>),
    Delete,
    /// A delete that the clock caused.
    Lapse,
    Deadline(ServerTime),
    /// Overwrites part of a string, padding it with zeros up to `offset`.
    Splice {
        offset: usize,
        bytes: &'a [u8],
        fence: Fence,
    },
    /// Replaces the key with an empty collection, which the effects that follow fill.
    Create {
        kind: Kind,
        version: u64,
        deadline: ServerTime,
        fence: Fence,
    },
    /// Encoded edits. Unless `version` is zero, they apply only to a list at that version.
    Edit {
        kind: Kind,
        version: u64,
        edits: &'a [u8],
    },
}

/// Bytes that passed their checksum but are not effects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it holds a change that this version of Leasehold cannot read")]
pub struct UnreadableEffect;

/// No list is edited this often, and counting on from below it cannot overflow.
const VERSION_LIMIT: u64 = 1 << 63;

const PUT: u8 = 1;
const DELETE: u8 = 2;
const LAPSE: u8 = 3;
const DEADLINE: u8 = 4;
const SPLICE: u8 = 5;
const FLUSH: u8 = 6;
const CREATE: u8 = 7;
const EDIT: u8 = 8;
const MOVE: u8 = 9;
const PUT_ANNEXED: u8 = 10;

impl<'a> Effect<'a> {
    /// The effect that makes an entry, less the elements of a collection.
    pub(crate) fn start_of(
        db: DbId,
        Entry { key, value, annex, deadline, fence, .. }: Entry<'a>,
    ) -> Self {
        let change = match value {
            Value::String(value) => Change::Put(Text { value, annex, deadline, fence }),
            Value::Collection(it) => {
                Change::Create { kind: it.kind(), version: it.version(), deadline, fence }
            }
        };
        Self::Change { db, key, change }
    }

    /// Appends the effects that make a whole entry.
    #[inline]
    pub(crate) fn encode_entry(db: DbId, entry: Entry<'a>, out: &mut Vec<u8>) {
        Self::start_of(db, entry).encode(out);
        if let Value::Collection(collection) = entry.value {
            Self::encode_elements(db, entry.key, collection, 0..collection.len(), out);
        }
    }

    /// Appends the effect that adds the elements at some positions.
    pub(crate) fn encode_elements(
        db: DbId,
        key: &[u8],
        collection: &Collection,
        range: Range<usize>,
        out: &mut Vec<u8>,
    ) {
        let mut edits = Vec::new();
        collection.edits(range).for_each(|edit| edit.encode(&mut edits));
        let change = Change::Edit { kind: collection.kind(), version: 0, edits: &edits };
        Effect::Change { db, key, change }.encode(out);
    }

    #[inline(always)]
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let (db, key, change) = match self {
            Self::Flush { db } => return out.extend_from_slice(&[FLUSH, db.0]),
            Self::Move { db, key, to_db, to_key, fence } => {
                out.extend_from_slice(&[MOVE, db.0]);
                put_bytes(out, key);
                out.push(to_db.0);
                put_bytes(out, to_key);
                return put_words(out, [fence.0]);
            }
            Self::Change { db, key, change } => (db, key, change),
        };
        let mut start = |tag| {
            out.extend_from_slice(&[tag, db.0]);
            put_bytes(out, key);
        };
        match change {
            Change::Put(Text { value, annex, deadline, fence }) => {
                start(if annex.is_empty() { PUT } else { PUT_ANNEXED });
                put_words(out, [deadline.0, fence.0]);
                put_bytes(out, value);
                if !annex.is_empty() {
                    put_bytes(out, annex);
                }
            }
            Change::Delete => start(DELETE),
            Change::Lapse => start(LAPSE),
            Change::Deadline(deadline) => {
                start(DEADLINE);
                put_words(out, [deadline.0]);
            }
            Change::Splice { offset, bytes, fence } => {
                start(SPLICE);
                put_words(out, [offset as u64, fence.0]);
                put_bytes(out, bytes);
            }
            Change::Create { kind, version, deadline, fence } => {
                start(CREATE);
                out.push(kind as u8);
                put_words(out, [version, deadline.0, fence.0]);
            }
            Change::Edit { kind, version, edits } => {
                start(EDIT);
                out.push(kind as u8);
                put_words(out, [version]);
                put_bytes(out, edits);
            }
        }
    }

    /// Takes one effect off the front of `input`.
    #[inline]
    pub(crate) fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let tag = *input.split_off_first()?;
        let db = take_db(input)?;
        if tag == FLUSH {
            return Some(Self::Flush { db });
        }
        let key = take_bytes(input)?;
        let change = match tag {
            PUT | PUT_ANNEXED => Change::Put(Text {
                deadline: ServerTime(take_word(input)?),
                fence: take_fence(input)?,
                value: take_bytes(input)?,
                annex: if tag == PUT {
                    b""
                } else {
                    take_bytes(input).filter(|annex| Annex::decode(annex).is_some())?
                },
            }),
            DELETE => Change::Delete,
            LAPSE => Change::Lapse,
            DEADLINE => Change::Deadline(ServerTime(take_word(input)?)),
            SPLICE => {
                let offset = take_word(input)?.try_into().ok()?;
                let (fence, bytes) = (take_fence(input)?, take_bytes(input)?);
                let fits = offset <= MAX_BULK_BYTES.checked_sub(bytes.len())?;
                fits.then_some(Change::Splice { offset, bytes, fence })?
            }
            CREATE => Change::Create {
                kind: take_kind(input)?,
                version: take_word(input).filter(|version| *version < VERSION_LIMIT)?,
                deadline: ServerTime(take_word(input)?),
                fence: take_fence(input)?,
            },
            EDIT => {
                let (kind, version, edits) =
                    (take_kind(input)?, take_word(input)?, take_bytes(input)?);
                let mut rest = edits;
                while !rest.is_empty() {
                    Edit::decode(kind, &mut rest)?;
                }
                Change::Edit { kind, version, edits }
            }
            MOVE => {
                let (to_db, to_key) = (take_db(input)?, take_bytes(input)?);
                return Some(Self::Move { db, key, to_db, to_key, fence: take_fence(input)? });
            }
            _ => return None,
        };
        Some(Self::Change { db, key, change })
    }
}

impl<'a> Edit<'a> {
    /// Appends a tag, a LEB128 number and a string; an insertion has a second string.
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let (tag, number, bytes): (u8, _, &[u8]) = match self {
            Self::Insert { field, .. } => (1, 0, field),
            Self::Remove { field } => (2, 0, field),
            Self::Push { end, item } => (3 + end as u8, 0, item),
            Self::Pop { end, count } => (5 + end as u8, count, b""),
            Self::InsertAt { index, item } => (7, index, item),
            Self::ReplaceAt { index, item } => (8, index, item),
            Self::RemoveMatching { from, count, item } => (9 + from as u8, count, item),
        };
        out.push(tag);
        put_number(out, number);
        put_bytes(out, bytes);
        if let Self::Insert { value, .. } = self {
            put_bytes(out, value);
        }
    }

    /// Takes one edit off the front of `input`, if it is one for a collection of `kind`.
    pub(crate) fn decode(kind: Kind, input: &mut &'a [u8]) -> Option<Self> {
        let (tag, number, item) =
            (*input.split_off_first()?, take_number(input)?, take_bytes(input)?);
        let end = if tag % 2 == 1 { End::Front } else { End::Back };
        Some(match (kind == Kind::List, tag) {
            (false, 1) => {
                let value = take_bytes(input).filter(|value| is_value_of(kind, value))?;
                Self::Insert { field: item, value }
            }
            (false, 2) => Self::Remove { field: item },
            (true, 3 | 4) => Self::Push { end, item },
            (true, 5 | 6) => Self::Pop { end, count: number },
            (true, 7) => Self::InsertAt { index: number, item },
            (true, 8) => Self::ReplaceAt { index: number, item },
            (true, 9 | 10) => Self::RemoveMatching { from: end, count: number, item },
            _ => return None,
        })
    }
}

/// The kinds whose values have a fixed part are ordered by its first word, and NaN has no order.
fn is_value_of(kind: Kind, value: &[u8]) -> bool {
    match kind.least_value_bytes() {
        0 => true,
        least => value.len() >= least && !score(value).is_nan(),
    }
}

impl Fence {
    /// A fence that was read back, unless no counter could have reached it.
    #[inline]
    pub fn stored(word: u64) -> Option<Self> {
        (word < 1 << 53).then_some(Self(word))
    }
}

#[inline]
fn take_fence(input: &mut &[u8]) -> Option<Fence> {
    Fence::stored(take_word(input)?)
}

fn take_db(input: &mut &[u8]) -> Option<DbId> {
    DbId::stored().nth((*input.split_off_first()?).into())
}

fn take_kind(input: &mut &[u8]) -> Option<Kind> {
    let byte = *input.split_off_first()?;
    Kind::ALL.into_iter().find(|kind| *kind as u8 == byte)
}

#[inline(always)]
fn put_words<const N: usize>(out: &mut Vec<u8>, words: [u64; N]) {
    out.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

fn take_word(input: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?))
}

/// Appends a LEB128 length and then the bytes.
#[inline(always)]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len());
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(input)?;
    input.split_off(..len)
}

#[inline(always)]
fn put_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
fn take_number(input: &mut &[u8]) -> Option<usize> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *input.split_off_first()?;
        number |= usize::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_no_command_could_make_are_refused() {
        let is_read = |change| {
            let mut bytes = Vec::new();
            Effect::Change { db: DbId(0), key: b"key", change }.encode(&mut bytes);
            Effect::decode(&mut &bytes[..]).is_some()
        };
        let (deadline, fence) = (ServerTime::NEVER, Fence(1));
        let put = |fence| Change::Put(Text { value: b"", annex: b"", deadline, fence });
        assert!(is_read(put(Fence((1 << 53) - 1))) && !is_read(put(Fence(1 << 53))));
        let splice = |offset| is_read(Change::Splice { offset, bytes: b"x", fence });
        assert!(splice(MAX_BULK_BYTES - 1) && !splice(MAX_BULK_BYTES) && !splice(usize::MAX));
        assert!(!is_read(Change::Create { kind: Kind::List, version: u64::MAX, deadline, fence }));

        for (kind, takes_nan) in [(Kind::Sorted, false), (Kind::Holders, false), (Kind::Hash, true)]
        {
            let is_taken = |score: f64| {
                let (value, mut edit) = ([score.to_le_bytes(); 4].concat(), Vec::new());
                Edit::Insert { field: b"field", value: &value }.encode(&mut edit);
                Edit::decode(kind, &mut &edit[..]).is_some()
            };
            assert_eq!((is_taken(f64::INFINITY), is_taken(f64::NAN)), (true, takes_nan));
        }
    }

    #[test]
    fn effects_round_trip_and_truncations_are_refused() {
        let (db, key, fence) = (DbId(15), &b"key"[..], Fence(7));
        let annex = Annex::Lease { since: ServerTime(1), label: b"label" }.encode();
        let changes = [
            Change::Put(Text {
                value: &[9; 20_000],
                annex: b"",
                deadline: ServerTime::NEVER,
                fence,
            }),
            Change::Put(Text { value: b"token", annex: &annex, deadline: ServerTime(5), fence }),
            Change::Delete,
            Change::Lapse,
            Change::Deadline(ServerTime(5)),
            Change::Splice { offset: 300, bytes: b"", fence },
            Change::Create { kind: Kind::List, version: 3, deadline: ServerTime(5), fence },
            Change::Edit { kind: Kind::Hash, version: 0, edits: b"\x01\x00\x01f\x01v" },
        ];
        let changes = changes.map(|change| Effect::Change { db, key, change });
        for effect in changes.into_iter().chain([
            Effect::Flush { db },
            Effect::Move { db, key, to_db: DbId(1), to_key: b"to", fence },
        ]) {
            let mut bytes = Vec::new();
            effect.encode(&mut bytes);
            assert_eq!(Effect::decode(&mut &bytes[..]), Some(effect));
            assert!((0..bytes.len()).all(|len| Effect::decode(&mut &bytes[..len]).is_none()));
        }
    }
}
