//! A follower's clients, whose connections are carried to the leader.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use leasehold_testkit::{request, wait_until};

use crate::site::{Site, assert_has, run};
use crate::support::Client;

/// Writes far more than the sockets hold, and closes that half, before it reads any reply.
pub fn check_large_pipeline(mut client: Client<TcpStream>) {
    let (value, count) = ("0123456789".repeat(100), 10_000);
    let pair = |n| [request(&format!("SET app:piped {n}{value}")), request("GET app:piped")];
    let requests: Vec<_> = (0..count).flat_map(pair).collect();
    client.stream.write_all(&[request("PING"), requests.concat()].concat()).unwrap();
    client.stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.reply().unwrap(), "PONG");
    for n in 0..count {
        assert_eq!(client.reply().unwrap(), "OK");
        assert_eq!(client.reply().unwrap(), format!("\"{n}{value}\""));
    }
    assert_eq!(client.reply(), None);
}

fn send(client: &mut Client<TcpStream>, line: &str) {
    client.stream.write_all(&request(line)).unwrap();
}

/// Pushes are not replies, so they are read as they are on the wire.
fn expect_bytes(client: &mut Client<TcpStream>, expected: &str) {
    let mut bytes = vec![0; expected.len()];
    std::io::Read::read_exact(&mut client.stream, &mut bytes).unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), expected);
}

#[test]
fn a_relayed_connection_keeps_its_user_and_its_state() {
    let mut site = Site::new(3);
    let users = "user default on >root ~* &* +@all\nuser app on >pass ~app:* &* +@all -@admin\n";
    std::fs::write(site.path().join("users.acl"), users).unwrap();
    site.settings = "--acl-file users.acl --cluster-secret sixteen-bytes-or-more".into();
    site.login = ":root@";
    site.form();
    let [leader, follower, _] = site.roles();
    let mut admin = site.connect(leader);
    admin.call("AUTH root");

    let mut client = site.connect(follower);
    assert_has(client.call("SET app:key value"), "-NOAUTH");
    for line in
        ["HELLO 3 AUTH app pass SETNAME billing", "SELECT 5", "CLIENT SETINFO LIB-NAME mine"]
    {
        assert!(!client.call(line).starts_with('-'));
    }
    assert_eq!(client.call("SET app:key value"), "OK");
    assert_has(client.call("SET other value"), "-NOPERM");
    assert_has(client.call("RAFT TRANSFER"), "-NOPERM");
    let (info, address) = (client.call("CLIENT INFO"), client.stream.local_addr().unwrap());
    for field in ["user=app", "name=billing", "db=5", "lib-name=mine", &format!(" addr={address}")]
    {
        assert_has(&info, field);
    }
    send(&mut client, "GET app:absent");
    expect_bytes(&mut client, "_\r\n");
    assert_eq!(admin.call("GET app:key"), "nil");
    admin.call("SELECT 5");
    assert_eq!(admin.call("GET app:key"), "\"value\"");
    assert_eq!(client.call("RESET"), "RESET");
    assert_has(client.call("GET app:key"), "-NOAUTH");

    let anonymous = format!("redis://127.0.0.1:{}", site.port(follower));
    assert_has(run(&anonymous, "status").1.unwrap(), "needs a password");
    site.login = "app:pass@";
    assert_has(site.cli(follower, "transfer").unwrap_err(), "no permissions");
}

#[test]
fn a_relayed_connection_subscribes_blocks_and_pipelines() {
    let site = Site::formed(3);
    let [leader, follower, other] = site.roles();

    // The first two are the follower's own, and move to the leader with the third.
    let mut listener = site.connect(follower);
    listener.call("SUBSCRIBE +sdown");
    listener.call("PSUBSCRIBE -odown");
    assert_eq!(listener.call("SUBSCRIBE news"), "[\"subscribe\", \"news\", 3]");
    for channel in ["news", "+sdown", "-odown"] {
        assert_eq!(site.call(other, &format!("PUBLISH {channel} hello")), "1");
        assert_has(listener.reply().unwrap(), format!("\"{channel}\", \"hello\"]"));
    }

    let await_blocked = |count| {
        let line = format!("blocked_clients:{count}");
        wait_until(&line, || site.call(leader, "INFO clients").contains(&line));
    };
    let [mut popper, mut waiter, mut quitter] = [(); 3].map(|()| site.connect(follower));
    assert_eq!(site.call(other, "SET lock first NX EX 600"), "OK");
    send(&mut popper, "BLPOP queue 0");
    send(&mut quitter, "LOCK.ACQUIRE lock gone 60000 WAIT 60000");
    await_blocked(2);
    drop(quitter);
    await_blocked(1);
    send(&mut waiter, "LOCK.ACQUIRE lock second 60000 WAIT 60000");
    await_blocked(2);
    site.call(other, "RPUSH queue job");
    site.call(other, "DEL lock");
    assert_eq!(popper.reply().unwrap(), "[\"queue\", \"job\"]");
    assert!(waiter.reply().unwrap().starts_with('['));
    assert_eq!(waiter.call("GET lock"), "\"second\"");

    let replies = ["MULTI", "INCR n", "PING", "EXEC"].map(|line| popper.call(line));
    assert_eq!(replies, ["OK", "QUEUED", "QUEUED", "[1, PONG]"]);
    assert_eq!(popper.call("QUIT"), "OK");
    assert_eq!(popper.reply(), None);
    check_large_pipeline(site.connect(follower));
}

#[test]
fn an_ephemeral_lease_ends_with_its_client_and_not_with_the_follower_between() {
    let mut site = Site::formed(3);
    let [leader, follower, _] = site.roles();
    let [mut leaving, mut staying] = [(); 2].map(|()| site.connect(follower));
    leaving.call("LOCK.ACQUIRE left token 600000 EPHEMERAL");
    staying.call("LOCK.ACQUIRE kept token 600000 EPHEMERAL");
    drop(leaving);
    wait_until("it was released", || site.call(leader, "EXISTS left") == "0");

    site.kill(follower);
    let is_there = || site.call(leader, "CLIENT LIST").contains("cmd=lock.acquire");
    wait_until("the leader noticed", || !is_there());
    assert_eq!(site.call(leader, "GET kept"), "\"token\"");
}

#[test]
fn a_command_passes_over_a_node_that_accepts_connections_and_says_nothing() {
    let (site, frozen) = (Site::formed(3), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let urls = format!("redis://{},{}", frozen.local_addr().unwrap(), site.url(site.leader()));
    assert_eq!(run(&urls, "status").1, None);
}
