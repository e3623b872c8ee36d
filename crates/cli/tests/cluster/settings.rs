//! Settings that a node refuses to start with.

use leasehold_testkit::Port;
use tempfile::tempdir;

use crate::site::{Site, assert_has};
use crate::support::{Server, refusal, serve};

#[test]
fn bad_settings_are_named() {
    let (dir, port) = (tempdir().unwrap(), Port::reserve());
    std::fs::write(dir.path().join("users.acl"), "user default on nopass ~a* +@all\n").unwrap();
    let own = port.address().to_string();
    let check = |arguments: &str, complaint: &str| {
        let arguments = format!("--port 0 {}", arguments.replace("OWN", &own));
        let said = refusal(&mut serve(dir.path(), &arguments));
        assert_has(&said, complaint.replace("OWN", &own));
        assert!(!said.contains("hunter2"), "{said}");
    };
    for entry in ["OWN", "0=OWN", "x=OWN", "1=127.0.0.1", "1=127.0.0.1:0", "1=:7379", "1=::1:7379"]
    {
        check(&format!("--node-id 1 --peers {entry}"), "is not like 1=10.0.0.1:7379");
    }
    for (arguments, complaint) in [
        ("--node-id 1", "needs both node-id and peers"),
        ("--peers 1=OWN", "needs both node-id and peers"),
        ("--cluster-name locks", "needs both node-id and peers"),
        ("--node-id 1 --peers 1=OWN,2=OWN", "peers has OWN twice"),
        ("--node-id 1 --peers 1=OWN,1=127.0.0.1:1", "peers has node 1 twice"),
        ("--node-id 2 --peers 1=OWN", "no entry for this node, which is 2"),
    ] {
        check(arguments, complaint);
    }
    for (arguments, complaint) in [
        ("--cluster-secret hunter2", "under 16 bytes"),
        ("--password hunter2", "--cluster-secret-file"),
        ("--acl-file users.acl", "--cluster-secret-file"),
        ("--election-timeout 49ms", "from 50ms to 10s"),
        ("--election-timeout 11s", "from 50ms to 10s"),
        ("--cluster-name=", "cluster-name must be printable"),
        ("--cluster-name caf\u{e9}", "cluster-name must be printable"),
        ("--advertise redis://host", "advertise must be a host"),
        ("--advertise host:0", "advertise must be a host"),
        ("--cluster-tls-ca ca.pem", "needs tls-cert and tls-key"),
        ("--memory", "memory"),
    ] {
        check(&format!("--node-id 1 --peers 1=OWN {arguments}"), complaint);
    }
    let other = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    check(&format!("--node-id 1 --peers 1={}", other.address), "must be a free port");
}

#[test]
fn clients_are_told_the_advertised_address_and_name() {
    let mut site = Site::new(3);
    for (id, address) in [(1, "localhost"), (2, "localhost:7002"), (3, "::1")] {
        site.settings = format!("--advertise {address} --cluster-name locks");
        site.start(id);
    }
    let leader = site.leader();
    let (first, third) = (site.port(1), site.port(3));
    let expected =
        [format!("localhost:{first}"), "localhost:7002".into(), format!("[::1]:{third}")];
    assert_eq!(site.members(leader, "client_address"), expected);
    site.cli(leader, "transfer 2").unwrap();
    let ask = |name| site.call(2, &format!("SENTINEL GET-MASTER-ADDR-BY-NAME {name}"));
    assert_eq!([ask("locks"), ask("leasehold")], ["[\"localhost\", \"7002\"]", "nil"]);
}
