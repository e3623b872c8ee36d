//! `leasehold cluster status` and `transfer`, and what every subcommand shares.

use leasehold_testkit::eventually;
use serde_json::json;

use crate::site::{Site, assert_has, run};

#[test]
fn status_and_transfer_follow_the_leadership() {
    let mut site = Site::formed(3);
    let [first, second, third] = site.roles();
    let (table, status) = (site.cli(second, "status").unwrap(), site.status(second));
    assert_has(&table, format!("Term {}, as node {second} sees it.", status["term"]));
    assert_eq!((&status["node"], &status["leader"]), (&json!(second), &json!(first)));
    for (id, role) in [(first, "leader"), (second, "follower"), (third, "follower")] {
        let (clients, peers) = (format!("127.0.0.1:{}", site.port(id)), site.peer(id));
        let row: Vec<_> = table.lines().nth(id as usize).unwrap().split_whitespace().collect();
        assert_eq!(row, [&id.to_string(), role, "up", row[3], &clients, &peers]);
        let member = &status["members"][id as usize - 1];
        let expected = json!({ "id": id, "role": role, "reachable": true,
            "record": member["record"], "client_address": clients, "peer_address": peers });
        assert_eq!(*member, expected);
    }

    assert_eq!(site.call(first, "SET lock token NX EX 600"), "OK");
    assert_has(site.cli(third, &format!("transfer {first}")).unwrap(), "already leads");
    let said = site.cli(third, &format!("transfer {second}")).unwrap();
    assert_has(said, format!("Node {second} leads"));
    assert_has(site.call(second, "ROLE"), "master");
    assert_has(site.cli(second, "transfer").unwrap(), "leads, in term");
    assert_has(site.call(second, "ROLE"), "slave");
    assert_eq!(site.call(second, "GET lock"), "\"token\"");

    let [leader, dead, last] = site.roles();
    site.kill(dead);
    site.leader();
    let urls = format!("{},{}", site.url(dead), site.url(last));
    assert_has(run(&urls, "status").0, "unreachable");
    let refusal = |arguments: &str| site.cli(last, arguments).unwrap_err();
    assert_has(refusal(&format!("transfer {dead}")), format!("node {dead} is unreachable"));
    assert_has(refusal("transfer 8"), "node 8 is not a voter");

    site.kill(last);
    let complaint = eventually("the leader gave up", || site.cli(leader, "status").err());
    assert_has(complaint, "no leader");
    assert_eq!(site.status(leader)["leader"], json!(null));
    assert_has(site.cli(leader, "transfer").unwrap_err(), "No leader with a majority");
    assert_has(site.call(leader, "GET lock"), "-CLUSTERDOWN ");
    assert_has(site.call(leader, "CLUSTER INFO"), "cluster_state:fail");
}

#[test]
fn a_server_that_is_not_a_cluster_is_named_as_such() {
    let site = Site::new(3);
    let server = site.alone(1);
    for arguments in ["status", "add 4 127.0.0.1:1", "remove 1", "transfer"] {
        let complaint = run(&format!("redis://{}", server.address), arguments).1;
        assert_has(complaint.unwrap(), "stands alone");
        assert_has(site.cli(2, arguments).unwrap_err(), "cannot connect to 127.0.0.1");
    }
    assert_has(site.cli(2, "remove 0").unwrap_err(), "invalid value '0'");
}

#[test]
fn each_subcommand_has_an_example() {
    for name in ["status", "add", "remove", "transfer", "local"] {
        let (help, _) = run("", &format!("{name} --help"));
        assert_has(help.split_once("Example:").unwrap().1, format!("leasehold cluster {name}"));
    }
}
