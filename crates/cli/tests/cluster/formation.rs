//! How a cluster comes to be, and the directories that cannot be part of one.

use leasehold_testkit::wait_until;
use serde_json::json;

use crate::site::{Id, Site, assert_has};
use crate::support::{refusal, serve};

fn give_data(site: &Site, id: Id) {
    assert_eq!(site.alone(id).connect().call("SET key value"), "OK");
}

#[test]
fn it_forms_in_any_order_once_every_node_is_there() {
    std::thread::scope(|scope| {
        for [first, second, last] in [[3, 2, 1], [1, 3, 2], [2, 1, 3]] {
            scope.spawn(move || {
                let mut site = Site::new(3);
                site.start(first);
                site.start(second);
                site.await_log(second, &format!("waiting for node {last}"));
                assert_has(site.cli(second, "status").unwrap_err(), "not in a cluster yet");
                site.start(last);
                site.leader();
                assert_eq!(site.call(last, "SET lock token NX"), "OK");
                assert_eq!(site.call(first, "SET lock other NX"), "nil");
            });
        }
    });
}

#[test]
fn five_nodes_outlive_two() {
    let mut site = Site::formed(5);
    let leader = site.leader();
    assert_eq!(site.call(leader, "SET lock token NX EX 600"), "OK");
    assert_eq!(site.call(leader, "WAIT 4 0"), "2");
    site.kill(leader);
    site.kill(leader % 5 + 1);
    assert_eq!(site.call(site.leader(), "GET lock"), "\"token\"");
}

#[test]
fn a_new_cluster_has_three_or_five_nodes() {
    for (size, started) in [(1, 1), (2, 1), (4, 4)] {
        let mut site = Site::new(size);
        (1..=started).for_each(|id| site.start(id));
        let complaint = site.failure(&site.listed.clone());
        assert_has(complaint, format!("needs three or five nodes, not {size}"));
    }
}

#[test]
fn the_nodes_must_list_the_same_ids() {
    let mut site = Site::new(5);
    site.start(3);
    site.listed.truncate(3);
    site.start(1);
    site.start(2);
    assert_has(site.failure(&[1, 2]), "node 3 lists the nodes {1, 2, 3, 4, 5}");
}

#[test]
fn only_one_node_may_bring_data_and_a_refusal_loses_none() {
    let mut site = Site::new(3);
    give_data(&site, 1);
    give_data(&site, 3);
    (1..=3).for_each(|id| site.start(id));
    assert_has(site.failure(&[1, 2, 3]), "the nodes [1, 3] each have a standalone server's data");
    site.kill_all();
    for id in [1, 3] {
        assert_eq!(site.alone(id).connect().call("GET key"), "\"value\"");
    }
}

#[test]
fn a_standalone_directory_founds_a_cluster_with_its_data() {
    let mut site = Site::new(3);
    let number = |reply: String| reply.parse::<u64>().unwrap();
    let fence = {
        let server = site.alone(2);
        let mut client = server.connect();
        for line in ["LOCK.ACQUIRE lock token 600000", "HSET hash a 1", "COPY hash copy DB 3"] {
            client.call(line);
        }
        number(client.call("LOCK.FENCE lock token"))
    };
    site.form();
    // The others must have it all.
    site.cli(1, "transfer 3").unwrap();
    site.kill(2);
    let mut client = site.connect(1);
    assert_eq!(number(client.call("LOCK.FENCE lock token")), fence);
    assert!((400_000..600_000).contains(&number(client.call("PTTL lock"))));
    assert_eq!(client.call("SET later token NX"), "OK");
    assert!(number(client.call("LOCK.FENCE later token")) > fence);
    client.call("SELECT 3");
    assert_eq!([client.call("HGET copy a"), client.call("TTL copy")], ["\"1\"", "-1"]);

    assert_has(refusal(&mut serve(site.path(), "--port 0 --dir 2")), "must not serve alone");
    assert_has(refusal(site.command(4).args(["--dir", "2"])), "belongs to node 2");
    site.start(2);
    site.leader();
}

#[test]
fn a_node_that_lost_its_directory_is_refused_until_it_is_replaced() {
    let mut site = Site::formed(3);
    let [leader, lost, other] = site.roles();
    assert_eq!(site.call(leader, "SET lock token NX EX 600"), "OK");
    site.wipe(lost);
    give_data(&site, lost);
    site.start(lost);
    assert_has(site.failure(&[lost]), "the cluster has already formed without it");
    site.wipe(lost);
    site.start(lost);
    assert_has(site.failure(&[lost]), format!("run `leasehold cluster remove {lost}`"));

    site.cli(other, &format!("remove {lost}")).unwrap();
    site.await_members(other, 2);
    site.start(lost);
    site.cli(other, &format!("add {lost} {}", site.peer(lost))).unwrap();
    site.cli(other, &format!("transfer {lost}")).unwrap();
    site.kill(leader);
    assert_eq!(site.call(lost, "GET lock"), "\"token\"");
}

#[test]
fn a_node_of_another_cluster_takes_no_part() {
    let mut sites = [Site::new(3), Site::new(3)];
    sites.iter_mut().for_each(|site| (1..=3).for_each(|id| site.start(id)));
    let [mut site, mut other] = sites;
    let [leader, swapped, _] = site.roles();
    assert_eq!(site.call(leader, "SET lock ours"), "OK");
    assert_eq!(other.call(other.leader(), "SET lock theirs"), "OK");
    let adding = |id| format!("add {id} {}", other.peer(1));
    assert_has(site.cli(leader, &adding(4)).unwrap_err(), "it is node 1");

    other.kill_all();
    site.wipe(swapped);
    let [from, to] = [&other, &site].map(|site| site.path().join(swapped.to_string()));
    std::fs::rename(from, to).unwrap();
    site.start(swapped);
    site.await_log(leader, "it belongs to another cluster");
    let is_up = || site.members(leader, "reachable")[swapped as usize - 1] == json!(true);
    wait_until("it was shown as unreachable", || !is_up());
    assert_has(site.call(swapped, "GET lock"), "-CLUSTERDOWN ");
    assert_eq!(site.call(leader, "GET lock"), "\"ours\"");
    let complaint = site.cli(leader, &format!("add {swapped} {}", site.peer(swapped)));
    assert_has(complaint.unwrap_err(), format!("already has a node {swapped}"));
    site.cli(leader, &format!("remove {swapped}")).unwrap();
    let complaint = site.cli(leader, &format!("add {swapped} {}", site.peer(swapped)));
    assert_has(complaint.unwrap_err(), "has data of its own");
}
