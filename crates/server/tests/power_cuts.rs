//! The real node and log on a fake disk that loses power: during appends, snapshots and recovery.
//!
//! After each restart the data must be exactly what it was at some record no older than the last
//! one that a client was told about. `LEASEHOLD_TEST_SEEDS=10000` runs it for longer.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use leasehold_engine::{ClientKey, Fence, Peer};
use leasehold_node::{LogEvent, Node, Output, Seq};
use leasehold_server::storage::{self, Append, Chore};
use leasehold_testkit::{Machine, random_command, request, settings};
use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Error, Options, Recovered};

const LIVES_PER_SEED: u32 = 8;

#[derive(Default)]
struct Tally {
    cuts_in_service: u32,
    cuts_in_snapshot: u32,
    cuts_in_recovery: u32,
    snapshots: u32,
}

struct World {
    rng: Rng,
    disk: FakeDisk,
    machine: Machine,
    /// The data as of each sealed record.
    history: BTreeMap<Seq, (Vec<String>, Fence)>,
    /// The newest record whose effects a client may have been told about.
    acknowledged: Seq,
}

/// One process, from its recovery to its death.
struct Life {
    node: Node,
    store: Recovered<FakeDisk>,
    in_flight: Option<Append>,
    chores: VecDeque<Chore>,
    clients: Vec<ClientKey>,
    sealed: Seq,
    /// For each client, the record that holds the effects made up to each unanswered request.
    unanswered: BTreeMap<ClientKey, VecDeque<Seq>>,
    /// The last sealed record that changed anything.
    changed: Seq,
}

impl World {
    fn new(seed: u64) -> Self {
        let history = BTreeMap::new();
        let (rng, disk) = (Rng::with_seed(seed), FakeDisk::new(seed));
        Self { rng, disk, machine: Machine::default(), history, acknowledged: Seq(0) }
    }

    fn run(&mut self, tally: &mut Tally) -> Result<(), String> {
        for _ in 0..LIVES_PER_SEED {
            let fuse = if self.rng.u8(..4) == 0 { self.rng.u64(..8) } else { self.rng.u64(..500) };
            self.disk.fail_after(fuse);
            if let Some(mut life) = self.recover()? {
                while life.step(self, tally).is_ok() {}
                tally.cuts_in_service += 1;
                tally.cuts_in_snapshot += u32::from(!life.chores.is_empty());
            } else {
                tally.cuts_in_recovery += 1;
            }
            // Sometimes only the process dies, and the page cache lives on until a later cut.
            if self.rng.u8(..3) == 0 {
                self.disk.restart_process();
            } else {
                self.disk.cut_power();
                self.machine.reboot(self.rng.u64(..6_000));
            }
        }
        self.recover()?.map(drop).ok_or("recovery failed on a healthy disk".into())
    }

    /// `None` if the disk failed first.
    fn recover(&mut self) -> Result<Option<Life>, String> {
        let options =
            Options { segment_bytes: 32 << 10, min_log_bytes: 48 << 10, seed: self.rng.u64(..) };
        let mut recovery = Machine::recovery(settings());
        let store = match storage::recover(self.disk.clone(), options, &mut recovery) {
            Ok(store) => store,
            Err(Error::Io { .. }) => return Ok(None),
            Err(error) => return Err(error.to_string()),
        };
        let last = Seq(store.last);
        let mut node = self.machine.start(recovery, last);
        node.set_snapshot_chunk_bytes(self.rng.usize(200..4000));
        if last < self.acknowledged {
            return Err(format!(
                "{:?} was acknowledged, but the log ends at {last:?}",
                self.acknowledged
            ));
        }
        let found = (node.engine().dump(), node.engine().last_fence());
        if last > Seq(0) && found != self.history[&last] {
            return Err(format!(
                "at {last:?} found {found:#?}, expected {:#?}",
                self.history[&last]
            ));
        }
        let clients = (0..3)
            .map(|_| node.handle_connect(Peer::default(), self.machine.now).unwrap())
            .collect();
        let (chores, unanswered) = Default::default();
        // Whatever was recovered is revealed by the first reply.
        Ok(Some(Life {
            node,
            store,
            in_flight: None,
            chores,
            clients,
            sealed: last,
            unanswered,
            changed: last,
        }))
    }
}

impl Life {
    /// The loop, the log's thread or the compactor's takes a step.
    fn step(&mut self, world: &mut World, tally: &mut Tally) -> Result<(), Error> {
        world.machine.pass_micros(world.rng.u64(..1000));
        match world.rng.u8(..10) {
            0..6 => self.serve_a_request(world),
            6..8 if let Some(record) = self.in_flight.take() => {
                let report = |event| self.node.handle_log(event);
                self.chores.extend(storage::append(&mut self.store.log, &record, report)?);
                self.chores.extend((world.rng.u8(..8) == 0).then_some(Chore::Mark(record.0.seq)));
            }
            _ if let Some(chore) = self.chores.pop_front() => {
                if let Some(event) = storage::do_chore(&mut self.store.compactor, chore)? {
                    tally.snapshots += u32::from(event == LogEvent::SnapshotPublished);
                    self.node.handle_log(event);
                }
            }
            _ => {}
        }
        self.node.handle_turn(|| world.machine.now);
        self.take_log_requests(world);
        self.send_replies(world);
        Ok(())
    }

    fn serve_a_request(&mut self, world: &mut World) {
        let client = self.clients[world.rng.usize(..self.clients.len())];
        self.node.handle_input(client, &request(&random_command(&mut world.rng, 60)), || {
            world.machine.now
        });
        let is_open = self.node.engine().unlogged_bytes() > 0;
        let reveals = if is_open { Seq(self.sealed.0 + 1) } else { self.changed };
        self.unanswered.entry(client).or_default().push_back(reveals);
    }

    fn take_log_requests(&mut self, world: &mut World) {
        let has_effects = self.node.engine().unlogged_bytes() > 0;
        while let Some(request) = self.node.poll_log() {
            match storage::route(request) {
                Err(chore) => self.chores.push_back(chore),
                Ok((record, live_bytes)) => {
                    let engine = self.node.engine();
                    world.history.insert(record.seq, (engine.dump(), engine.last_fence()));
                    self.sealed = record.seq;
                    self.changed = if has_effects { record.seq } else { self.changed };
                    self.in_flight = Some((record, live_bytes));
                }
            }
        }
    }

    fn send_replies(&mut self, world: &mut World) {
        while let Some(client) = self.node.poll_output() {
            let Output::Send(mut bytes) = self.node.output(client) else { continue };
            let len = bytes.len();
            while leasehold_testkit::take_reply(&mut bytes).is_some() {
                let revealed = self.unanswered.get_mut(&client).and_then(VecDeque::pop_front);
                world.acknowledged = world.acknowledged.max(revealed.expect("a request"));
            }
            self.node.handle_sent(client, len);
        }
    }
}

#[test]
fn no_acknowledged_write_is_lost() {
    let seeds = std::env::var("LEASEHOLD_TEST_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    let mut tally = Tally::default();
    for seed in 0..seeds {
        let mut world = World::new(seed);
        world.run(&mut tally).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
    let Tally { cuts_in_service, cuts_in_snapshot, cuts_in_recovery, snapshots } = tally;
    for count in [cuts_in_service, cuts_in_snapshot, cuts_in_recovery, snapshots] {
        assert!(u64::from(count) > seeds / 2, "some kind of cut was hardly tried");
    }
}

#[test]
fn the_test_notices_a_disk_that_does_not_sync() {
    let is_caught = |seed: &u64| {
        let mut world = World::new(*seed);
        world.disk.ignore_syncs();
        world.run(&mut Tally::default()).is_err()
    };
    assert!((0..20).filter(is_caught).count() >= 18);
}
