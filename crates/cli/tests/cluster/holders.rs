//! Leasehold's own client and `leasehold run`, through the death of the leader.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use leasehold_client::Error;
use leasehold_client::blocking::Client;
use leasehold_testkit::{eventually, wait_until};

use crate::site::{Process, Site};
use crate::support::BINARY;

#[test]
fn held_locks_and_a_waiter_ride_out_a_failover() {
    let mut site = Site::formed(3);
    // The leader comes first, so that it is the node that they are connected to.
    let roles = site.roles();
    let urls = roles.map(|id| site.url(id)).join(",");
    let [client, rival] = [(); 2].map(|()| Client::connect(&urls).unwrap());
    let lock = |client: &Client| client.lock("library").ttl(Duration::from_secs(12));
    let guard = client.try_acquire(&lock(&client)).unwrap();

    let mut command = Command::new(BINARY);
    command.args(["run", "--url", &urls, "--ttl", "12s", "wrapper", "--", "head", "-c1"]);
    let mut wrapper =
        Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let expiry =
        |site: &Site, key| site.call(roles[1], &format!("PEXPIRETIME {key}")).parse::<i64>();
    eventually("the wrapper held its lock", || expiry(&site, "wrapper").ok().filter(|at| *at > 0));

    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| rival.acquire_within(&lock(&rival), Duration::from_secs(45)));
        let is_queued = |site: &Site| site.call(roles[1], "LOCK.INFO library").contains("waited");
        wait_until("the rival waited", || is_queued(&site));
        site.kill(roles[0]);
        site.leader();
        for (key, before) in ["library", "wrapper"].map(|key| (key, expiry(&site, key).unwrap())) {
            let is_later = |at: &i64| *at > before + 100;
            eventually("the new leader saw a renewal", || expiry(&site, key).ok().filter(is_later));
            assert_eq!(rival.try_acquire(&rival.lock(key)).err(), Some(Error::Busy));
        }
        assert!(guard.check().is_ok() && !waiter.is_finished());
        let fence = guard.fence();
        guard.release().unwrap();
        assert!(waiter.join().unwrap().unwrap().fence() > fence);
    });

    wrapper.0.stdin.take().unwrap().write_all(b"!").unwrap();
    assert_eq!(std::io::read_to_string(wrapper.0.stdout.take().unwrap()).unwrap(), "!");
    assert!(wrapper.0.wait().unwrap().success());
    assert_eq!(site.call(roles[1], "EXISTS wrapper"), "0");
}
