//! The latest changes to keys, in two rings of fixed size.
//!
//! An event names its key by the hash that the lookup had, and its client by number, so recording
//! one writes a single cache line. Locks have a ring to themselves, out of cache traffic's reach.

use super::{DbId, Fence, Mark};
use crate::index::KeyHash;
use crate::limits::{HISTORY_LOCK_EVENTS, HISTORY_OTHER_EVENTS, Meter};
use crate::time::ServerTime;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum What {
    Created,
    /// The whole value is another one.
    Overwritten,
    /// Part of the value changed, or it was written again as it was.
    Modified,
    /// The expiry was set or moved.
    Renewed,
    Persisted,
    Released,
    #[default]
    Deleted,
    Broken,
    Lapsed,
    Evicted,
    Flushed,
    /// One holder of a shared lock came, went or ran out, which says nothing of the others.
    Joined,
    Left,
    Dropped,
}

impl What {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Overwritten => "overwritten",
            Self::Modified => "modified",
            Self::Renewed => "renewed",
            Self::Persisted => "persisted",
            Self::Released => "released",
            Self::Deleted => "deleted",
            Self::Broken => "broken",
            Self::Lapsed => "lapsed",
            Self::Evicted => "evicted",
            Self::Flushed => "flushed",
            Self::Joined => "joined",
            Self::Left => "left",
            Self::Dropped => "dropped",
        }
    }

    pub fn removes_key(self) -> bool {
        use What::*;
        matches!(self, Released | Deleted | Broken | Lapsed | Evicted | Flushed)
    }

    /// Whether the server did it, though some client's command may have prompted it.
    pub fn is_servers_own(self) -> bool {
        matches!(self, Self::Lapsed | Self::Dropped | Self::Evicted)
    }
}

/// How a command came to run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Via {
    #[default]
    Request,
    Script,
    Transaction,
    Guard,
    Queue,
    /// No command: the connection of an `EPHEMERAL` lease closed.
    Disconnect,
}

impl Via {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Request => None,
            Self::Script => Some("script"),
            Self::Transaction => Some("transaction"),
            Self::Guard => Some("guard"),
            Self::Queue => Some("queue"),
            Self::Disconnect => Some("disconnect"),
        }
    }
}

/// Stands for a client under one name and user. The host knows which.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AuthorId(pub u32);

/// Who is writing now, and how.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cause {
    pub command: &'static str,
    pub author: AuthorId,
    pub via: Via,
    /// What a key that it creates is taken for.
    pub mark: Mark,
    pub is_break: bool,
}

/// What happened to a key, and the lease that it happened to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub what: What,
    pub fence: Fence,
    /// As the event left it. For a removal, as it was.
    pub deadline: ServerTime,
    pub had_expiry: bool,
}

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
pub(crate) struct KeyChange {
    hash: KeyHash,
    /// Its place among the events of both rings.
    order: u64,
    pub at: ServerTime,
    pub fence: Fence,
    pub deadline: ServerTime,
    pub command: &'static str,
    pub author: AuthorId,
    pub via: Via,
    pub what: What,
    pub db: DbId,
    pub had_expiry: bool,
}

const _: () = assert!(size_of::<KeyChange>() == 64);

#[derive(Debug)]
struct Ring {
    /// Grows into its capacity, so an idle server does not pay for it.
    events: Vec<KeyChange>,
    /// One less than the capacity, which is a power of two.
    mask: usize,
    written: usize,
}

impl Ring {
    fn new(capacity: usize) -> Self {
        assert!(capacity.is_power_of_two());
        Self { events: Vec::with_capacity(capacity), mask: capacity - 1, written: 0 }
    }

    #[inline(always)]
    fn push(&mut self, event: KeyChange) {
        match self.events.get_mut(self.written & self.mask) {
            Some(oldest) => *oldest = event,
            None => self.events.push(event),
        }
        self.written += 1;
    }

    /// The time of the oldest event, if any before it has been lost.
    fn horizon(&self) -> Option<ServerTime> {
        (self.written > self.events.len()).then(|| self.events[self.written & self.mask].at)
    }
}

#[derive(Debug)]
pub(crate) struct History {
    pub cause: Cause,
    pub began_at: ServerTime,
    /// Whether there were keys before the first event.
    pub began_with_keys: bool,
    /// For other keys, and for locks.
    rings: [Ring; 2],
}

impl Default for History {
    fn default() -> Self {
        let rings = [HISTORY_OTHER_EVENTS, HISTORY_LOCK_EVENTS].map(Ring::new);
        Self { cause: Cause::default(), began_at: ServerTime(0), began_with_keys: false, rings }
    }
}

impl History {
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        at: ServerTime,
        (db, hash): (DbId, KeyHash),
        is_lock: bool,
        Outcome { what, fence, deadline, had_expiry }: Outcome,
    ) {
        let Cause { command, author, via, .. } = self.cause;
        let order = (self.rings[0].written + self.rings[1].written) as u64;
        self.rings[usize::from(is_lock)].push(KeyChange {
            hash,
            order,
            at,
            fence,
            deadline,
            command,
            author,
            via,
            what,
            db,
            had_expiry,
        });
    }

    /// One event stands for every key of the database.
    pub(super) fn record_flush(&mut self, at: ServerTime, db: DbId) {
        let (fence, deadline) = (Fence::default(), ServerTime::NEVER);
        let outcome = Outcome { what: What::Flushed, fence, deadline, had_expiry: false };
        self.record(at, (db, KeyHash::default()), true, outcome);
    }

    /// The times before which events have been lost: those of other keys, and those of locks.
    pub fn horizons(&self) -> [Option<ServerTime>; 2] {
        self.rings.each_ref().map(Ring::horizon)
    }

    /// What is remembered of a key and its fill lease, oldest first.
    pub(super) fn of(&self, db: DbId, hash: KeyHash, meter: &mut Meter) -> Vec<KeyChange> {
        const WORK_PER_EVENT: u64 = 5;
        let concerns = |event: &&KeyChange| {
            (event.hash == hash || event.what == What::Flushed) && event.db.fills() == db.fills()
        };
        let all = self.rings.iter().flat_map(|ring| &ring.events);
        let mut events: Vec<_> = all.filter(concerns).copied().collect();
        let scanned: usize = self.rings.iter().map(|ring| ring.events.len()).sum();
        meter.charge(scanned as u64 * WORK_PER_EVENT + events.len() as u64 * crate::work::KEY);
        events.sort_by_key(|event| event.order);

        // A flush is part of the story only if the key may have been there.
        let may_be_older = self.began_with_keys || self.horizons() != [None, None];
        let mut may_exist = [may_be_older, false];
        events.retain(|event| {
            let may_exist = &mut may_exist[usize::from(event.db.is_fills())];
            std::mem::replace(may_exist, !event.what.removes_key()) || event.what != What::Flushed
        });
        // With no sign that it was, the flush is of interest only while nothing has followed.
        if events.len() > 1 && events[0].what == What::Flushed {
            events.remove(0);
        }
        events
    }
}
