//! Taking office, losing it, and handing it over.

use super::three;
use crate::socket::Closed;
use crate::world::World;

#[test]
fn a_reply_waits_for_a_majority_even_if_it_only_reads() {
    let (mut world, leader, followers) = three();
    for (line, reply) in [("INCR count", "1"), ("GET count", "\"1\""), ("SETNX count 9", "0")] {
        followers.iter().for_each(|id| world.server(*id).is_disk_stalled = true);
        let mut client = world.send(leader, line);
        world.pass(60);
        assert_eq!(client.poll(), Ok(None));
        world.server(followers[0]).is_disk_stalled = false;
        assert_eq!(world.reply(&mut client).unwrap(), reply);
    }
    assert_eq!(world.count("reloads"), 0);
}

#[test]
fn a_lock_that_was_granted_is_on_whichever_node_leads_next() {
    let (mut world, leader, [behind, ahead]) = three();
    world.cut(leader, behind);
    world.expect(leader, "LOCK.ACQUIRE lock first 60000", "[");
    world.kill(leader);
    assert_eq!(world.await_successor(leader), ahead);
    world.expect(behind, "LOCK.ACQUIRE lock second 60000", "nil");
}

#[test]
fn a_new_leader_runs_nothing_until_it_has_replayed_the_log() {
    let (mut world, leader, [next, _]) = three();
    world.server(next).is_loop_stuck = true;
    world.expect(leader, "SET lock first", "OK");
    let mut rival = world.send(next, "SET lock second NX");
    world.expect(leader, &format!("RAFT TRANSFER {next}"), "OK");
    world.pass(200);
    world.server(next).is_loop_stuck = false;
    assert_eq!(world.reply(&mut rival).unwrap(), "nil");
    assert_eq!(world.leader(), Some(next));
}

#[test]
fn records_that_were_refused_commit_once_and_in_order_when_the_term_goes_on() {
    let (mut world, leader, followers) = three();
    let (term, client) = (world.term(), world.connect(leader));
    // Followers that are down cannot elect anyone.
    followers.iter().for_each(|id| world.kill(*id));
    world.pass(250);
    for _ in 0..5 {
        client.send("INCR count");
        world.pass(5);
    }
    world.heal();
    world.converge();
    assert!(world.log.count("offering") > 0);
    assert_eq!((world.term(), world.count("reloads")), (term, 0));
    world.expect(followers[0], "GET count", "\"5\"");
}

#[test]
fn a_deposed_leader_closes_without_a_reply_and_forgets_what_did_not_commit() {
    let (mut world, leader, [other, _]) = three();
    world.isolate(leader);
    let mut client = world.send(leader, "SET lock lost");
    assert_eq!(world.reply(&mut client), Err(Closed));
    world.await_successor(leader);
    world.heal();
    world.converge();
    world.expect(other, "GET lock", "nil");
    assert_eq!(world.count("reloads"), 1);
}

#[test]
fn a_record_of_a_deposed_leader_may_still_commit() {
    let (mut world, leader, followers) = three();
    followers.iter().for_each(|id| world.cut(*id, leader));
    let mut client = world.send(leader, "SET lock kept");
    assert_eq!(world.reply(&mut client), Err(Closed));
    let next = world.await_successor(leader);
    world.expect(next, "GET lock", "\"kept\"");
    world.heal();
    world.converge();
}

#[test]
fn a_leader_that_was_paused_gives_no_stale_answer() {
    let (mut world, leader, _) = three();
    world.expect(leader, "SET key old", "OK");
    world.server(leader).is_loop_stuck = true;
    world.hold(leader);
    let next = world.await_successor(leader);
    world.expect(next, "SET key new", "OK");
    let mut client = world.send(leader, "GET key");
    world.heal();
    assert_ne!(world.reply(&mut client).as_deref(), Ok("\"old\""));
}

#[test]
fn a_handover_under_load_answers_all_that_ran_and_reloads_nothing() {
    let (mut world, leader, [next, other]) = three();
    let mut client = world.connect(leader);
    let _operator = world.send(leader, &format!("RAFT TRANSFER {next}"));
    for _ in 0..100 {
        client.send("INCR count");
        world.step();
    }
    let answered = std::iter::from_fn(|| world.reply(&mut client).ok()).count();
    assert!((1..100).contains(&answered));
    world.expect(other, "GET count", &format!("\"{answered}\""));
    assert_eq!((world.leader(), world.count("reloads")), (Some(next), 0));
}

#[test]
fn a_handover_to_a_node_that_has_just_died_leaves_a_leader() {
    let (mut world, leader, [dead, other]) = three();
    world.cut_power(dead);
    world.expect(leader, &format!("RAFT TRANSFER {dead}"), "OK");
    world.pass(2000);
    world.expect(other, "INCR count", "1");
}

#[test]
fn a_leader_that_is_told_to_stop_hands_over_first() {
    let (mut world, leader, _) = three();
    let began = world.now;
    world.stop(leader);
    assert_eq!(world.await_exit(leader), Ok(()));
    world.await_successor(leader);
    assert!(world.now - began < 100, "it took an election timeout");
}

#[test]
fn an_isolated_leader_closes_those_who_wait_on_it_and_refuses_at_once() {
    let (mut world, leader, _) = three();
    world.expect(leader, "SET lock first", "OK");
    let waiter = world.send(leader, "LOCK.ACQUIRE lock second 1000 WAIT 60000");
    let mut listeners = ["SUBSCRIBE news", "CLIENT TRACKING ON"].map(|it| world.send(leader, it));
    listeners.iter_mut().for_each(|listener| drop(world.reply(listener).unwrap()));
    world.isolate(leader);
    world.pass(2000);
    for mut client in listeners.into_iter().chain([waiter]) {
        assert_eq!(client.poll(), Err(Closed));
    }
    let began = world.now;
    world.expect(leader, "GET lock", "-CLUSTERDOWN");
    assert!(world.now - began < 10);
}

#[test]
fn a_leader_whose_followers_cannot_write_does_not_keep_clients_waiting() {
    let (mut world, leader, followers) = three();
    followers.iter().for_each(|id| world.server(*id).is_disk_stalled = true);
    let mut client = world.send(leader, "INCR count");
    assert_eq!(world.within(6000, |_| client.poll().transpose()), Some(Err(Closed)));
    world.expect(leader, "GET count", "-CLUSTERDOWN");
    world.heal();
    world.judge();
}

#[test]
fn a_leader_with_a_stuck_loop_is_replaced() {
    let (mut world, leader, _) = three();
    world.server(leader).is_loop_stuck = true;
    let next = world.await_successor(leader);
    world.expect(next, "INCR count", "1");
    world.judge();
}

#[test]
fn a_leader_with_a_stalled_disk_is_replaced() {
    let (mut world, leader, _) = three();
    world.server(leader).is_disk_stalled = true;
    let next = world.await_successor(leader);
    world.expect(next, "INCR count", "1");
    world.judge();
}

#[test]
fn a_loop_that_is_busy_for_seconds_causes_no_election() {
    let (mut world, leader, _) = three();
    let term = world.term();
    world.server(leader).is_loop_stuck = true;
    world.pass(3000);
    world.judge();
    assert_eq!(world.term(), term);
}

#[test]
fn a_node_that_was_cut_off_deposes_nobody_when_it_returns() {
    let (mut world, _, [follower, _]) = three();
    let term = world.term();
    world.isolate(follower);
    world.pass(3000);
    world.judge();
    assert_eq!(world.term(), term);
}

#[test]
fn a_record_does_not_wait_for_the_answer_to_the_one_before() {
    let (mut world, leader, followers) = three();
    followers.iter().for_each(|id| world.delay(leader, *id, 25));
    world.pass(500);
    let _first = world.send(leader, "INCR count");
    world.pass(5);
    let began = world.now;
    world.expect(leader, "INCR count", "2");
    assert!(world.now - began < 3 * 25, "it took {}", world.now - began);
}

#[test]
fn a_leader_deposed_during_its_own_snapshot_can_still_be_sent_one() {
    let (mut world, ..) = three();
    world.add_clients();
    world.pass(1000);
    let leader = world.await_leader();
    let is_snapshotting = |world: &mut World| {
        world.call(leader, "INFO").unwrap().contains("snapshot_in_progress:1").then_some(())
    };
    world.until("a snapshot", is_snapshotting);
    world.isolate(leader);
    world.pass(4000);
    world.judge();
}

#[test]
fn a_reload_and_a_snapshot_on_its_way_do_not_wait_for_each_other() {
    let (mut world, leader, _) = three();
    world.isolate(leader);
    let _lost = world.send(leader, "SET lock lost");
    let next = world.await_successor(leader);
    // The record that calls for the reload waits for the loop, and the node falls far behind.
    world.server(leader).is_loop_stuck = true;
    world.mend_links();
    world.expect(next, "SET lock kept", "OK");
    world.pass(1500);
    world.isolate(leader);
    world.add_clients();
    world.pass(5000);
    world.mend_links();
    world.await_snapshot();
    world.judge();
    assert_eq!(world.count("reloads"), 1);
}
