//! The real node and log on a fake disk that loses power: during appends, snapshots and recovery.
//!
//! After each restart the data must be exactly what it was at some record no older than the last
//! one that a client was told about.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use leasehold_engine::{ClientKey, Fence, Peer};
use leasehold_node::Seq;
use leasehold_testkit::{Machine, random_command, request};
use leasehold_wal::Error;
use leasehold_wal::fake::FakeDisk;

use crate::process::Process;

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

/// A process and its clients.
struct Life {
    process: Process,
    clients: Vec<ClientKey>,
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
                while life.step(self).is_ok() {}
                tally.cuts_in_service += 1;
                tally.cuts_in_snapshot += u32::from(!life.process.chores.is_empty());
                tally.snapshots += life.process.snapshots;
            } else {
                tally.cuts_in_recovery += 1;
            }
            Process::die(&self.disk, &mut self.machine, &mut self.rng, 6_000);
        }
        self.recover()?.map(drop).ok_or("recovery failed on a healthy disk".into())
    }

    /// `None` if the disk failed first.
    fn recover(&mut self) -> Result<Option<Life>, String> {
        let Some(mut process) = Process::recover(&self.disk, &self.machine, &mut self.rng)? else {
            return Ok(None);
        };
        let (last, node) = (process.sealed, &mut process.node);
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
        // Whatever was recovered is revealed by the first reply.
        Ok(Some(Life { process, clients, unanswered: BTreeMap::new(), changed: last }))
    }
}

impl Life {
    fn step(&mut self, world: &mut World) -> Result<(), Error> {
        world.machine.pass_micros(world.rng.u64(..1000));
        match world.rng.u8(..10) {
            0..6 => self.serve_a_request(world),
            _ => self.process.step_storage(&mut world.rng)?,
        }
        self.process.node.handle_turn(|| world.machine.now);
        let has_effects = self.process.node.engine().unlogged_bytes() > 0;
        self.process.take_log_requests(|seq, engine| {
            world.history.insert(seq, (engine.dump(), engine.last_fence()));
            self.changed = if has_effects { seq } else { self.changed };
        });
        for (client, _) in self.process.take_replies() {
            let revealed = self.unanswered.get_mut(&client).and_then(VecDeque::pop_front);
            world.acknowledged = world.acknowledged.max(revealed.expect("a request"));
        }
        Ok(())
    }

    fn serve_a_request(&mut self, world: &mut World) {
        let (client, Process { node, sealed, .. }) =
            (self.clients[world.rng.usize(..self.clients.len())], &mut self.process);
        node.handle_input(client, &request(&random_command(&mut world.rng, 60)), || {
            world.machine.now
        });
        let is_open = node.engine().unlogged_bytes() > 0;
        let reveals = if is_open { Seq(sealed.0 + 1) } else { self.changed };
        self.unanswered.entry(client).or_default().push_back(reveals);
    }
}

#[test]
fn no_acknowledged_write_is_lost() {
    let seeds = crate::seeds();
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
