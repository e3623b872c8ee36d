//! Leases at the memory cap, where filled cache entries are all that is evicted.

use leasehold_engine::Settings;
use leasehold_node::Output;
use leasehold_testkit::{Rig, settings};

use super::{granted, hang_up, waiting};

const CAP: usize = 1 << 20;

fn small() -> Rig {
    Rig::new(Settings { max_memory: CAP, ..settings() })
}

fn cache(rig: &mut Rig, key: &str, bytes: usize, times: &str) {
    rig.expect(&format!("CACHE.GET {key} filler 1000 => [\"fill\", nil]"));
    assert_eq!(rig.call(&format!("CACHE.FILL {key} filler {} {times}", "v".repeat(bytes))), "1");
}

/// Leaves no room for even the smallest key.
fn use_up_memory(rig: &mut Rig) {
    for size in [10_000, 200, 1] {
        let value = "v".repeat(size);
        let mut replies = (0..).map(|n| rig.call(&format!("SET {size}:{n} {value} EX 60")));
        assert!(replies.find(|reply| reply != "OK").unwrap().starts_with("-OOM"));
    }
}

#[test]
fn only_filled_entries_are_evicted_and_every_holder_carries_on() {
    let mut rig = small();
    cache(&mut rig, "overwritten", 10, "60000");
    rig.expect(
        "SET overwritten plain EX 60 => OK
         LOCK.ACQUIRE lock alice 9000 => [...
         LOCK.ACQUIRE pool alice 9000 LIMIT 2 => [...
         ONCE.BEGIN order alice 9000 => [...
         ONCE.BEGIN result alice 9000 => [...
         ONCE.FINISH result alice paid 9000 => 1
         CACHE.GET page alice 9000 => [...",
    );
    (0..300).for_each(|n| cache(&mut rig, &format!("entry{n}"), 10_000, "60000"));
    assert!(rig.info("used_memory") <= CAP as u64);
    use_up_memory(&mut rig);
    rig.expect(
        "KEYS entry* => []
         EXISTS overwritten result => 2
         LOCK.ACQUIRE another bob 9000 => -OOM...
         LOCK.ACQUIRE lock alice 9000 => [...",
    );
    for key in ["lock", "pool", "order", "page"] {
        rig.expect(&format!("LOCK.RENEW {key} alice 20000 => 1"));
    }
    rig.expect(&format!("ONCE.FINISH order alice {} 9000 => 1", "v".repeat(1000)));
    rig.expect("LOCK.RELEASE lock alice => 1\n LOCK.RELEASE pool alice => 1");
    rig.restart(|_| ());
    rig.expect("KEYS entry* => []");
}

#[test]
fn stale_entries_go_first_and_then_those_longest_unread() {
    let mut rig = small();
    for (key, times) in [("read", "600000"), ("unread", "600000"), ("stale", "1 STALE 600000")] {
        cache(&mut rig, key, 300_000, times);
        rig.pass(5000);
    }
    rig.expect("CACHE.GET read bob 1000 => [\"hit\"...");
    for (n, victim) in ["stale", "unread", "read"].into_iter().enumerate() {
        assert_eq!(rig.call(&format!("SET plain{n} {}", "v".repeat(300_000))), "OK");
        rig.expect(&format!("EXISTS {victim} => 0\n DBSIZE => 3"));
    }
}

#[test]
fn among_many_entries_those_that_are_read_outlast_those_that_are_not() {
    let mut rig = small();
    let hot = "EXISTS 0 1 2 3 4 5 6 7 8 9";
    for page in 0..2_000 {
        cache(&mut rig, &page.to_string(), 5_000, "600000");
        rig.pass(1);
        rig.call(hot);
    }
    assert!(rig.info("evicted_keys") > 1_700);
    rig.expect(&format!("{hot} => 10"));
    let unread: Vec<_> = (10..1_000).map(|page| page.to_string()).collect();
    rig.expect(&format!("EXISTS {} => 0", unread.join(" ")));
}

#[test]
fn evicting_a_stale_entry_spares_its_fill_lease() {
    let mut rig = small();
    cache(&mut rig, "page", 600_000, "1 STALE 60000");
    rig.pass(2);
    rig.call("CACHE.GET page alice 9000");
    assert_eq!(rig.call(&format!("SET plain {}", "v".repeat(600_000))), "OK");
    rig.expect("EXISTS page => 0\n CACHE.FILL page alice new 1000 => 1");
}

#[test]
fn a_write_that_could_never_fit_evicts_nothing() {
    let mut rig = small();
    cache(&mut rig, "page", 10_000, "60000");
    assert!(rig.call(&format!("SET huge {}", "v".repeat(2 * CAP))).starts_with("-OOM"));
    rig.expect("EXISTS page => 1");
}

#[test]
fn a_waiter_counts_against_the_cap_until_it_leaves() {
    let mut rig = small();
    rig.call("LOCK.ACQUIRE lock alice 9000");
    let (before, line) =
        (rig.info("used_memory"), format!("LOCK.ACQUIRE lock {} 1 WAIT 1000", "t".repeat(200_000)));
    let first = waiting(&mut rig, &line);
    assert!(rig.info("used_memory") > before + 200_000);
    assert!(rig.call(&line).starts_with("-OOM"));
    hang_up(&mut rig, first);
    assert_eq!(rig.info("used_memory"), before);
}

#[test]
fn those_already_waiting_are_served_at_the_cap() {
    let mut rig = small();
    rig.call("LOCK.ACQUIRE lock alice 9000");
    let bob = waiting(&mut rig, &format!("LOCK.ACQUIRE lock {} 1000 WAIT 9000", "t".repeat(500)));
    use_up_memory(&mut rig);
    rig.expect("LOCK.ACQUIRE lock carol 1000 WAIT 9000 => -OOM...\n LOCK.RELEASE lock alice => 1");
    assert_eq!(granted(&mut rig, [bob]), [true]);
    rig.pass(60_001);
    assert_eq!(rig.info("used_memory"), 0);
}

#[test]
fn a_write_inside_a_guard_script_or_transaction_evicts_and_runs_once() {
    let value = "v".repeat(600_000);
    let append = r#"EVAL "return redis.call('append', 'data', ARGV[1])" 0"#;
    for lines in [
        vec![format!("LOCK.GUARD lock alice APPEND data {value}")],
        vec![format!("{append} {value}")],
        vec!["MULTI".into(), format!("APPEND data {value}"), "EXEC".into()],
    ] {
        let mut rig = small();
        rig.call("LOCK.ACQUIRE lock alice 9000");
        cache(&mut rig, "page", 600_000, "60000");
        lines.iter().for_each(|line| drop(rig.call(line)));
        assert_eq!(rig.call("STRLEN data"), "600000", "{:.30}", lines[0]);
        rig.expect("EXISTS page => 0");
    }
}

#[test]
fn ephemeral_leases_count_against_the_memory_cap_and_not_against_their_connection() {
    let limits = Settings { max_memory: 1 << 20, max_client_memory: 256 << 10, ..settings() };
    let (mut rig, token) = (Rig::new(limits), "t".repeat(10_000));
    let client = rig.connect();
    let mut replies =
        (0..100).map(|n| rig.ask(client, &format!("LOCK.ACQUIRE k{n} {token} 9000 EPHEMERAL")));
    assert!(replies.any(|reply| reply.starts_with("-OOM")));
    rig.send(client, "QUIT");
    assert_eq!(rig.info("used_memory"), 0);
}

fn with_four_megabytes_for_clients() -> Rig {
    Rig::new(Settings { max_client_memory: 4 << 20, ..settings() })
}

#[test]
fn a_crowd_shares_one_copy_of_a_large_value_which_waits_for_the_log() {
    let (mut rig, value) = (with_four_megabytes_for_clients(), "v".repeat(1 << 20));
    rig.call("CACHE.GET page filler 9000");
    let wait = |n| waiting(&mut rig, &format!("CACHE.GET page t{n} 9000 WAIT 9000"));
    let mut crowd: Vec<_> = (0..50).map(wait).collect();
    crowd[..20].iter().for_each(|client| rig.feed(*client, b"PING\r\n"));

    rig.disk_is_stalled = true;
    let filler = rig.connect();
    rig.send(filler, &format!("CACHE.FILL page filler {value} 9000"));
    assert!(crowd.iter().all(|client| rig.node.output(*client) == Output::Nothing));
    crowd[20..40].iter().for_each(|client| rig.feed(*client, b"PING\r\n"));
    for _ in 0..10 {
        crowd.push(waiting(&mut rig, "CACHE.GET page late 9000"));
    }
    rig.disk_is_stalled = false;
    rig.settle();

    let expected = [format!("[\"hit\", \"{value}\"]"), "PONG".into()];
    for (at, client) in crowd.into_iter().enumerate() {
        assert!(rig.replies(client) == expected[..if at < 40 { 2 } else { 1 }], "waiter {at}");
    }
}

#[test]
fn shared_values_that_nobody_reads_count_against_client_memory() {
    let (mut rig, value) = (with_four_megabytes_for_clients(), "v".repeat(1 << 20));
    for page in 0..10 {
        rig.call(&format!("CACHE.GET {page} filler 9000"));
        let deaf = waiting(&mut rig, &format!("CACHE.GET {page} token 9000 WAIT 9000"));
        rig.deaf.push(deaf);
        assert_eq!(rig.call(&format!("CACHE.FILL {page} filler {value}{page} 9000")), "1");
    }
    assert_eq!(rig.info("evicted_clients"), 7);
}
