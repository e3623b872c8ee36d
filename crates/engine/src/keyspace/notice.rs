//! What the keyspace tells those who listen: keyspace notifications and client tracking.

use super::DbId;

bitflags::bitflags! {
    /// The letters of `notify-keyspace-events`.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct EventClasses: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const NEW = 1 << 10;
        const OVERWRITTEN = 1 << 11;
        const TYPE_CHANGED = 1 << 12;
        const KEYSPACE = 1 << 13;
        const KEYEVENT = 1 << 14;
        const MISS = 1 << 15;
    }
}

impl EventClasses {
    /// One letter for each bit, from the lowest.
    const LETTERS: &str = "g$lshzxetdnocKEm";
    /// What `A` stands for.
    const ALL: Self = Self::from_bits_retain(Self::NEW.bits() - 1);
}

impl std::str::FromStr for EventClasses {
    type Err = String;

    fn from_str(letters: &str) -> Result<Self, String> {
        let class = |letter| match Self::LETTERS.find(letter) {
            Some(bit) => Ok(Self::from_bits_retain(1 << bit)),
            None if letter == 'A' => Ok(Self::ALL),
            None => Err(format!("Invalid event class character. Use 'A{}'.", Self::LETTERS)),
        };
        letters.chars().map(class).collect()
    }
}

impl std::fmt::Display for EventClasses {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (all, rest) =
            if self.contains(Self::ALL) { ("A", *self - Self::ALL) } else { ("", *self) };
        let letters = Self::LETTERS.char_indices().filter(|(bit, _)| rest.bits() >> bit & 1 == 1);
        write!(formatter, "{all}{}", letters.map(|(_, letter)| letter).collect::<String>())
    }
}

/// A keyspace notification's class and name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyEvent(pub EventClasses, pub &'static str);

impl KeyEvent {
    pub const SET: Self = Self::string("set");
    pub const DELETE: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const PERSIST: Self = Self::generic("persist");
    pub const LAPSE: Self = Self(EventClasses::EXPIRED, "expired");
    pub const EVICT: Self = Self(EventClasses::EVICTED, "evicted");
    pub const NEW: Self = Self(EventClasses::NEW, "new");
    pub const OVERWRITTEN: Self = Self(EventClasses::OVERWRITTEN, "overwritten");
    pub const TYPE_CHANGED: Self = Self(EventClasses::TYPE_CHANGED, "type_changed");
    pub const MISS: Self = Self(EventClasses::MISS, "keymiss");

    pub const fn generic(name: &'static str) -> Self {
        Self(EventClasses::GENERIC, name)
    }

    pub const fn string(name: &'static str) -> Self {
        Self(EventClasses::STRING, name)
    }
}

#[derive(Debug)]
pub(crate) enum Notice {
    Event { db: DbId, key: Box<[u8]>, event: KeyEvent },
    Changed { key: Box<[u8]>, by_clock: bool },
    Flushed,
}

/// Notices are made only if something listens, and taken after each command.
#[derive(Debug, Default)]
pub(crate) struct Notices {
    pub classes: EventClasses,
    pub wants_changes: bool,
    pub pending: Vec<Notice>,
}

impl Notices {
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.wants_changes || !self.classes.is_empty()
    }

    #[inline]
    pub fn event(&mut self, db: DbId, key: &[u8], event: KeyEvent) {
        if self.classes.intersects(event.0) && !db.is_fills() {
            self.pending.push(Notice::Event { db, key: key.into(), event });
        }
    }

    #[inline]
    pub(super) fn changed(&mut self, key: &[u8], by_clock: bool) {
        if self.wants_changes {
            self.pending.push(Notice::Changed { key: key.into(), by_clock });
        }
    }

    pub fn flushed(&mut self) {
        if self.wants_changes {
            self.pending.push(Notice::Flushed);
        }
    }
}
