//! Forming a cluster, and who may be part of it.

use leasehold_wal::fake::FakeDisk;

use super::three;
use crate::faults::{OTHER_DIRECTORY, REMOVED};
use crate::server::address;
use crate::world::World;

#[test]
fn a_cluster_forms_only_when_every_listed_node_is_there() {
    let mut world = World::new(1, 3);
    (1..=2).for_each(|id| world.start(id));
    world.pass(3000);
    world.expect(1, "GET key", "-CLUSTERDOWN");
    world.judge();
}

#[test]
fn a_standalone_servers_locks_are_the_new_clusters() {
    let mut world = World::new(1, 3);
    world.serve_alone(2, ["LOCK.ACQUIRE lock first 60000".into()]);
    world.judge();
    world.kill(2);
    let next = world.await_successor(2);
    world.expect(next, "GET lock", "\"first\"");
}

#[test]
fn a_voter_that_lost_its_directory_is_refused_and_told_what_to_do() {
    let (mut world, _, [wiped, _]) = three();
    world.excuses.push(OTHER_DIRECTORY);
    world.kill(wiped);
    world.server(wiped).disk = FakeDisk::new(1);
    world.start(wiped);
    let error = world.await_exit(wiped).unwrap_err();
    assert!(error.contains(&format!("leasehold cluster remove {wiped}")), "{error}");
}

#[test]
fn a_voter_that_lost_its_directory_cannot_elect_a_node_that_lacks_a_lock() {
    let (mut world, leader, [behind, wiped]) = three();
    world.excuses.push(OTHER_DIRECTORY);
    world.cut(leader, behind);
    world.expect(leader, "SET lock first", "OK");
    [leader, wiped].into_iter().for_each(|id| world.kill(id));
    world.server(wiped).disk = FakeDisk::new(1);
    world.start(wiped);
    assert_eq!(world.within(3000, |world| world.leader()), None);
}

#[test]
fn a_node_dials_the_addresses_in_its_own_list() {
    let mut world = World::new(1, 3);
    // The founder's list is the one that the membership records.
    world.server(1).peers.insert(1, address(4));
    world.judge();
    let leader = world.await_leader();
    world.expect(leader, "RAFT TRANSFER 3", "OK");
    world.judge();
    assert_eq!(world.leader(), Some(3));
}

#[test]
fn a_node_that_was_removed_stops_and_says_why() {
    let (mut world, leader, [removed, _]) = three();
    world.excuses.push(REMOVED);
    world.expect(leader, &format!("RAFT REMOVE {removed}"), "OK");
    assert!(world.await_exit(removed).is_err());
}

#[test]
fn an_add_whose_leader_was_deposed_after_sending_the_snapshot_can_be_repeated() {
    let (mut world, leader, followers) = three();
    let (add, installed) =
        (format!("RAFT ADD 4 {}", address(4)), world.count("snapshots installed"));
    world.start(4);
    world.pass(200);
    followers.into_iter().for_each(|follower| world.cut(leader, follower));
    let operator = world.connect(leader);
    operator.send(&add);
    world.until("a snapshot", |it| (it.count("snapshots installed") > installed).then_some(()));
    world.kill(leader);
    let next = world.await_successor(leader);
    world.expect(next, &add, "OK");
}

#[test]
fn a_node_that_missed_more_than_the_log_keeps_is_sent_a_snapshot() {
    let (mut world, _, [absent, _]) = three();
    let installed = world.count("snapshots installed");
    world.kill(absent);
    world.add_clients();
    world.pass(4000);
    world.judge();
    assert!(world.count("snapshots installed") > installed);
}

#[test]
fn half_a_snapshot_from_a_leader_that_vanished_does_not_delay_the_next() {
    let (mut world, leader, [absent, other]) = three();
    world.kill(absent);
    world.add_clients();
    world.pass(4000);
    world.start(absent);
    world.await_snapshot();
    world.cut_power(leader);
    // It can lead only once the other has caught up.
    assert_eq!(world.within(3000, |world| world.leader()), Some(other));
}
