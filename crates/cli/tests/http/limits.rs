//! What slow or greedy clients can tie up.

use std::io::{Read, Write};

use leasehold_testkit::wait_until;

use crate::web::{Site, exchange};

#[test]
fn stalled_connections_are_bounded_and_keep_nobody_out() {
    let site = Site::open("--password secret");
    let mut stalled: Vec<_> = (0..300).map(|_| site.socket()).collect();
    let last = stalled.last_mut().unwrap();
    last.write_all(b"GET / HTTP/1.1\r\nHost: local").unwrap();
    assert_eq!(site.get("/healthz", "").status, 200);

    stalled[0].set_nonblocking(true).unwrap();
    assert_eq!(stalled[0].read(&mut [0]).unwrap(), 0, "the oldest made way");
    // The newest runs out of time instead.
    stalled[299].read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn a_huge_head_is_refused() {
    let site = Site::open("");
    let reply = exchange(site.socket(), "/", &format!("X: {}\r\n", "x".repeat(300_000)));
    assert_eq!(reply.unwrap().status, 431);
}

#[test]
fn a_full_server_is_alive_but_not_ready() {
    let site = Site::open("--max-clients 1");
    let mut only = site.redis();
    only.call("PING");
    assert_eq!(["/healthz", "/readyz"].map(|path| site.get(path, "").status), [200, 503]);
    assert!(site.get("/metrics", "").body.contains("max number of clients"));
    drop(only);
    wait_until("it was ready again", || site.get("/readyz", "").status == 200);
}
