//! The node's side of the log seam: sealing records, and hearing that they have committed.

use super::Node;
use crate::connection::SLICE_WORK;
use crate::record::{Header, LogEvent, LogRequest, Record, Seq};

impl Node {
    pub fn handle_log(&mut self, event: LogEvent) {
        let LogEvent::Committed(seq) = event else {
            return self.snapshotter.handle(event, &mut self.engine);
        };
        self.gate.commit(seq);
        self.release_replies(seq);
    }

    pub fn poll_log(&mut self) -> Option<LogRequest> {
        self.note_effects();
        if self.micros_to_seal() == Some(0) {
            self.gate.seal();
            self.sealed_at_micros.push_back(self.clock.anchor().boot_micros);
            if let Some(replica) = &mut self.replica {
                let has_effects = self.engine.unlogged_bytes() > 0;
                replica.note_sealed(self.gate.sealed, has_effects, self.clock.anchor().boot_micros);
            }
            self.engine.counters().log_records += 1;
            let record = Record::new(self.header(), self.engine.take_effects());
            return Some(LogRequest::Append {
                record,
                live_bytes: self.engine.used_memory() as u64,
            });
        }
        if self.stopping || self.snapshot_work == 0 {
            return None;
        }
        self.snapshot_work = self.snapshot_work.saturating_sub(4 * SLICE_WORK);
        let header = match &self.replica {
            Some(replica) => replica.snapshot_header(self.gate.sealed)?,
            None => self.header(),
        };
        self.snapshotter.poll(&mut self.engine, header, self.gate.committed)
    }

    /// Gives all the data as chunks for a new cluster's first snapshot.
    pub fn into_chunks(self) -> impl Iterator<Item = Record> {
        let header = Header { seq: Seq(0), ..self.header() };
        crate::snapshot::chunks(self.engine, header)
    }

    /// How long until the open record is sealed, unless that waits for a commit. It grows while the
    /// one before is in flight: that is the group commit.
    pub(super) fn micros_to_seal(&self) -> Option<u64> {
        if !self.gate.has_open_record() && self.engine.unlogged_bytes() == 0 {
            return None;
        }
        match self.gate.in_flight() {
            0 => Some(0),
            _ => self
                .replica
                .as_ref()?
                .micros_to_overlap(&self.gate, self.clock.anchor().boot_micros),
        }
    }

    #[inline]
    pub(super) fn note_effects(&mut self) {
        if self.engine.unlogged_bytes() > 0 {
            self.gate.need_open_record();
        }
    }

    fn header(&self) -> Header {
        let (term, seq) = (self.gate.term, self.gate.sealed);
        Header { term, seq, last_fence: self.engine.last_fence(), anchor: self.clock.anchor() }
    }
}
