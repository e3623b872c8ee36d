//! One caller fills a cache entry, and the rest use what it wrote.

use leasehold_engine::ClientKey;
use leasehold_testkit::Rig;

use super::{answers, hang_up, waiting};

const FILL: &str = r#"["fill", nil]"#;
const HIT: &str = r#"["hit", "new"]"#;

/// Alice has a second to fill the entry, and Bob, Carol and Dave wait for it.
fn stampede() -> (Rig, [ClientKey; 3]) {
    let mut rig = Rig::default();
    assert_eq!(rig.call("CACHE.GET page alice 1000"), FILL);
    let waiters = ["bob", "carol", "dave"]
        .map(|token| waiting(&mut rig, &format!("CACHE.GET page {token} 1000 WAIT 5000")));
    (rig, waiters)
}

/// An entry that is fresh for one second and stale for two more.
fn filled() -> Rig {
    let mut rig = Rig::default();
    rig.call("CACHE.GET page first 1000");
    rig.expect("CACHE.FILL page first old 1000 STALE 2000 => 1");
    rig
}

#[test]
fn one_caller_fills_a_missing_entry_and_the_waiters_get_a_hit() {
    let (mut rig, waiters) = stampede();
    rig.expect(
        r#"CACHE.GET page erin 1000 => ["busy", nil]
           CACHE.FILL page bob wrong 1000 => 0
           CACHE.GET page alice 1000 => ["fill", nil]
           CACHE.FILL page alice new 1000 => 1
           CACHE.FILL page alice again 1000 => 0"#,
    );
    assert_eq!(answers(&mut rig, waiters), [HIT; 3]);
}

#[test]
fn a_waiter_is_told_busy_when_its_time_is_up() {
    let (mut rig, _) = stampede();
    let hasty = waiting(&mut rig, "CACHE.GET page erin 1000 WAIT 50");
    rig.pass(51);
    assert_eq!(rig.replies(hasty), [r#"["busy", nil]"#]);
}

#[test]
fn while_one_caller_refreshes_the_others_get_the_stale_value_at_once() {
    let mut rig = filled();
    rig.expect("TYPE page => string\n PTTL page => 3000");
    rig.pass(1000);
    rig.expect(r#"CACHE.GET page alice 1000 => ["hit", "old"]"#);
    rig.pass(1);
    rig.expect(
        r#"CACHE.GET page alice 1000 => ["fill", "old"]
           CACHE.GET page bob 1000 WAIT 5000 => ["stale", "old"]
           GET page => "old"
           CACHE.FILL page alice new 1000 => 1
           CACHE.GET page bob 1000 => ["hit", "new"]
           PTTL page => 1000"#,
    );
}

#[test]
fn however_the_fill_lease_ends_exactly_one_waiter_takes_over() {
    let endings: [fn(&mut Rig); 6] = [
        |rig| rig.pass(1001),
        |rig| rig.expect("LOCK.RELEASE page alice => 1"),
        |rig| rig.expect("LOCK.BREAK page => 1"),
        |rig| rig.expect("DEL page => 0"),
        |rig| rig.expect("FLUSHDB => OK"),
        |rig| rig.expect("FLUSHALL => OK"),
    ];
    for end in endings {
        let (mut rig, waiters) = stampede();
        end(&mut rig);
        assert_eq!(answers(&mut rig, waiters), [FILL, "", ""]);
        rig.expect("CACHE.FILL page alice old 1000 => 0\n CACHE.FILL page bob new 1000 => 1");
        assert_eq!(answers(&mut rig, waiters), ["", HIT, HIT]);
    }
}

#[test]
fn a_plain_set_is_a_hit_and_voids_the_fill_lease() {
    let (mut rig, waiters) = stampede();
    rig.expect("SET page new => OK\n CACHE.FILL page alice old 1000 => 0\n GET page => \"new\"");
    assert_eq!(answers(&mut rig, waiters), [HIT; 3]);
}

#[test]
fn redis_commands_do_not_see_the_fill_lease() {
    let (mut rig, _) = stampede();
    rig.expect(
        "GET page => nil
         EXISTS page => 0
         KEYS * => []
         DBSIZE => 0
         RANDOMKEY => nil
         CACHE.FILL page alice new 1000 => 1",
    );
}

#[test]
fn renewing_and_releasing_the_fill_lease_leave_the_entry_alone() {
    let mut rig = filled();
    rig.pass(1500);
    rig.expect("CACHE.GET page alice 100 => [\"fill\"...\n LOCK.RENEW page alice 9000 => 1");
    rig.pass(500);
    rig.expect(
        r#"CACHE.GET page bob 100 => ["stale", "old"]
           LOCK.RELEASE page alice => 1
           LOCK.RELEASE page old => 0
           LOCK.RENEW page old 9000 => 0
           PTTL page => 1000
           CACHE.GET page bob 100 => ["fill", "old"]"#,
    );
}

#[test]
fn a_fill_lease_outlasts_its_connection_and_the_stale_entry() {
    let mut rig = filled();
    let alice = rig.connect();
    rig.pass(1500);
    rig.ask(alice, "CACHE.GET page alice 9000");
    hang_up(&mut rig, alice);
    rig.pass(2000);
    rig.expect("CACHE.GET page bob 100 => [\"busy\", nil]\n CACHE.FILL page alice new 1000 => 1");
}

#[test]
fn entries_fill_leases_and_their_voiding_survive_a_restart() {
    let mut rig = filled();
    rig.call("CACHE.GET kept alice 9000");
    rig.call("CACHE.GET voided alice 9000");
    rig.call("DEL voided");
    rig.restart(|_| ());
    rig.expect(
        r#"CACHE.GET page bob 1000 => ["hit", "old"]
           CACHE.GET kept bob 1000 => ["busy", nil]
           CACHE.FILL kept alice new 1000 => 1
           CACHE.FILL voided alice old 1000 => 0"#,
    );
    rig.pass(1001);
    rig.expect(r#"CACHE.GET page bob 1000 => ["fill", "old"]"#);
}

#[test]
fn every_way_of_deleting_a_missing_entry_voids_the_fill_lease() {
    for delete in [
        "UNLINK other page",
        "GETDEL page",
        "DELEX page",
        r#"EVAL "return redis.call('del', KEYS[1])" 1 page"#,
    ] {
        let (mut rig, _) = stampede();
        rig.call(delete);
        assert_eq!(rig.call("CACHE.FILL page alice old 1000"), "0", "{delete}");
    }
}

#[test]
fn setting_a_stale_entry_to_the_same_value_makes_it_a_plain_hit() {
    for set in ["SET page old", "SET page old KEEPTTL", "MSET page old"] {
        let mut rig = filled();
        rig.pass(1500);
        rig.call("CACHE.GET page alice 1000");
        rig.call(set);
        assert_eq!(rig.call("CACHE.FILL page alice slow 1000"), "0", "{set}");
        assert_eq!(rig.call("CACHE.GET page bob 1000"), r#"["hit", "old"]"#, "{set}");
    }
}
