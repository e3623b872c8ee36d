//! A stored key, as commands see it.

use super::{Annex, Fence, store};
use crate::collection::{Collection, Edit};
use crate::time::ServerTime;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
    /// Encoded, and empty for all that Redis commands make.
    pub annex: &'a [u8],
    pub deadline: ServerTime,
    /// The counter's value when the key was created or its string last became a different one.
    pub fence: Fence,
    pub mark: Mark,
}

/// Whether a key that Redis commands made looks like a lock. It lies in the fence's spare bits, is
/// not logged, and decides only how the key is reported.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mark {
    #[default]
    Plain = 0,
    /// A script created it, as libraries do whose locks are hashes or sorted sets.
    Scripted = 1,
    /// SET NX or SETNX created it.
    Claimed = 2,
}

impl Mark {
    #[inline(always)]
    pub(crate) fn is_lock(self, deadline: ServerTime) -> bool {
        self == Self::Claimed || (self == Self::Scripted && deadline != ServerTime::NEVER)
    }
}

/// A string with all that is stored beside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Text<'a> {
    pub value: &'a [u8],
    pub annex: &'a [u8],
    pub deadline: ServerTime,
    pub fence: Fence,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Value<'a> {
    String(&'a [u8]),
    Collection(&'a Collection),
}

impl Value<'_> {
    /// As TYPE gives it.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::Collection(collection) => collection.kind().name(),
        }
    }

    /// What it counts for against the memory cap, under a key of `key_len` bytes.
    #[inline]
    pub(crate) fn footprint(self, key_len: usize, annex: &[u8]) -> usize {
        match self {
            Self::String(value) => store::string_footprint(key_len, value.len(), annex),
            Self::Collection(collection) => store::boxed_footprint(key_len, collection.footprint()),
        }
    }
}

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn annex(&self) -> Annex<'a> {
        Annex::decode(self.annex).expect("it was checked on its way in")
    }

    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        self.value.footprint(self.key.len(), self.annex)
    }
}

/// The same text for the same contents, whatever their layout.
impl std::fmt::Display for Entry<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { key, value, annex, deadline: ServerTime(deadline), fence: Fence(fence), .. } =
            self;
        write!(formatter, "{} fence={fence} deadline={deadline} ", key.escape_ascii())?;
        if !annex.is_empty() {
            write!(formatter, "annex={} ", annex.escape_ascii())?;
        }
        let collection = match value {
            Value::String(value) => return value.escape_ascii().fmt(formatter),
            Value::Collection(collection) => collection,
        };
        let describe = |edit| match edit {
            Edit::Insert { field, value } => {
                format!("{}={}", field.escape_ascii(), value.escape_ascii())
            }
            Edit::Push { item, .. } => item.escape_ascii().to_string(),
            _ => unreachable!("contents are insertions or pushes"),
        };
        let mut items: Vec<_> = collection.edits(0..collection.len()).map(describe).collect();
        if matches!(collection, Collection::Map(..)) {
            items.sort_unstable();
        }
        write!(formatter, "{} [{}]", value.type_name(), items.join(", "))
    }
}
