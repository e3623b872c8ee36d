//! A node before it serves. It has no connections, so nothing can be answered from partial state.

use std::time::Duration;

use leasehold_engine::{Engine, UnreadableEffect};

use crate::clock::{BootId, Clock, Reading};
use crate::gate::Gate;
use crate::node::Node;
use crate::record::{Header, Seq, Term, first_fence};

pub struct Recovery {
    engine: Engine,
    newest: Option<Header>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("a record's header is cut short or out of range")]
    Truncated,
    #[error("record {found} stands where record {expected} should")]
    OutOfOrder { found: u64, expected: u64 },
    #[error(transparent)]
    Effect(#[from] UnreadableEffect),
}

#[derive(Debug, Clone, Copy)]
pub struct Startup {
    /// The number of the last record in the log.
    pub last: Seq,
    pub boot: BootId,
    pub now: Reading,
    /// How far the wall clock may have run ahead over a reboot.
    pub clock_skew: Duration,
}

impl Recovery {
    pub fn new(engine: Engine) -> Self {
        Self { engine, newest: None }
    }

    /// Applies a snapshot chunk, or the record that the log numbers `seq`.
    pub fn replay(&mut self, seq: Option<Seq>, record: &[u8]) -> Result<(), ReplayError> {
        let (header, effects) = Header::decode(record).ok_or(ReplayError::Truncated)?;
        if let Some(Seq(expected)) = seq.filter(|seq| *seq != header.seq) {
            return Err(ReplayError::OutOfOrder { found: header.seq.0, expected });
        }
        self.engine.replay(effects)?;
        self.newest = Some(header);
        Ok(())
    }

    pub fn finish(mut self, startup: Startup) -> Node {
        let clock = resume_from(self.newest, &mut self.engine, startup);
        let term = Term(self.newest.map_or(0, |header| header.term.0) + 1);
        let mut gate = Gate::new(term, startup.last);
        if self.engine.settings().durable {
            // The first record overwrites any torn tail, and stores the new clock anchor.
            gate.need_open_record();
        }
        Node::new(self.engine, clock, gate)
    }
}

/// Starts an engine at the time and the fence that follow from the newest record.
pub(crate) fn resume_from(newest: Option<Header>, engine: &mut Engine, startup: Startup) -> Clock {
    let Startup { boot, now, clock_skew, .. } = startup;
    let anchor = newest.map(|header| header.anchor);
    let clock = Clock::resume(anchor, boot, now, clock_skew.as_micros() as u64);
    let last_fence = newest.map_or(first_fence(now.wall_micros), |header| header.last_fence);
    engine.start(clock.now(), last_fence);
    clock
}
