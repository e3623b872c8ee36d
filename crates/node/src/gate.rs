//! The commit gate. A reply reveals state, so it waits for the record that holds every effect
//! made before it. That goes for reads, refusals and errors too.

use std::collections::VecDeque;

use leasehold_engine::{ClientKey, ServerTime};

use crate::record::{Seq, Term};

/// How long after a write an empty record follows it, if nothing else does. Damage to the last
/// record looks like a torn write, so the last record should not be one that matters.
const VOUCH_AFTER_MILLIS: u64 = 100;

#[derive(Debug)]
pub(crate) struct Gate {
    pub term: Term,
    pub sealed: Seq,
    pub committed: Seq,
    /// The latest record that replies have to wait for. It may be the one still open.
    needed: Seq,
    /// When to seal an empty record.
    vouch_at: ServerTime,
    /// The clients that hold replies for each record, oldest first.
    waiting: VecDeque<(Seq, ClientKey)>,
}

impl Gate {
    pub fn new(term: Term, last: Seq) -> Self {
        let (vouch_at, waiting) = (ServerTime::NEVER, VecDeque::new());
        Self { term, sealed: last, committed: last, needed: last, vouch_at, waiting }
    }

    /// Makes every later reply wait for the open record.
    #[inline]
    pub fn need_open_record(&mut self) {
        self.needed = self.sealed.next();
    }

    /// The record that a reply made now has to wait for, unless it has committed.
    #[inline]
    pub fn barrier(&self) -> Option<Seq> {
        (self.needed > self.committed).then_some(self.needed)
    }

    pub fn wait(&mut self, seq: Seq, client: ClientKey) {
        self.waiting.push_back((seq, client));
    }

    /// Seals the open record if it is time. Only one is in flight, and the next grows meanwhile:
    /// that is the group commit.
    pub fn seal(&mut self, now: ServerTime) -> Option<Seq> {
        let is_needed = self.needed > self.sealed;
        if self.sealed > self.committed || !(is_needed || self.vouch_at <= now) {
            return None;
        }
        self.vouch_at = if is_needed { now.after(VOUCH_AFTER_MILLIS) } else { ServerTime::NEVER };
        self.sealed = self.sealed.next();
        Some(self.sealed)
    }

    /// When `seal` next has something to do, if no command runs first.
    pub fn seal_due(&self) -> ServerTime {
        if self.sealed > self.committed { ServerTime::NEVER } else { self.vouch_at }
    }

    pub fn vouch_at_once(&mut self) {
        if self.vouch_at != ServerTime::NEVER {
            self.vouch_at = ServerTime::default();
        }
    }

    pub fn is_settled(&self) -> bool {
        self.needed.max(self.sealed) == self.committed && self.vouch_at == ServerTime::NEVER
    }

    pub fn commit(&mut self, seq: Seq) {
        assert!(self.committed < seq && seq <= self.sealed, "only a sealed record commits, once");
        self.committed = seq;
    }

    /// A client with replies that may now be sent. It may have gone since.
    pub fn pop_released(&mut self) -> Option<ClientKey> {
        self.waiting.pop_front_if(|(seq, _)| *seq <= self.committed).map(|(_, client)| client)
    }
}
