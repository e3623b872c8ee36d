//! Whether a key is a lock. Caches, sessions and one-time codes are written with NX and deleted
//! too, so that alone shows nothing.

use super::shadow::Digest;
use crate::pattern;

/// The refusals in a row, with no look at the value, that show a client to be waiting its turn.
const RETRIES: u32 = 3;
/// The signs in a key's conduct that it takes.
const ENOUGH: u8 = 2;

#[derive(Default)]
pub(super) struct Evidence {
    pub is_named: bool,
    /// It was taken by a native command, or released or renewed by its token.
    pub is_declared: bool,
    /// This outweighs all else.
    pub is_counter: bool,
    /// It was used as a cache entry, a default or a record.
    pub looks_like_data: bool,
    signs: u8,
    was_read: bool,
    last_released: Option<Digest>,
    /// The rest are about the present lease.
    reads: u32,
    /// A loser may look at who won.
    excused_reads: u32,
    retries: u32,
    is_contested: bool,
}

impl Evidence {
    pub fn new(key: &[u8]) -> Self {
        Self { is_named: pattern::names_a_lock(key), ..Self::default() }
    }

    /// It is a lock, whatever other keys of its pattern are.
    pub fn is_conclusive(&self) -> bool {
        !self.is_counter && (self.is_named || self.is_declared)
    }

    pub fn is_data(&self) -> bool {
        self.is_counter || (self.looks_like_data && !self.is_conclusive())
    }

    /// Its vote on whether the keys of its pattern are locks.
    pub fn vote(&self) -> i64 {
        match self.is_conclusive() || self.signs >= ENOUGH {
            true if !self.is_data() => 1,
            _ => -i64::from(self.is_data() || self.was_read),
        }
    }

    pub fn is_unread(&self) -> bool {
        self.reads == 0
    }

    pub fn note_bid(&mut self, value: &[u8], follows_miss: bool) {
        // A miss and then an NX write is how a cache is filled. Zero starts a counter.
        self.looks_like_data |= follows_miss || value == b"0" || is_document(value);
    }

    pub fn note_grant(&mut self) {
        (self.reads, self.excused_reads, self.retries, self.is_contested) = Default::default();
    }

    /// `is_retry` if the last to be refused was this client too, and its token is a random one.
    pub fn note_refusal(&mut self, is_rival: bool, is_retry: bool) {
        self.is_contested |= is_rival;
        self.excused_reads = self.excused_reads.saturating_add(1);
        self.retries = if is_retry { self.retries.saturating_add(1) } else { self.retries.max(1) };
        if self.retries >= RETRIES {
            self.signs = ENOUGH;
        }
    }

    /// A holder checks its token once. Data is read again and again.
    pub fn note_read(&mut self) {
        self.retries = 0;
        match self.excused_reads.checked_sub(1) {
            Some(left) => self.excused_reads = left,
            None => (self.reads, self.was_read) = (self.reads.saturating_add(1), true),
        }
        self.looks_like_data |= self.reads > 1 && self.signs < ENOUGH;
    }

    pub fn note_release(&mut self, token: Digest, is_random: bool, is_by_holder: bool) {
        let is_fresh = self.last_released.replace(token) != Some(token) && is_random;
        // A random value that nobody read was there only to keep others out.
        let signs = [is_fresh, is_fresh && self.is_unread(), self.is_contested && is_by_holder];
        self.signs = ENOUGH.min(self.signs + signs.into_iter().map(u8::from).sum::<u8>());
    }
}

/// Such as a UUID, or 16 or more hex or base 64 digits.
pub(super) fn is_random(value: &[u8]) -> bool {
    let mixes = |kind: fn(&u8) -> bool| {
        value.windows(2).filter(|pair| kind(&pair[0]) && pair[1].is_ascii_alphabetic()).count()
    };
    value.len() >= 16
        && !is_document(value)
        && (mixes(u8::is_ascii_digit) >= 2 || mixes(u8::is_ascii_uppercase) >= 4)
}

/// Such as JSON, HTML or prose.
fn is_document(value: &[u8]) -> bool {
    value.len() > 256 || value.iter().any(|byte| b" \n\"<{[".contains(byte))
}

/// Such as `1`, `true` or `locked`.
pub(super) fn is_word(token: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || b"_-".contains(byte);
    token.len() <= 2 || (token.len() <= 12 && token.iter().all(is_letter))
}
