//! Bugs that the driver can play, to show that the checks notice them.

use leasehold_cluster::{Bytes, Event, Moment, Office, Record};
use leasehold_engine::Engine;
use leasehold_node::Reading;

use crate::clients::LOCKS_DB;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plant {
    ReplyBeforeCommit,
    /// A leader that has lost its majority answers GET from what it has.
    ReadWhenDeposed,
    /// A new leader counts from a second before the last record reached it.
    EarlyReceipt,
    /// Server time runs at half speed.
    SlowClock,
}

/// Does nothing unless it has a plant.
#[derive(Default)]
pub struct Saboteur {
    pub plant: Option<Plant>,
    /// The term and number of the last record that it said had committed.
    forged: Option<(u64, u64)>,
    has_served: bool,
}

impl Saboteur {
    pub fn tamper(&mut self, mut event: Event) -> Option<Event> {
        match (&mut event, self.forged) {
            (Event::Committed(it), Some((term, seq))) if it.term == term && it.seq <= seq => {
                return None;
            }
            (Event::Committed(record), _) if self.plant == Some(Plant::EarlyReceipt) => {
                record.received.boot_micros = record.received.boot_micros.saturating_sub(1_000_000);
            }
            (Event::Reset { .. }, _) => self.forged = None,
            (Event::View(view), _) if view.leader.is_some() => {
                self.has_served = view.office == Office::Serving;
            }
            _ => {}
        }
        Some(event)
    }

    pub fn forge_commit(
        &mut self,
        term: u64,
        seq: u64,
        payload: &Bytes,
        now: Reading,
    ) -> Option<Event> {
        (self.plant == Some(Plant::ReplyBeforeCommit)).then(|| {
            self.forged = Some((term, seq));
            let received = Moment { wall_micros: now.wall_micros, ..Moment::default() };
            Event::Committed(Record { term, seq, payload: payload.clone(), received })
        })
    }

    pub fn forge_reply(&self, engine: &Engine, request: &[u8]) -> Option<String> {
        if self.plant != Some(Plant::ReadWhenDeposed) || !self.has_served || engine.is_serving() {
            return None;
        }
        let key =
            str::from_utf8(request).ok()?.strip_prefix("*2\r\n$3\r\nGET\r\n")?.lines().nth(1)?;
        let line = engine
            .dump()
            .into_iter()
            .find(|line| line.starts_with(&format!("{LOCKS_DB} {key} ")))?;
        let value = line.rsplit(|it: char| !it.is_ascii_digit()).find(|it| !it.is_empty())?;
        Some(format!("${}\r\n{value}\r\n", value.len()))
    }
}
