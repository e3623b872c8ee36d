//! Effects: the changes that commands make, in the form that the log stores.
//!
//! An effect states an outcome, never a computation, so replaying it needs no clock and cannot
//! fail. Replaying effects in order over any later state of a key ends in the right state, which
//! is why a snapshot can be taken while commands run. docs/storage.md gives the byte layout.

use crate::keyspace::{DbId, Entry, Fence};
use crate::time::ServerTime;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect<'a> {
    Change { db: DbId, key: &'a [u8], change: Change<'a> },
    Flush { db: DbId },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change<'a> {
    Put {
        value: &'a [u8],
        deadline: ServerTime,
        fence: Fence,
    },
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
}

/// Bytes that passed their checksum but are not effects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it holds a change that this version of Leasehold cannot read")]
pub struct UnreadableEffect;

const PUT: u8 = 1;
const DELETE: u8 = 2;
const LAPSE: u8 = 3;
const DEADLINE: u8 = 4;
const SPLICE: u8 = 5;
const FLUSH: u8 = 6;

impl<'a> Effect<'a> {
    pub(crate) fn put(db: DbId, entry: Entry<'a>) -> Self {
        let Entry { key, value, deadline, fence } = entry;
        Self::Change { db, key, change: Change::Put { value, deadline, fence } }
    }

    #[inline(always)]
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let (db, key, change) = match self {
            Self::Flush { db } => return out.extend_from_slice(&[FLUSH, db.0]),
            Self::Change { db, key, change } => (db, key, change),
        };
        let mut start = |tag| {
            out.extend_from_slice(&[tag, db.0]);
            put_bytes(out, key);
        };
        match change {
            Change::Put { value, deadline, fence } => {
                start(PUT);
                put_words(out, [deadline.0, fence.0]);
                put_bytes(out, value);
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
        }
    }

    /// Takes one effect off the front of `input`.
    #[inline]
    pub(crate) fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let tag = *input.split_off_first()?;
        let db = DbId::new((*input.split_off_first()?).into())?;
        if tag == FLUSH {
            return Some(Self::Flush { db });
        }
        let key = take_bytes(input)?;
        let change = match tag {
            PUT => Change::Put {
                deadline: ServerTime(take_word(input)?),
                fence: Fence(take_word(input)?),
                value: take_bytes(input)?,
            },
            DELETE => Change::Delete,
            LAPSE => Change::Lapse,
            DEADLINE => Change::Deadline(ServerTime(take_word(input)?)),
            SPLICE => Change::Splice {
                offset: take_word(input)?.try_into().ok()?,
                fence: Fence(take_word(input)?),
                bytes: take_bytes(input)?,
            },
            _ => return None,
        };
        Some(Self::Change { db, key, change })
    }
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
    let mut len = bytes.len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut len = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        len |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return input.split_off(..len);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_round_trip_and_truncations_are_refused() {
        let (db, key, fence) = (DbId(15), &b"key"[..], Fence(7));
        let changes = [
            Change::Put { value: &[9; 20_000], deadline: ServerTime::NEVER, fence },
            Change::Delete,
            Change::Lapse,
            Change::Deadline(ServerTime(5)),
            Change::Splice { offset: 300, bytes: b"", fence },
        ];
        let changes = changes.map(|change| Effect::Change { db, key, change });
        for effect in changes.into_iter().chain([Effect::Flush { db }]) {
            let mut bytes = Vec::new();
            effect.encode(&mut bytes);
            assert_eq!(Effect::decode(&mut &bytes[..]), Some(effect));
            assert!((0..bytes.len()).all(|len| Effect::decode(&mut &bytes[..len]).is_none()));
        }
    }
}
