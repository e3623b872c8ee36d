//! Nothing is said before the log has it.

use leasehold_engine::Settings;
use leasehold_testkit::{Rig, request, settings};

#[test]
fn a_grant_is_not_sent_until_its_record_commits() {
    let mut rig = Rig::default();
    let alice = rig.connect();
    rig.disk_is_stalled = true;
    assert!(rig.send(alice, "SET lock alice NX EX 30").is_empty());
    rig.disk_is_stalled = false;
    rig.settle();
    assert_eq!(rig.replies(alice), ["OK"]);
}

#[test]
fn reads_refusals_and_errors_wait_for_the_write_that_they_reveal() {
    let mut rig = Rig::default();
    let (alice, bob) = (rig.connect(), rig.connect());
    rig.disk_is_stalled = true;
    rig.send(alice, "SET lock alice NX EX 30");
    for line in ["GET lock", "SET lock bob NX", "INCR lock"] {
        assert!(rig.send(bob, line).is_empty(), "{line}");
    }
    rig.disk_is_stalled = false;
    rig.settle();
    assert_eq!(
        rig.replies(bob),
        ["\"alice\"", "nil", "-ERR value is not an integer or out of range"]
    );
}

#[test]
fn a_read_with_nothing_uncommitted_costs_no_record() {
    let mut rig = Rig::default();
    rig.call("SET lock alice");
    rig.disk_is_stalled = true;
    rig.expect("GET lock => \"alice\"\n SET lock bob NX => nil");
}

#[test]
fn seeing_that_a_key_has_lapsed_waits_for_the_lapse_to_be_logged() {
    for line in ["GET lock", "KEYS *", "SCAN 0", "RANDOMKEY"] {
        let mut rig = Rig::default();
        let bob = rig.connect();
        rig.call("SET lock alice PX 10");
        rig.machine.pass_micros(20_000);
        rig.disk_is_stalled = true;
        assert!(rig.send(bob, line).is_empty(), "{line}");
    }
}

#[test]
fn everything_run_during_one_sync_shares_the_next() {
    let mut rig = Rig::default();
    let before = rig.log.len();
    rig.disk_is_stalled = true;
    for n in 0..50 {
        let client = rig.connect();
        rig.send(client, &format!("SET lock:{n} token NX"));
    }
    rig.disk_is_stalled = false;
    rig.settle();
    assert_eq!(rig.log.len() - before, 2);
}

#[test]
fn a_transaction_never_spans_two_records() {
    let mut rig = Rig::default();
    rig.call("MULTI");
    for n in 0..10 {
        rig.call(&format!("SETRANGE big:{n} 2000000 x"));
    }
    let before = rig.log.len();
    rig.call("EXEC");
    assert_eq!(rig.log.len() - before, 1);
}

#[test]
fn a_stalled_disk_stops_commands_instead_of_filling_memory() {
    let mut rig = Rig::default();
    let writer = rig.connect();
    rig.disk_is_stalled = true;
    let set = |n| request(&format!("SET key {n}{}", "v".repeat(100_000)));
    rig.feed(writer, &(0..200).flat_map(set).collect::<Vec<_>>());
    rig.settle();
    assert!(rig.node.engine().unlogged_bytes() < 6 << 20);
    assert!(!rig.node.wants_input(writer));
    rig.disk_is_stalled = false;
    rig.settle();
    assert_eq!(rig.replies(writer).len(), 200);
}

#[test]
fn an_idle_server_writes_nothing() {
    let mut rig = Rig::default();
    rig.call("SET lock alice");
    let before = rig.log.len();
    (0..10).for_each(|_| rig.pass(1000));
    assert_eq!(rig.log.len(), before);
}

#[test]
fn shutdown_commits_and_answers_what_ran_before_it() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.feed(client, &["SET a 1", "SHUTDOWN NOSAVE", "SET b 1"].map(request).concat());
    assert!(!rig.node.is_stopped());
    rig.settle();
    assert!(rig.node.is_stopped());
    assert_eq!(rig.replies(client), ["OK"]);
    rig.restart(|_| ());
    rig.expect("MGET a b => [\"1\", nil]");
}

#[test]
fn memory_mode_logs_nothing() {
    let mut rig = Rig::new(Settings { durable: false, ..settings() });
    rig.expect("SET lock alice PX 5 => OK\n WAITAOF 1 0 0 => -ERR WAITAOF cannot be used...");
    rig.machine.step_wall_clock(5000);
    rig.pass(1000);
    assert!(rig.log.is_empty());
    Rig::default().expect("WAITAOF 1 0 0 => [1, 0]");
}
