//! The HTTP ports of three nodes.

use leasehold_testkit::{Port, wait_until};

use crate::web::{Site, basic};

#[test]
fn nodes_are_ready_with_a_leader_and_count_each_lock_once() {
    let dir = tempfile::tempdir().unwrap();
    let ports = [1, 2, 3].map(|id| (id, Port::reserve()));
    let peers = ports.each_ref().map(|(id, port)| format!("{id}={}", port.address())).join(",");
    let start = |id| {
        let secrets = "--password pw --cluster-secret 0123456789abcdef0123456789abcdef";
        let node = format!("--node-id {id} --dir {id} --peers {peers} --election-timeout 2s");
        Site::start(dir.path(), &format!("--http 0 {node} {secrets}"))
    };
    let checks = |site: &Site| ["/healthz", "/readyz"].map(|path| site.get(path, "").status);
    let login = basic(":pw");

    let mut nodes = vec![start(1)];
    assert_eq!(checks(&nodes[0]), [200, 503]);
    assert_eq!(nodes[0].metric("cluster_has_leader", &login), Some(0.0));
    assert!(nodes[0].json("/api/overview", &login)["stats"].is_null());

    nodes.extend([2, 3].map(start));
    wait_until("every node was ready", || nodes.iter().all(|node| checks(node) == [200, 200]));
    let mut redis = nodes[0].redis();
    redis.call("AUTH pw");
    redis.call("LOCK.ACQUIRE job token 600000 LABEL worker");
    for name in ["leader", "keys", "lock_grants_total"] {
        let values: Vec<_> = nodes.iter().filter_map(|node| node.metric(name, &login)).collect();
        assert_eq!(values.iter().sum::<f64>(), 1.0, "{name}: {values:?}");
    }
    for (node, id) in nodes.iter().zip(1..) {
        let overview = node.json("/api/overview", &login);
        assert_eq!(overview["cluster"]["node"], id);
        assert_eq!(overview["stats"]["grants"], 1);
        assert_eq!(node.json("/api/locks", &login)["held"][0]["holders"][0]["label"], "worker");
        assert_eq!(node.get("/", "").status, 401);
    }

    nodes.truncate(1);
    wait_until("the lone node was not ready", || checks(&nodes[0]) == [200, 503]);
}
