//! The commit gate. A reply reveals state, so it waits for the record that holds every effect
//! made before it. That goes for reads, refusals and errors too.

use std::collections::VecDeque;

use leasehold_engine::ClientKey;

use crate::record::{Seq, Term};

#[derive(Debug)]
pub(crate) struct Gate {
    pub term: Term,
    pub sealed: Seq,
    pub committed: Seq,
    /// The latest record that replies have to wait for. It may be the one still open.
    needed: Seq,
    /// The clients that hold replies for each record, oldest first.
    waiting: VecDeque<(Seq, ClientKey)>,
}

impl Gate {
    pub fn new(term: Term, last: Seq) -> Self {
        Self { term, sealed: last, committed: last, needed: last, waiting: VecDeque::new() }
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

    pub fn has_open_record(&self) -> bool {
        self.needed > self.sealed
    }

    pub fn in_flight(&self) -> u64 {
        self.sealed.0 - self.committed.0
    }

    pub fn seal(&mut self) {
        self.sealed = self.needed;
    }

    pub fn is_settled(&self) -> bool {
        self.needed == self.committed
    }

    pub fn commit(&mut self, seq: Seq) {
        assert!(self.committed < seq && seq <= self.sealed, "only a sealed record commits, once");
        self.committed = seq;
    }

    pub fn take_waiting(&mut self) -> Vec<ClientKey> {
        self.waiting.drain(..).map(|(_, client)| client).collect()
    }

    /// A client with replies that may now be sent. It may have gone since.
    pub fn pop_released(&mut self) -> Option<ClientKey> {
        self.waiting.pop_front_if(|(seq, _)| *seq <= self.committed).map(|(_, client)| client)
    }
}
