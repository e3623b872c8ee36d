//! Passes over many keys, while the keys change.

use std::collections::BTreeSet;

use leasehold_testkit::Rig;

fn fill(rig: &mut Rig, prefix: &str, count: u32, options: &str) {
    let script =
        format!("for i = 1, {count} do redis.call('set', '{prefix}' .. i, 'v'{options}) end");
    assert_eq!(rig.call(&format!("EVAL \"{script}\" 0")), "nil");
}

#[test]
fn scan_meets_every_key_that_stays_while_others_come_go_and_change_size() {
    let mut rig = Rig::default();
    fill(&mut rig, "stays:", 20_000, "");
    let (mut seen, mut cursor, mut rng) =
        (BTreeSet::new(), "0".to_owned(), fastrand::Rng::with_seed(1));
    for round in 0.. {
        let reply = rig.call(&format!("SCAN {cursor} MATCH stays:* COUNT 50"));
        let mut words = reply.split('"').skip(1).step_by(2).map(String::from);
        cursor = words.next().unwrap();
        seen.extend(words);
        if cursor == "0" {
            assert!(round > 100, "pages were far larger than asked for");
            break;
        }
        fill(&mut rig, &format!("goes:{round}:"), 200, ", 'px', 50");
        rig.call(&format!(
            "APPEND stays:{} {}",
            rng.u32(1..=20_000),
            "v".repeat(rng.usize(1..400))
        ));
        rig.pass(1);
    }
    assert_eq!(seen.len(), 20_000);
}

#[test]
fn the_sweep_removes_exactly_the_lapsed_keys_a_little_at_a_time() {
    let mut rig = Rig::default();
    fill(&mut rig, "a:", 50_000, ", 'px', i % 2 == 0 and 1000 or 5000");
    rig.call("SELECT 9");
    fill(&mut rig, "b:", 100, ", 'px', 1000");
    rig.machine.pass_micros(1_001_000);
    rig.turn();
    assert!((45_000..50_100).contains(&rig.node.engine().dump().len()));
    rig.settle();
    rig.expect("DBSIZE => 0\n SELECT 0 => OK\n DBSIZE => 25000");
    rig.pass(4_000);
    rig.expect("DBSIZE => 0");
    assert_eq!(rig.info("expired_keys"), 50_100);
}

#[test]
fn a_flushed_database_is_empty_at_once() {
    let mut rig = Rig::default();
    fill(&mut rig, "a:", 50_000, "");
    rig.expect("WATCH a:1 => OK\n FLUSHDB => OK\n DBSIZE => 0\n MULTI => OK\n EXEC => nil");
    assert_eq!(rig.info("used_memory"), 0);
}

#[test]
fn randomkey_reaches_every_live_key_and_no_lapsed_one() {
    let mut rig = Rig::default();
    rig.call(&format!("MSET a 1 bbbbbbbbbb 1 c {}", "v".repeat(999)));
    fill(&mut rig, "lapsed:", 100, ", 'px', 1");
    rig.machine.pass_micros(2_000);
    let seen: BTreeSet<_> = (0..100).map(|_| rig.call("RANDOMKEY")).collect();
    assert_eq!(Vec::from_iter(seen), ["\"a\"", "\"bbbbbbbbbb\"", "\"c\""]);
}
