//! What Sentinel clients and Cluster clients are told.

use crate::site::{Site, assert_has};

#[test]
fn each_node_describes_itself_even_on_a_relayed_connection() {
    let site = Site::formed(3);
    let [leader, follower, other] = site.roles();
    let at = |id| format!("\"127.0.0.1\", {}", site.port(id));
    for id in [leader, follower, other] {
        let (mut client, port) = (site.connect(id), site.port(id));
        let (role, name) =
            (if id == leader { "master" } else { "slave" }, client.call("CLUSTER MYID"));
        for _ in ["before any relaying", "after it"] {
            assert!(client.call("ROLE").starts_with(&format!("[\"{role}\"")));
            let info = client.call("INFO");
            assert_has(&info, format!("role:{role}\r\n"));
            assert_has(&info, format!("tcp_port:{port}\r\n"));
            assert_has(&info, format!("connected_slaves:{}", if id == leader { 2 } else { 0 }));
            assert_eq!(client.call("HELLO").contains("\"master\""), id == leader);
            assert_eq!(client.call("CLUSTER MYID"), name);
            assert_has(client.call("RAFT STATUS"), format!("[\"node\", {id},"));

            let nodes = client.call("CLUSTER NODES");
            let line = |part| nodes.lines().find(|line| line.contains(part)).unwrap();
            assert_has(line("myself,"), format!("{} 127.0.0.1:{port}@", name.trim_matches('"')));
            assert_has(line(" 0-16383"), format!(":{}@", site.port(leader)));
            let slots = client.call("CLUSTER SLOTS");
            assert!(slots.starts_with(&format!("[[0, 16383, [{}", at(leader))), "{slots}");
            assert!(slots.contains(&at(follower)) && slots.contains(&at(other)), "{slots}");
            assert_eq!(client.call("CLUSTER SHARDS").matches("\"online\"").count(), 3);
            assert_has(client.call("CLUSTER INFO"), "cluster_state:ok");

            let mut listed = |what| {
                let records = client.call(&format!("SENTINEL {what} leasehold"));
                let has = |id: &_| records.contains(&format!("\"port\", \"{}\"", site.port(*id)));
                [leader, follower, other].into_iter().filter(has).collect::<Vec<_>>()
            };
            assert_eq!(listed("MASTER"), [leader]);
            assert_eq!(listed("REPLICAS"), [follower, other]);
            let sentinels = listed("SENTINELS");
            assert!(sentinels.len() == 2 && !sentinels.contains(&id));
            assert_has(client.call("SENTINEL MASTER another"), "No such master");
            assert_eq!(client.call("SET key value"), "OK");
        }
        // A majority has each write before its reply, so there is nothing to wait for.
        assert_eq!([client.call("WAIT 2 0"), client.call("WAITAOF 1 2 0")], ["1", "[1, 1]"]);
    }

    // The first is CRC-16/XMODEM's check value. Only the first pair of braces counts, if not empty.
    let slot = |key| site.call(follower, &format!("CLUSTER KEYSLOT {key}"));
    assert_eq!([slot("123456789"), slot("foo"), slot("''")], ["12739", "12182", "0"]);
    assert_eq!([slot("a{foo}b"), slot("{foo}{bar}")], ["12182"; 2]);
    assert_eq!(slot("a{{foo}}"), slot("{foo"));
    assert_ne!(slot("{}{foo}"), "12182");
}

#[test]
fn a_failover_is_announced_and_closes_only_the_connections_that_used_the_leader() {
    let mut site = Site::formed(3);
    let [leader, follower, other] = site.roles();
    let mut listeners = [follower, other].map(|id| site.connect(id));
    listeners.iter_mut().for_each(|it| drop(it.call("SUBSCRIBE +switch-master")));
    let [mut idle, mut user] = [(); 2].map(|()| site.connect(follower));
    assert_eq!([idle.call("PING"), user.call("SET key value")], ["PONG", "OK"]);

    site.kill(leader);
    let (old, new) = (site.port(leader), site.port(site.leader()));
    let news = format!("leasehold 127.0.0.1 {old} 127.0.0.1 {new}");
    for listener in &mut listeners {
        assert_eq!(
            listener.reply().unwrap(),
            format!("[\"message\", \"+switch-master\", \"{news}\"]")
        );
    }
    assert_eq!(user.reply(), None);
    let address = idle.call("SENTINEL GET-MASTER-ADDR-BY-NAME leasehold");
    assert_eq!(address, format!("[\"127.0.0.1\", \"{new}\"]"));
    assert_has(idle.call("SENTINEL REPLICAS leasehold"), "s_down,slave");
    assert_has(idle.call("CLUSTER NODES"), "slave,fail");
    assert_eq!(idle.call("GET key"), "\"value\"");
}
