//! A node that is started on an older copy of its own directory.

use leasehold_cluster::NodeId;
use leasehold_wal::Disk;
use leasehold_wal::fake::FakeDisk;

use super::three;
use crate::faults::LOST_ENTRIES;
use crate::world::World;

impl World {
    /// Stops a node to copy its directory, and starts it again.
    fn back_up(&mut self, id: NodeId) -> FakeDisk {
        self.kill(id);
        let (disk, copy) = (self.server(id).disk.clone(), FakeDisk::new(1));
        for name in disk.list().unwrap() {
            let file = disk.open(&name).unwrap();
            let mut bytes = vec![0; file.size().unwrap() as usize];
            file.read_at(0, &mut bytes).unwrap();
            copy.create(&name).unwrap().write_at(0, &[&bytes]).unwrap();
        }
        self.start(id);
        self.converge();
        copy
    }

    /// Returns once the leader has noticed.
    fn roll_back(&mut self, id: NodeId, copy: FakeDisk) {
        self.kill(id);
        self.server(id).disk = copy;
        self.start(id);
        let report = format!("node {id} {LOST_ENTRIES}");
        self.until("a report", |world| (world.log.count(&report) > 0).then_some(()));
    }
}

#[test]
fn it_is_reported_once_and_catches_up_under_the_same_leader() {
    let (mut world, leader, [restored, other]) = three();
    let (copy, term) = (world.back_up(restored), world.term());
    world.expect(leader, "SET lock first", "OK");
    world.converge();
    world.roll_back(restored, copy);
    world.converge();
    world.kill(other);
    world.expect(leader, "SET lock second NX GET", "\"first\"");
    assert_eq!((world.term(), world.log.count(LOST_ENTRIES)), (term, 1));
}

#[test]
fn it_makes_no_majority_until_the_others_have_committed_without_it() {
    let (mut world, leader, [restored, other]) = three();
    let copy = world.back_up(restored);
    world.kill(other);
    world.expect(leader, "SET lock first", "OK");
    world.roll_back(restored, copy);
    world.pass(6000);
    world.expect(leader, "GET lock", "-CLUSTERDOWN");
    world.heal();
    world.converge();
    world.expect(restored, "GET lock", "\"first\"");
}

#[test]
fn it_elects_nobody_who_lacks_a_commit_that_it_has_heard_of() {
    // Either of the two that are left may have the longer log, and so be the other's choice.
    for is_the_copy_older in [false, true] {
        let (mut world, leader, [restored, behind]) = three();
        if !is_the_copy_older {
            world.cut(leader, behind);
            world.expect(leader, "SET other key", "OK");
            world.members.remove(&behind);
        }
        let copy = world.back_up(restored);
        world.members.insert(behind);
        world.expect(leader, "SET other key", "OK");
        world.pass(100);
        world.cut(leader, behind);
        world.expect(leader, "SET lock first", "OK");
        world.roll_back(restored, copy);
        world.kill(leader);
        assert_eq!(world.within(3000, |world| world.leader()), None);
        world.heal();
        world.converge();
        world.expect(behind, "GET lock", "\"first\"");
    }
}
