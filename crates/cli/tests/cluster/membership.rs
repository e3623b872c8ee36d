//! `leasehold cluster add` and `remove`.

use std::time::Duration;

use leasehold_testkit::{Flow, Relay};
use serde_json::json;

use crate::site::{Site, assert_has};

/// The founder's data is in no log, so a new node can only get it from a snapshot.
fn found_with_keys(count: usize) -> Site {
    let mut site = Site::new(3);
    let fill = "for n = 1, ARGV[1] do redis.call('SETRANGE', 'key:' .. n, 1000, n) end";
    assert_eq!(site.alone(1).connect().call(&format!("EVAL \"{fill}\" 0 {count}")), "nil");
    site.form();
    site
}

#[test]
fn a_new_node_catches_up_from_a_snapshot_while_the_cluster_serves() {
    let mut site = found_with_keys(10_000);
    let [leader, follower, _] = site.roles();
    site.start(4);
    let adding = format!("add 4 {}", site.peer(4));
    let (mut client, mut count) = (site.connect(follower), 0);
    std::thread::scope(|scope| {
        let adder = scope.spawn(|| site.cli(follower, &adding));
        while !adder.is_finished() {
            count += 1;
            assert_eq!(client.call("INCR counter"), count.to_string());
        }
        assert_has(adder.join().unwrap().unwrap(), "Node 4 has caught up");
    });
    assert_eq!(site.members(leader, "role")[3], json!("follower"));
    site.cli(leader, &adding).expect("it is safe to repeat");

    site.cli(leader, "transfer 4").unwrap();
    let mut client = site.connect(4);
    assert_eq!(client.call("DBSIZE"), "10001");
    assert_eq!(client.call("GETRANGE key:777 1000 -1"), "\"777\"");
    assert_eq!(client.call("GET counter"), format!("\"{count}\""));
}

#[test]
fn a_node_that_is_lost_while_it_catches_up_gets_no_vote() {
    let mut site = Site::formed(3);
    let leader = site.leader();
    site.start(4);
    // The snapshot takes several round trips, so it is still on its way when the link is cut.
    let link = Relay::start(site.peer(4));
    link.set_both(Flow::Delay(Duration::from_millis(250)));
    std::thread::scope(|scope| {
        let adder = scope.spawn(|| site.cli(leader, &format!("add 4 {}", link.address())));
        site.await_members(leader, 4);
        link.cut();
        assert_has(adder.join().unwrap().unwrap_err(), "node 4 was lost while it caught up");
    });
    assert_eq!(site.members(leader, "role")[3], json!("learner"));
    assert_has(site.cli(leader, "transfer 4").unwrap_err(), "node 4 is not a voter");
    site.cli(leader, "remove 4").unwrap();
    site.await_members(leader, 3);
}

#[test]
fn a_node_that_cannot_be_added_is_refused_with_the_reason() {
    let mut site = Site::formed(3);
    let [leader, follower, _] = site.roles();
    let add = |site: &Site, id| site.cli(leader, &format!("add {id} {}", site.peer(id)));
    assert_has(add(&site, 4).unwrap_err(), format!("cannot reach node 4 at {}", site.peer(4)));
    assert_has(site.cli(leader, "add 4 nowhere").unwrap_err(), "expected a peer address");

    (4..=8).for_each(|id| site.start(id));
    (4..=7).for_each(|id| {
        assert_eq!(site.call(leader, &format!("RAFT ADD {id} {}", site.peer(id))), "OK")
    });
    assert_has(add(&site, 8).unwrap_err(), "at most 7 nodes");

    // With a list of its own it waits for other nodes, and does not see that this cluster exists.
    site.wipe(8);
    assert_eq!(site.alone(9).connect().call("SET key value"), "OK");
    site.kill(follower);
    site.listed = vec![follower, 8, 9];
    site.start(9);
    assert_has(add(&site, 9).unwrap_err(), "node 9 has data of its own");
    let complaint = site.call(leader, &format!("RAFT ADD {follower} {}", site.peer(8)));
    assert_has(complaint, format!("{}, its place in the leader's --peers", site.peer(follower)));
}

#[test]
fn removal_hands_over_first_and_never_costs_the_majority() {
    let mut site = Site::formed(3);
    let [leader, follower, other] = site.roles();
    assert_eq!(site.call(leader, "SET lock token NX EX 600"), "OK");
    assert_has(site.cli(leader, "remove 8").unwrap_err(), "the cluster has no node 8");
    assert_has(site.call(leader, &format!("RAFT REMOVE {leader}")), "Transfer the leadership");
    site.kill(other);
    site.leader();
    let complaint = site.cli(leader, &format!("remove {follower}")).unwrap_err();
    assert_has(complaint, "too few voters would be reachable");
    site.start(other);
    site.leader();

    let said = site.cli(follower, &format!("remove {leader}")).unwrap();
    assert_has(&said, "leads, in term");
    assert_has(&said, format!("Node {leader} has been removed"));
    assert_has(site.failure(&[leader]), "has been removed from the cluster");
    site.start(leader);
    assert_has(site.failure(&[leader]), "has been removed from the cluster");
    assert_eq!(site.call(other, "GET lock"), "\"token\"");

    let (removed, leader) = (leader, site.leader());
    let last = if leader == other { follower } else { other };
    assert_has(site.cli(leader, &format!("remove {last}")).unwrap_err(), "at least two voters");

    site.wipe(removed);
    site.start(removed);
    site.cli(leader, &format!("add {removed} {}", site.peer(removed))).expect("it is new again");
}
