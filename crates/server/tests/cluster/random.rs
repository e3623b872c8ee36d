//! Random runs, judged by their histories and by the nodes' data.

use std::collections::BTreeMap;
use std::sync::Arc;

use leasehold_cluster::NodeId;
use leasehold_node::Seq;
use leasehold_server::storage;
use leasehold_testkit::{
    Breach, Contender, Machine, Operation, check_leases, check_linearizable, random_command,
    request, settings,
};

use crate::clients::Client;
use crate::faults::{DISK_FAILED, LOST_ENTRIES, OTHER_DIRECTORY, REMOVED};
use crate::plants::Plant;
use crate::world::World;

const CONTENDERS: u64 = 5;
const FAULTS: usize = 10;

impl World {
    /// Leaves on a node's disk what a standalone server that ran these commands would.
    pub fn serve_alone(&mut self, id: NodeId, lines: impl IntoIterator<Item = String>) {
        let (disk, machine) = (Arc::new(self.server(id).disk.clone()), self.server(id).machine());
        let mut recovery = Machine::recovery(settings());
        let mut files = storage::recover(disk, self.options, &mut recovery).unwrap();
        let mut node = machine.start(recovery, Seq(files.last));
        let client = node.handle_connect(Default::default(), machine.now).unwrap();
        for line in lines {
            node.handle_input(client, &request(&line), || machine.now);
            node.handle_turn(|| machine.now);
            while let Some(request) = node.poll_log() {
                let record = storage::route(request).unwrap();
                storage::append(&mut files.log, &record, drop).unwrap();
                node.handle_log(leasehold_node::LogEvent::Committed(record.0.seq));
            }
        }
    }

    pub fn add_clients(&mut self) {
        let contenders = (1..=CONTENDERS).map(|it| Some(Contender::new(it, self.rng.u64(..))));
        self.clients = contenders.chain([None, None]).map(Client::new).collect();
    }

    pub fn take_history(&mut self) -> Vec<Operation> {
        self.clients.drain(..).filter_map(|it| it.contender).flat_map(|it| it.history).collect()
    }

    /// Ends the faults, and checks that the cluster recovers and never told a client anything wrong.
    #[track_caller]
    pub fn judge(&mut self) -> Vec<Operation> {
        // A node that was told to stop may not have yet.
        for _ in 0..5 {
            self.heal();
            self.pass(200);
        }
        assert_eq!(self.log.count(LOST_ENTRIES), 0, "a node {LOST_ENTRIES}");
        let history = self.take_history();
        let breaches = check_leases(&history);
        assert!(breaches.is_empty(), "{:?}", breaches[0]);
        check_linearizable(&history).unwrap();
        self.until("the stops to end", |world| {
            let mut down = world.members.iter().filter(|id| world.engine(**id).is_none());
            down.next().copied().map(|id| world.start(id)).is_none().then_some(())
        });
        self.converge();
        for id in self.members.clone() {
            assert_eq!(self.call(id, "SET healed yes").as_deref(), Ok("OK"), "on node {id}");
        }
        self.converge();
        history
    }
}

/// A world that has been through its faults.
fn run(seed: u64, plant: Option<Plant>) -> World {
    let mut world = World::new(seed, if seed % 3 == 2 { 5 } else { 3 });
    tracing::info!("seed {seed}");
    (world.plant, world.excuses) = (plant, vec![DISK_FAILED, REMOVED, OTHER_DIRECTORY]);
    if plant.is_some() {
        world.excuses.push("stands where");
        world.evidence.borrow_mut().is_tainted = true;
    }
    if plant == Some(Plant::SlowClock) {
        world.servers.values_mut().for_each(|server| server.micros_per_step /= 2);
    }
    if seed % 4 == 1 {
        let (id, mut rng) = (world.rng.u64(1..=3), world.rng.fork());
        world.serve_alone(id, (0..200).map(|_| random_command(&mut rng, 30)));
    }
    world.add_clients();
    world.heal();
    for _ in 0..world.rng.u8(..3) {
        let (id, millis) = (world.rng.u64(1..=3), world.rng.u64(..300));
        world.pass(millis);
        world.cut_power(id);
        world.start(id);
    }
    world.await_leader();
    world.pass(200);
    for _ in 0..FAULTS {
        match plant {
            None => world.suffer(),
            Some(_) if world.now > 6000 => break,
            Some(_) => {
                let leader = world.await_leader();
                world.isolate(leader);
                world.pass(2000);
                world.heal();
                world.pass(600);
            }
        }
    }
    world
}

/// `LEASEHOLD_TEST_SEEDS` is a count, or a range such as `7..8`.
fn seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("LEASEHOLD_TEST_SEEDS").unwrap_or("16".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn histories_are_linearizable_and_leases_hold_through_any_faults() {
    let mut reached = BTreeMap::<_, u64>::new();
    let mut run_seed = |seed| {
        let mut world = run(seed, None);
        let answers = world.judge().iter().filter(|it| it.answer.is_some()).count() as u64;
        let mut counts = world.evidence.borrow().counts.clone();
        counts
            .extend([("answers", answers), ("records offered again", world.log.count("offering"))]);
        counts.into_iter().for_each(|(what, count)| *reached.entry(what).or_default() += count);
    };
    let fails = |seed: &u64| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run_seed(*seed))).is_err()
    };
    let failed: Vec<_> = seeds().filter(fails).collect();
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
    println!("{reached:#?}");
    let paths = "answers, audits, clients relayed, handovers, nodes added, nodes removed, records \
        offered again, reloads, snapshots installed, snapshots taken";
    for path in paths.split(", ").filter(|_| seeds().count() >= 16) {
        assert!(reached.get(path) > Some(&0), "there were no {path}");
    }
}

/// Each of `expected` must be found within a few seeds. So must a history that Porcupine rejects,
/// unless the leases only last too long, which its model allows.
#[track_caller]
fn assert_caught(plant: Plant, expected: &[Breach]) {
    let (mut missed, mut is_rejected) = (expected.to_vec(), expected == [Breach::EndedLate]);
    for seed in 0..12 {
        let history = run(seed, Some(plant)).take_history();
        let breaches = check_leases(&history);
        missed.retain(|missed| breaches.iter().all(|(breach, _)| breach != missed));
        is_rejected |=
            check_linearizable(&history).is_err_and(|it| it.contains("not linearizable"));
        if missed.is_empty() && is_rejected {
            return;
        }
    }
    panic!("the lease check missed {missed:?}, and Porcupine's verdict was {is_rejected}");
}

#[test]
fn replying_before_the_commit_is_caught() {
    assert_caught(Plant::ReplyBeforeCommit, &[Breach::TwoHolders, Breach::FenceWentBack]);
}

#[test]
fn reading_on_a_deposed_leader_is_caught() {
    assert_caught(Plant::ReadWhenDeposed, &[Breach::EndedEarly]);
}

#[test]
fn time_that_jumps_at_a_failover_is_caught() {
    assert_caught(Plant::EarlyReceipt, &[Breach::TwoHolders, Breach::EndedEarly]);
}

#[test]
fn leases_that_last_too_long_are_caught() {
    assert_caught(Plant::SlowClock, &[Breach::EndedLate]);
}
