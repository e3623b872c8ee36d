//! Pub/sub, keyspace notifications, tracking, MONITOR and the slow log.

use leasehold_engine::{ClientKey, Settings};
use leasehold_testkit::{Rig, request, settings};

const INVALIDATED: &str = "[\"invalidate\", [\"k\"]]";

fn tracker(rig: &mut Rig, options: &str) -> ClientKey {
    let client = rig.connect();
    rig.send(client, "HELLO 3");
    assert_eq!(rig.ask(client, &format!("CLIENT TRACKING ON {options}")), "OK");
    client
}

#[test]
fn every_kind_of_push_waits_for_the_write_that_it_reveals() {
    let mut rig = Rig::default();
    let [subscriber, notified, monitor, writer] = [(); 4].map(|()| rig.connect());
    let tracking = tracker(&mut rig, "BCAST");
    rig.call("CONFIG SET notify-keyspace-events K$");
    rig.send(subscriber, "SUBSCRIBE unlocked");
    rig.send(notified, "SUBSCRIBE __keyspace@0__:k");
    rig.send(monitor, "MONITOR");

    rig.disk_is_stalled = true;
    rig.send(writer, "EVAL \"redis.call('set', 'k', 1) redis.call('publish', 'unlocked', 'k')\" 0");
    let listeners = [subscriber, notified, monitor, tracking];
    assert_eq!(listeners.map(|client| rig.replies(client).len()), [0; 4]);
    rig.disk_is_stalled = false;
    rig.settle();
    assert_eq!(listeners.map(|client| rig.replies(client).len()), [1, 1, 3, 1]);
}

#[test]
fn a_subscriber_that_does_not_read_is_closed_and_the_others_miss_nothing() {
    let mut rig = Rig::new(Settings { max_client_memory: 1 << 30, ..settings() });
    let (deaf, keen) = (rig.connect(), rig.connect());
    [deaf, keen].iter().for_each(|client| drop(rig.send(*client, "SUBSCRIBE news")));
    rig.deaf.push(deaf);
    for _ in 0..70 {
        rig.call("EVAL \"redis.call('publish', 'news', ('m'):rep(2 ^ 20))\" 0");
        assert_eq!(rig.replies(keen).len(), 1);
    }
    assert!(rig.is_closed(deaf));
    rig.expect("PUBSUB NUMSUB news => [\"news\", 1]");
}

#[test]
fn a_read_earns_one_invalidation_even_inside_a_script() {
    let mut rig = Rig::default();
    let client = tracker(&mut rig, "");
    for read in ["GET k", "EVAL \"return redis.call('exists', 'k')\" 0"] {
        rig.ask(client, read);
        rig.call("SET k 1");
        rig.call("SET k 2");
        assert_eq!(rig.replies(client), [INVALIDATED]);
    }
    rig.call("FLUSHALL");
    assert_eq!(rig.replies(client), ["[\"invalidate\", nil]"]);
}

#[test]
fn a_clients_own_write_invalidates_after_its_reply_unless_it_asked_for_noloop() {
    let mut rig = Rig::default();
    for (options, expected) in [("", &["OK", INVALIDATED, "PONG"][..]), ("NOLOOP", &["OK", "PONG"])]
    {
        let client = tracker(&mut rig, options);
        rig.ask(client, "GET k");
        rig.feed(client, &request("SET k 1"));
        assert_eq!(rig.send(client, "PING"), expected);
    }
}

#[test]
fn a_lapse_invalidates_with_nobody_touching_the_key() {
    let mut rig = Rig::default();
    let client = tracker(&mut rig, "NOLOOP");
    rig.ask(
        client,
        "EVAL \"redis.call('set', 'k', 1, 'px', 100) return redis.call('get', 'k')\" 0",
    );
    rig.pass(101);
    assert_eq!(rig.replies(client), [INVALIDATED]);
}

#[test]
fn caching_opts_one_command_in_or_out() {
    for (mode, answer, tracked) in [("OPTIN", "YES", "first"), ("OPTOUT", "NO", "second")] {
        let mut rig = Rig::default();
        let client = tracker(&mut rig, mode);
        [&format!("CLIENT CACHING {answer}"), "GET first", "GET second"]
            .iter()
            .for_each(|line| drop(rig.ask(client, line)));
        rig.call("MSET first 1 second 1");
        assert_eq!(rig.replies(client), [format!("[\"invalidate\", [\"{tracked}\"]]")]);
    }
}

#[test]
fn broadcast_follows_prefixes_and_redirect_reaches_a_resp2_subscriber() {
    let mut rig = Rig::default();
    let target = rig.connect();
    let id = rig.ask(target, "CLIENT ID");
    rig.send(target, "SUBSCRIBE __redis__:invalidate");
    let client = tracker(&mut rig, &format!("BCAST PREFIX a PREFIX k REDIRECT {id}"));
    rig.call("MSET b 1 k 1 z 1");
    assert_eq!(rig.replies(target), ["[\"message\", \"__redis__:invalidate\", [\"k\"]]"]);
    rig.node.handle_disconnect(target);
    rig.call("DEL k");
    assert_eq!(rig.replies(client), [format!("[\"tracking-redir-broken\", {id}]")]);
}

#[test]
fn a_full_tracking_table_invalidates_what_it_forgets() {
    let mut rig = Rig::new(Settings { max_client_memory: 1 << 20, ..settings() });
    let client = tracker(&mut rig, "");
    let pushes: usize = (0..5_000).map(|n| rig.send(client, &format!("GET {n}")).len() - 1).sum();
    assert!(pushes > 0);
    assert_eq!(pushes as u64 + rig.info("tracking_total_keys"), 5_000);
}

#[test]
fn a_monitor_sees_commands_in_order_and_as_text() {
    let mut rig = Rig::default();
    let (monitor, client) = (rig.connect(), rig.connect());
    rig.send(monitor, "MONITOR");
    rig.feed(client, b"MULTI\r\nSET k \"a\\r\\n\\x1b\\\"\"\r\nEVAL \"redis.call('get','k')\" 0\r\nEXEC\r\nCONFIG GET dir\r\n");
    rig.settle();
    let expected = [
        r#"1800000000.000000 [0 ] "MULTI""#,
        r#"1800000000.000000 [0 ] "SET" "k" "a\r\n\x1b\"""#,
        r#"1800000000.000000 [0 ] "EVAL" "redis.call('get','k')" "0""#,
        r#"1800000000.000000 [0 lua] "get" "k""#,
        r#"1800000000.000000 [0 ] "EXEC""#,
    ];
    assert_eq!(rig.replies(monitor), expected);
}

#[test]
fn the_slow_log_keeps_what_took_long_on_the_clock() {
    let mut rig = Rig::default();
    let client = rig.connect();
    let input = ["PING", "EVAL 'for i = 1, 1e5 do end' 0", "PING"].map(request).concat();
    rig.node.handle_input(client, &input, || {
        rig.machine.pass_micros(25_000);
        rig.machine.now
    });
    rig.expect(r#"SLOWLOG GET => [[0, 1800000000, 25000, ["EVAL", "for i = 1, 1e5 do end", "0"], "", ""]]"#);
}

fn subscriber_to_patterns(rig: &mut Rig, patterns: impl Iterator<Item = String>) -> ClientKey {
    let client = rig.connect();
    rig.send(client, &format!("PSUBSCRIBE {}", patterns.collect::<Vec<_>>().join(" ")));
    client
}

#[test]
fn one_message_that_matches_many_patterns_is_not_copied_without_bound() {
    let mut rig = Rig::default();
    let greedy = subscriber_to_patterns(&mut rig, (0..50_000).map(|n| format!("[c{n}]")));
    // A copy for each pattern would be fifty gigabytes.
    rig.call(&format!("PUBLISH c {}", "m".repeat(1 << 20)));
    assert!(rig.is_closed(greedy));
}

#[test]
fn a_subscriber_whose_patterns_take_too_long_is_closed_rather_than_passed_over() {
    let mut rig = Rig::default();
    rig.call("CONFIG SET notify-keyspace-events KEA");
    let greedy = subscriber_to_patterns(&mut rig, (0..20_000).map(|n| format!("*:p{n}")));
    let pairs: String = (0..10_000).map(|n| format!(" k{n} v")).collect();
    assert_eq!(rig.call(&format!("MSET{pairs}")), "OK");
    assert!(rig.is_closed(greedy));
}

#[test]
fn noloop_does_not_hide_the_write_of_a_waiter_that_the_tracker_woke() {
    let mut rig = Rig::default();
    let (tracker, waiter) = (tracker(&mut rig, "NOLOOP"), rig.connect());
    rig.send(tracker, "LRANGE k 0 -1");
    rig.send(waiter, "BLMOVE source k LEFT LEFT 0");
    assert_eq!(rig.send(tracker, "LPUSH source x"), ["1", INVALIDATED]);
}

#[test]
fn a_subscription_is_confirmed_even_with_replies_off() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.send(client, "HELLO 3");
    rig.send(client, "CLIENT REPLY OFF");
    assert_eq!(rig.send(client, "SUBSCRIBE a"), ["[\"subscribe\", \"a\", 1]"]);
}

#[test]
fn a_woken_tracker_gets_its_reply_before_the_invalidation_that_it_caused() {
    let mut rig = Rig::default();
    let tracker = tracker(&mut rig, "");
    rig.send(tracker, "LRANGE k 0 -1");
    rig.send(tracker, "BLMOVE source k LEFT LEFT 0");
    rig.call("LPUSH source x");
    assert_eq!(rig.replies(tracker), ["\"x\"", INVALIDATED]);
}
