//! Crowds of real connections behind one lease.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use leasehold_testkit::request;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::tempdir;

use crate::support::{Client, Server, serve};

const CROWD: usize = 1000;
/// Longer than any test runs, so that a lease lapses only when the test shortens it.
const LONG: u64 = 3_600_000;

type Connection = Client<TcpStream>;

#[track_caller]
fn poll(client: &mut Connection, line: &str, is_ready: impl Fn(&str) -> bool) {
    let ready = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        is_ready(&client.call(line))
    });
    assert!(ready, "{line} never gave the awaited reply");
}

/// Sends `command` from the whole crowd, each with its place as its token, and returns once all
/// but one are waiting.
fn rush(server: &Server, command: &str) -> Vec<Connection> {
    // The usual soft limit on open files is too low for several crowds at once.
    let files = getrlimit(Resource::Nofile);
    let wanted = (4 * CROWD as u64).min(files.maximum.unwrap_or(u64::MAX));
    let current = files.current.map(|current| current.max(wanted));
    setrlimit(Resource::Nofile, Rlimit { current, ..files }).unwrap();

    let mut crowd: Vec<_> = (0..CROWD).map(|_| server.connect()).collect();
    for (token, client) in crowd.iter_mut().enumerate() {
        let line = format!("{command} {token} {LONG} WAIT {LONG}");
        client.stream.write_all(&request(&line)).unwrap();
    }
    let all_but_one = format!("blocked_clients:{}\r", CROWD - 1);
    poll(&mut server.connect(), "INFO clients", |info| info.contains(&all_but_one));
    crowd
}

/// The token of the only member of the crowd who holds the lease on `key`.
#[track_caller]
fn sole_holder(observer: &mut Connection, key: &str) -> usize {
    let holds = |token: &usize| observer.call(&format!("LOCK.FENCE {key} {token}")) != "nil";
    let holders: Vec<_> = (0..CROWD).filter(holds).collect();
    assert_eq!(holders.len(), 1, "{holders:?}");
    holders[0]
}

/// Checks the next reply of everyone in the crowd but the `holders`.
#[track_caller]
fn the_rest_get(crowd: &mut [Connection], holders: &[usize], expected: &str) {
    for (_, client) in crowd.iter_mut().enumerate().filter(|(token, _)| !holders.contains(token)) {
        assert_eq!(client.reply().unwrap(), expected);
    }
}

fn readers_of_a_lapsed_entry(server: &Server) -> Vec<Connection> {
    let mut client = server.connect();
    client.call(&format!("CACHE.GET page first {LONG}"));
    assert_eq!(client.call("CACHE.FILL page first old 1"), "1");
    poll(&mut client, "EXISTS page", |reply| reply == "0");
    rush(server, "CACHE.GET page")
}

#[test]
fn a_thousand_readers_of_a_lapsed_entry_cause_one_fill() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let mut crowd = readers_of_a_lapsed_entry(&server);
    let filler = sole_holder(&mut server.connect(), "page");
    assert_eq!(crowd[filler].reply().unwrap(), r#"["fill", nil]"#);
    assert_eq!(crowd[filler].call(&format!("CACHE.FILL page {filler} new {LONG}")), "1");
    the_rest_get(&mut crowd, &[filler], r#"["hit", "new"]"#);
}

#[test]
fn a_filler_that_dies_causes_exactly_one_more_fill() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let (mut crowd, mut observer) = (readers_of_a_lapsed_entry(&server), server.connect());
    let dead = sole_holder(&mut observer, "page");
    assert_eq!(crowd[dead].reply().unwrap(), r#"["fill", nil]"#);
    assert_eq!(crowd[dead].call(&format!("LOCK.RENEW page {dead} 50")), "1");
    crowd[dead].stream.shutdown(std::net::Shutdown::Both).unwrap();
    poll(&mut observer, &format!("LOCK.FENCE page {dead}"), |reply| reply == "nil");

    let heir = sole_holder(&mut observer, "page");
    assert_eq!(crowd[heir].reply().unwrap(), r#"["fill", nil]"#);
    assert_eq!(crowd[heir].call(&format!("CACHE.FILL page {heir} new {LONG}")), "1");
    the_rest_get(&mut crowd, &[dead, heir], r#"["hit", "new"]"#);
}

#[test]
fn a_thousand_duplicates_run_once_and_all_get_the_result() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let mut crowd = rush(&server, "ONCE.BEGIN order");
    let runner = sole_holder(&mut server.connect(), "order");
    assert!(crowd[runner].reply().unwrap().starts_with(r#"["run", "#));
    assert_eq!(crowd[runner].call(&format!("ONCE.FINISH order {runner} paid {LONG}")), "1");
    the_rest_get(&mut crowd, &[runner], r#"["done", "paid"]"#);
}

#[test]
fn a_holder_paused_past_its_lease_is_refused_by_the_guard() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let (mut alice, mut bob) = (server.connect(), server.connect());
    assert!(alice.call("LOCK.ACQUIRE lock alice 50").starts_with('['));
    assert!(bob.call(&format!("LOCK.ACQUIRE lock bob {LONG} WAIT {LONG}")).starts_with('['));
    assert_eq!(bob.call("LOCK.GUARD lock bob SET data new"), "OK");
    assert!(alice.call("LOCK.GUARD lock alice SET data old").starts_with("-NOTHELD"));
    assert_eq!(alice.call("GET data"), "\"new\"");
}
