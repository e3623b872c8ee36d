//! Hashes, lists, sets and sorted sets are durable, expiring, fenced and counted, as strings are.

use std::collections::BTreeSet;

use leasehold_engine::{Settings, SnapshotCursor};
use leasehold_testkit::{Machine, Rig, settings};

/// For each type, the Lua arguments that add element `i`, and the command that counts.
const KINDS: [(&str, &str); 4] = [
    ("'hset', 'k', i, 'v'", "HLEN"),
    ("'rpush', 'k', i", "LLEN"),
    ("'sadd', 'k', i", "SCARD"),
    ("'zadd', 'k', i, i", "ZCARD"),
];

fn fill(rig: &mut Rig, add: &str, count: u32) -> String {
    rig.call(&format!("EVAL \"for i = 1, {count} do redis.call({add}) end\" 0"))
}

#[test]
fn each_type_keeps_its_fence_and_deadline_through_edits_and_restarts() {
    for (add, count) in KINDS {
        let mut rig = Rig::default();
        fill(&mut rig, add, 1);
        rig.call("PEXPIRE k 1000");
        let fence = rig.fence("k");
        fill(&mut rig, &add.replace(", i", ", i + 1"), 300);
        rig.restart(|machine| machine.pass_micros(400_000));
        rig.expect(&format!("{count} k => 301\n PTTL k => 600"));
        assert_eq!(rig.fence("k"), fence);
        rig.pass(601);
        assert_eq!(rig.info("used_memory"), 0);
        fill(&mut rig, add, 1);
        assert!(rig.fence("k") > fence);
    }
}

#[test]
fn each_type_stops_at_the_cap() {
    const CAP: u64 = 1 << 20;
    for (add, _) in KINDS {
        let mut rig = Rig::new(Settings { max_memory: CAP as usize, ..settings() });
        assert!(fill(&mut rig, add, 1_000_000).starts_with("-OOM"));
        assert!((CAP..=CAP + CAP / 16 + 200).contains(&rig.info("used_memory")), "{add}");
    }
}

#[test]
fn a_lock_that_is_a_hash_or_a_sorted_set_can_be_renewed_and_released_at_the_cap() {
    let mut rig = Rig::new(Settings { max_memory: 1 << 20, ..settings() });
    rig.expect("HSET lock owner 1 => 1\n ZADD leases 100 owner => 1");
    fill(&mut rig, KINDS[0].0, 1_000_000);
    rig.expect(
        "HSET lock rival 1 => -OOM...
         HINCRBY lock owner 1 => 2
         MULTI => OK
         ZADD leases 200 owner => QUEUED
         HSET lock owner 1 => QUEUED
         EXEC => [0, 0]
         HDEL lock owner => 1
         ZREM leases owner => 1",
    );
}

#[test]
fn a_small_collection_is_compact() {
    for (add, _) in KINDS {
        let mut rig = Rig::default();
        fill(&mut rig, add, 100);
        assert!(rig.info("used_memory") < 1_600, "{add}");
    }
}

#[test]
fn a_huge_collection_is_renamed_at_once_and_freed_over_many_turns() {
    for (add, count) in KINDS {
        let mut rig = Rig::default();
        fill(&mut rig, add, 100_000);
        rig.expect(&format!("RENAME k moved => OK\n {count} moved => 100000"));
        assert!(rig.log.last().unwrap().len() < 200, "the log has only the names");
        let client = rig.connect();
        rig.feed(client, b"DEL moved\r\n");
        assert!(
            std::iter::repeat_with(|| rig.turn()).take_while(|is_busy| *is_busy).count() > 1,
            "{add}"
        );
        assert_eq!(rig.info("used_memory"), 0);
    }
}

#[test]
fn a_huge_collection_is_snapshotted_in_small_pieces() {
    for (add, _) in KINDS {
        let mut rig = Rig::default();
        fill(&mut rig, add, 50_000);
        let mut engine = Machine::engine(settings());
        rig.log.iter().for_each(|record| engine.replay(&record[64..]).unwrap());
        let (mut copy, mut cursor) = (Machine::engine(settings()), SnapshotCursor::default());
        loop {
            let mut chunk = Vec::new();
            let is_last = engine.snapshot(&mut cursor, 4096, &mut chunk);
            assert!(chunk.len() < 3 * 4096);
            copy.replay(&chunk).unwrap();
            if is_last {
                break;
            }
        }
        assert_eq!(copy.dump(), rig.node.engine().dump());
    }
}

#[test]
fn a_scan_meets_every_member_that_stays_while_others_come_and_go() {
    let mut rig = Rig::default();
    fill(&mut rig, "'sadd', 'k', 'stays' .. i, 'goes' .. i", 20_000);
    let (mut seen, mut cursor) = (BTreeSet::new(), "0".to_owned());
    for round in 0.. {
        let reply = rig.call(&format!("SSCAN k {cursor} MATCH stays* COUNT 100"));
        let mut words = reply.split('"').skip(1).step_by(2).map(String::from);
        cursor = words.next().unwrap();
        seen.extend(words);
        if cursor == "0" {
            break;
        }
        fill(&mut rig, &format!("'srem', 'k', 'goes' .. {round} * 50 + i"), 50);
        fill(&mut rig, &format!("'sadd', 'k', 'new{round}:' .. i"), 20);
    }
    assert_eq!(seen.len(), 20_000);
}

#[test]
fn random_picks_are_members_and_an_absurd_count_is_refused() {
    let mut rig = Rig::default();
    rig.call("SADD k a b c d");
    let picked = |reply: String| {
        reply.split('"').skip(1).step_by(2).map(String::from).collect::<BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(picked(rig.call("SRANDMEMBER k -200"))), ["a", "b", "c", "d"]);
    assert_eq!(picked(rig.call("SRANDMEMBER k 3")).len(), 3);
    let popped = picked(rig.call("SPOP k 3"));
    assert!(popped.len() == 3 && popped.is_disjoint(&picked(rig.call("SMEMBERS k"))));
    rig.expect("SRANDMEMBER k -9000000000000000000 => -ERR stopped at the work limit...");
}

#[test]
fn searching_long_items_counts_against_the_work_limit() {
    let mut rig = Rig::default();
    let script = "local item = string.rep('x', 65535) \
        for i = 1, 200 do redis.call('rpush', 'list', item .. 'x') end \
        for i = 1, 1000 do redis.call('lpos', 'list', item .. 'y') end";
    assert!(rig.call(&format!("EVAL \"{script}\" 0")).starts_with('-'));
    rig.expect("LLEN list => 200");
}
