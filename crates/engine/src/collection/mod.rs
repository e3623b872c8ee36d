//! The values that are not strings, and the edits that change them.

mod list;
mod map;
mod pack;
mod ranked;
mod table;

use ahash::RandomState;

pub(crate) use self::list::{End, List};
pub(crate) use self::map::{Map, score};
use self::table::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Hash = 1,
    List = 2,
    Set = 3,
    Sorted = 4,
    /// The holders of a shared lock or a semaphore, by deadline.
    Holders = 5,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Hash, Self::List, Self::Set, Self::Sorted, Self::Holders];

    /// The fixed part of each value in a map of this kind.
    pub fn least_value_bytes(self) -> usize {
        match self {
            Self::Sorted => 8,
            Self::Holders => 32,
            _ => 0,
        }
    }

    /// As TYPE gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::List => "list",
            Self::Set => "set",
            Self::Sorted => "zset",
            Self::Holders => "lock",
        }
    }
}

/// One change to a collection. The first two are for maps and the rest for lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edit<'a> {
    Insert { field: &'a [u8], value: &'a [u8] },
    Remove { field: &'a [u8] },
    Push { end: End, item: &'a [u8] },
    Pop { end: End, count: usize },
    InsertAt { index: usize, item: &'a [u8] },
    ReplaceAt { index: usize, item: &'a [u8] },
    RemoveMatching { from: End, count: usize, item: &'a [u8] },
}

#[derive(Debug, Clone)]
pub(crate) enum Collection {
    Map(Kind, Map),
    List(List),
}

impl Collection {
    /// What even an empty one counts for.
    pub const OVERHEAD: usize = 32;

    pub fn new(kind: Kind, version: u64) -> Self {
        match kind {
            Kind::List => {
                let mut list = List::default();
                list.version = version;
                Self::List(list)
            }
            _ => Self::Map(kind, Map::new(matches!(kind, Kind::Sorted | Kind::Holders))),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Map(kind, _) => *kind,
            Self::List(_) => Kind::List,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Map(_, map) => map.len(),
            Self::List(list) => list.len(),
        }
    }

    /// Zero for a map, whose edits can safely be applied twice.
    pub fn version(&self) -> u64 {
        if let Self::List(list) = self { list.version } else { 0 }
    }

    pub fn advance_version(&mut self) {
        if let Self::List(list) = self {
            list.version += 1;
        }
    }

    pub fn footprint(&self) -> usize {
        Self::OVERHEAD
            + match self {
                Self::Map(_, map) => map.footprint(),
                Self::List(list) => list.footprint(),
            }
    }

    /// Applies an edit, and tells whether it added or removed anything. Positions out of range are
    /// tolerated: replay may meet a later list under the same key.
    pub fn apply(&mut self, edit: Edit<'_>, hasher: &RandomState) -> bool {
        let len = self.len();
        match (&mut *self, edit) {
            (Self::Map(_, map), Edit::Insert { field, value }) => {
                return map.insert(field, value, hasher);
            }
            (Self::Map(_, map), Edit::Remove { field }) => return map.remove(field),
            (Self::List(list), Edit::Push { end: End::Front, item }) => list.insert(0, item),
            (Self::List(list), Edit::Push { end: End::Back, item }) => list.insert(len, item),
            (Self::List(list), Edit::Pop { end, count }) => list.pop(end, count),
            (Self::List(list), Edit::InsertAt { index, item }) => list.insert(index.min(len), item),
            (Self::List(list), Edit::ReplaceAt { index, item }) => list.replace(index, item),
            (Self::List(list), Edit::RemoveMatching { from, count, item }) => {
                list.remove_matching(item, from, count);
            }
            _ => unreachable!("an edit is made for its collection's kind"),
        }
        self.len() != len
    }

    /// The edits that would build the elements at some positions.
    pub fn edits(&self, range: std::ops::Range<usize>) -> Box<dyn Iterator<Item = Edit<'_>> + '_> {
        match self {
            Self::Map(_, map) => {
                Box::new(map.slice(range).map(|(field, value)| Edit::Insert { field, value }))
            }
            Self::List(list) => {
                let items = list.iter_from(range.start).take(range.len());
                Box::new(items.map(|item| Edit::Push { end: End::Back, item }))
            }
        }
    }

    /// Brings a small collection into the processor's cache. A large hash or set gives its table.
    #[inline]
    pub fn warm(&self) -> Option<&Table> {
        match self {
            Self::Map(_, map) => map.warm(),
            Self::List(list) => {
                list.warm();
                None
            }
        }
    }

    /// Frees a small part of a collection that is being discarded, and tells whether it did.
    pub fn dismantle(&mut self) -> bool {
        const STEP: usize = 64;
        match self {
            Self::Map(_, map) => map.dismantle(STEP),
            Self::List(list) => {
                list.pop(End::Back, 8 * STEP);
                list.len() > 0
            }
        }
    }
}
