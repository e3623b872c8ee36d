//! One server process, from its recovery to its death, with its threads stepped by hand.

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use leasehold_engine::{ClientKey, Engine};
use leasehold_node::{LogEvent, Node, Output, Seq};
use leasehold_server::storage::{self, Append, Chore};
use leasehold_testkit::{Machine, settings, take_reply};
use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Error, Options, Recovered};

pub struct Process {
    pub node: Node,
    pub chores: VecDeque<Chore>,
    pub sealed: Seq,
    pub snapshots: u32,
    /// A planted bug: records count as committed before they are written.
    pub commits_early: bool,
    store: Recovered,
    in_flight: VecDeque<Append>,
}

impl Process {
    /// `None` if the disk failed first.
    pub fn recover(
        disk: &FakeDisk,
        machine: &Machine,
        rng: &mut Rng,
    ) -> Result<Option<Self>, String> {
        let options = Options {
            segment_bytes: 32 << 10,
            min_log_bytes: 48 << 10,
            ..Options::new(rng.u64(..))
        };
        let mut recovery = Machine::recovery(settings());
        let store = match storage::recover(Arc::new(disk.clone()), options, &mut recovery) {
            Ok(store) => store,
            Err(Error::Io { .. }) => return Ok(None),
            Err(error) => return Err(error.to_string()),
        };
        let sealed = Seq(store.last);
        let mut node = machine.start(recovery, sealed);
        node.set_snapshot_chunk_bytes(rng.usize(200..4000));
        Ok(Some(Self {
            node,
            chores: VecDeque::new(),
            sealed,
            snapshots: 0,
            commits_early: false,
            store,
            in_flight: VecDeque::new(),
        }))
    }

    /// Returns the milliseconds spent down. Sometimes only the process dies, and the page cache
    /// lives on until a later cut.
    pub fn die(
        disk: &FakeDisk,
        machine: &mut Machine,
        rng: &mut Rng,
        longest_millis_down: u64,
    ) -> u64 {
        if rng.u8(..3) == 0 {
            disk.restart_process();
            return 0;
        }
        let millis_down = rng.u64(..longest_millis_down);
        disk.cut_power();
        machine.reboot(millis_down);
        millis_down
    }

    /// The log's thread or the compactor's takes a step.
    pub fn step_storage(&mut self, rng: &mut Rng) -> Result<(), Error> {
        if let Some(record) = self.in_flight.pop_front_if(|_| rng.bool()) {
            let report = |event| {
                if !self.commits_early {
                    self.node.handle_log(event)
                }
            };
            self.chores.extend(storage::append(&mut self.store.log, &record, report)?);
            self.chores.extend((rng.u8(..8) == 0).then_some(Chore::Mark(record.0.seq)));
        } else if let Some(chore) = self.chores.pop_front()
            && let Some(event) = storage::do_chore(&mut self.store.compactor, chore)?
        {
            self.snapshots += u32::from(event == LogEvent::SnapshotPublished);
            self.node.handle_log(event);
        }
        Ok(())
    }

    /// Calls `on_seal` with each new record's number and the engine as that record leaves it.
    pub fn take_log_requests(&mut self, mut on_seal: impl FnMut(Seq, &Engine)) {
        while let Some(request) = self.node.poll_log() {
            match storage::route(request) {
                Err(chore) => self.chores.push_back(chore),
                Ok((record, live_bytes)) => {
                    on_seal(record.seq, self.node.engine());
                    self.sealed = record.seq;
                    self.in_flight.push_back((record, live_bytes));
                    if self.commits_early {
                        self.node.handle_log(LogEvent::Committed(self.sealed));
                    }
                }
            }
        }
    }

    /// Whether the gate holds nothing back.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_empty() && self.node.engine().unlogged_bytes() == 0
    }

    pub fn take_replies(&mut self) -> Vec<(ClientKey, String)> {
        let mut replies = Vec::new();
        while let Some(client) = self.node.poll_output() {
            let Output::Send(mut bytes) = self.node.output(client) else { continue };
            let len = bytes.len();
            replies.extend(std::iter::from_fn(|| Some((client, take_reply(&mut bytes)?))));
            self.node.handle_sent(client, len);
        }
        replies
    }
}
