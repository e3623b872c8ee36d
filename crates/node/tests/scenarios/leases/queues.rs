//! The first-come queue, behind one lock or several.

use leasehold_testkit::{Rig, request};

use super::{acquire, answers, grant, granted, hang_up, waiting};

fn held_by_alice() -> Rig {
    let mut rig = Rig::default();
    acquire(&mut rig, "LOCK.ACQUIRE lock alice 3000");
    rig
}

fn wait_as(token: &str) -> String {
    format!("LOCK.ACQUIRE lock {token} 1000 WAIT 3600000")
}

#[test]
fn waiters_are_granted_one_at_a_time_in_order() {
    let mut rig = held_by_alice();
    let waiters = ["bob", "carol", "dave"].map(|token| waiting(&mut rig, &wait_as(token)));
    for (turn, holder) in ["alice", "bob", "carol"].into_iter().enumerate() {
        rig.expect(&format!("LOCK.RELEASE lock {holder} => 1"));
        assert_eq!(granted(&mut rig, waiters), [0, 1, 2].map(|place| place == turn));
    }
}

#[test]
fn however_the_key_ends_no_newcomer_gets_in_before_the_waiter() {
    let endings: [&[&str]; 10] = [
        &["LOCK.RELEASE lock alice"],
        &["LOCK.BREAK lock"],
        &["DEL lock"],
        &["PEXPIRE lock 0"],
        &["RENAME lock other"],
        &["MOVE lock 1"],
        &["FLUSHDB"],
        &["FLUSHALL"],
        &[r#"EVAL "return redis.call('del', KEYS[1])" 1 lock"#],
        &["MULTI", "DEL lock", "EXEC"],
    ];
    for ending in endings {
        let mut rig = held_by_alice();
        let (bob, eve) = (waiting(&mut rig, &wait_as("bob")), rig.connect());
        let lines = ending.iter().chain(&["SET lock eve NX"]);
        rig.feed(eve, &lines.flat_map(|line| request(line)).collect::<Vec<_>>());
        rig.settle();
        assert_eq!(rig.replies(eve).last().unwrap(), "nil", "{ending:?}");
        assert_eq!(granted(&mut rig, [bob]), [true], "{ending:?}");
    }
}

#[test]
fn a_newcomer_at_the_instant_of_expiry_is_behind_the_waiter() {
    let mut rig = held_by_alice();
    let bob = waiting(&mut rig, &wait_as("bob"));
    rig.machine.pass_micros(3_001_000);
    rig.expect("SET lock eve NX => nil");
    assert_eq!(granted(&mut rig, [bob]), [true]);
}

#[test]
fn a_key_of_any_type_blocks_until_it_ends() {
    for (create, end) in [
        ("HSET lock field 1", "HDEL lock field"),
        ("RPUSH lock item", "LPOP lock"),
        ("SADD lock member", "SREM lock member"),
        ("ZADD lock 1 member", "ZREM lock member"),
    ] {
        let mut rig = Rig::default();
        rig.expect(&format!("{create} => 1\n LOCK.ACQUIRE lock bob 1000 => nil"));
        let bob = waiting(&mut rig, &wait_as("bob"));
        rig.call(end);
        assert_eq!(granted(&mut rig, [bob]), [true], "{end}");
    }
}

#[test]
fn a_lease_runs_from_its_grant_and_its_validity_from_the_request() {
    let mut rig = held_by_alice();
    let bob = waiting(&mut rig, &wait_as("bob"));
    rig.pass(3000);
    assert_eq!(granted(&mut rig, [bob]), [false]);
    rig.pass(1);
    assert_eq!(grant(&rig.replies(bob).concat()), (rig.fence("lock"), 4001));
    rig.expect("PTTL lock => 1000");
}

#[test]
fn a_waiter_that_has_gone_is_skipped_and_a_live_one_is_kept_however_long() {
    let mut rig = held_by_alice();
    rig.call("LOCK.RENEW lock alice 3600000");
    let timed_out = waiting(&mut rig, "LOCK.ACQUIRE lock bob 1000 WAIT 50");
    let [dead, withdrawn, live] =
        ["carol", "dave", "erin"].map(|token| waiting(&mut rig, &wait_as(token)));
    hang_up(&mut rig, dead);
    rig.expect("LOCK.RELEASE lock dave => 0");
    rig.pass(600_000);
    assert_eq!(answers(&mut rig, [timed_out, withdrawn, live]), ["nil", "nil", ""]);
    rig.expect("LOCK.RELEASE lock alice => 1\n GET lock => \"erin\"");
    assert_eq!(granted(&mut rig, [live]), [true]);
    assert_eq!(rig.info("blocked_clients"), 0);
}

#[test]
fn a_request_repeated_on_a_new_connection_is_answered_with_the_first() {
    let mut rig = held_by_alice();
    let waiters = ["bob", "carol", "bob"].map(|token| waiting(&mut rig, &wait_as(token)));
    rig.call("LOCK.RELEASE lock alice");
    let [first, between, copy] = answers(&mut rig, waiters);
    assert_eq!((grant(&copy).0, between.as_str()), (grant(&first).0, ""));
}

#[test]
fn a_waiter_is_told_only_once_its_grant_is_on_disk() {
    let endings: [fn(&mut Rig); 2] =
        [|rig| _ = waiting(rig, "LOCK.RELEASE lock alice"), |rig| rig.pass(3001)];
    for end in endings {
        let mut rig = held_by_alice();
        let bob = waiting(&mut rig, &wait_as("bob"));
        rig.disk_is_stalled = true;
        end(&mut rig);
        assert_eq!(granted(&mut rig, [bob]), [false]);
        rig.disk_is_stalled = false;
        rig.settle();
        let (fence, _) = grant(&rig.replies(bob).concat());
        rig.restart(|_| ());
        rig.expect(&format!("LOCK.FENCE lock bob => {fence}"));
    }
}

#[test]
fn a_queue_does_not_outlive_a_restart() {
    let mut rig = held_by_alice();
    waiting(&mut rig, &wait_as("bob"));
    rig.restart(|_| ());
    rig.expect("LOCK.RELEASE lock alice => 1\n EXISTS lock => 0");
}

#[test]
fn several_keys_are_taken_under_one_fence_or_not_at_all() {
    let mut rig = held_by_alice();
    rig.expect("LOCK.MACQUIRE 3 a lock b bob 1000 => nil\n EXISTS a b => 0");
    let fence = acquire(&mut rig, "LOCK.MACQUIRE 3 a b a bob 1000");
    rig.restart(|_| ());
    assert_eq!([rig.fence("a"), rig.fence("b")], [fence; 2]);
}

#[test]
fn a_retry_keeps_its_fence_only_if_it_still_holds_every_key() {
    let mut rig = Rig::default();
    let first = acquire(&mut rig, "LOCK.MACQUIRE 2 a b bob 1000");
    assert_eq!(acquire(&mut rig, "LOCK.MACQUIRE 2 b a bob 9000"), first);
    rig.expect("PTTL a => 9000\n PTTL b => 9000\n LOCK.RELEASE b bob => 1");
    let second = acquire(&mut rig, "LOCK.MACQUIRE 2 a b bob 1000");
    assert!(second > first);
    assert_eq!([rig.fence("a"), rig.fence("b")], [second; 2]);
}

#[test]
fn requests_for_keys_in_a_cycle_do_not_deadlock() {
    let mut rig = Rig::default();
    rig.call("LOCK.MACQUIRE 3 a b c alice 5000");
    let waiters = ["a b bob", "b c carol", "c a dave"]
        .map(|claim| waiting(&mut rig, &format!("LOCK.MACQUIRE 2 {claim} 1000 WAIT 9000")));
    rig.expect("DEL c => 1\n DEL b => 1\n DEL a => 1");
    for turn in 0..3 {
        assert_eq!(granted(&mut rig, waiters), [0, 1, 2].map(|place| place == turn));
        rig.pass(1001);
    }
}

#[test]
fn a_waiter_for_several_keys_holds_back_native_requests_but_not_redis_ones() {
    let mut rig = held_by_alice();
    let bob = waiting(&mut rig, "LOCK.MACQUIRE 2 free lock bob 1000 WAIT 9000");
    let carol = waiting(&mut rig, "LOCK.ACQUIRE free carol 1000 WAIT 9000");
    rig.expect(
        "LOCK.ACQUIRE free dave 1000 => nil
         SET free eve NX => OK
         LOCK.RELEASE lock alice => 1
         EXISTS lock => 0
         DEL free => 1",
    );
    assert_eq!(granted(&mut rig, [bob, carol]), [true, false]);
}

#[test]
fn a_waiter_for_several_keys_that_gives_up_lets_the_next_in() {
    let mut rig = held_by_alice();
    let bob = waiting(&mut rig, "LOCK.MACQUIRE 2 free lock bob 1000 WAIT 50");
    let carol = waiting(&mut rig, "LOCK.ACQUIRE free carol 1000 WAIT 9000");
    rig.pass(51);
    assert_eq!(rig.replies(bob), ["nil"]);
    assert_eq!(granted(&mut rig, [carol]), [true]);
}

#[test]
fn a_token_that_holds_some_of_the_keys_does_not_wait_for_the_rest() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE a first 9000");
    let second = rig.connect();
    rig.send(second, "LOCK.MACQUIRE 2 a b second 9000 WAIT 9000");
    rig.expect("LOCK.MACQUIRE 2 a b first 9000 WAIT 9000 => nil");
}

#[test]
fn a_wait_for_many_keys_is_not_tried_again_for_each() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE last holder 9000");
    let (waiter, before) = (rig.connect(), rig.info("total_commands_processed"));
    let keys: String = (0..1000).map(|n| format!("k{n} ")).collect();
    rig.send(waiter, &format!("LOCK.MACQUIRE 1001 {keys} last waiter 1000 WAIT 9000"));
    assert!(rig.info("total_commands_processed") - before < 5);
    rig.call("DEL last");
    assert_eq!(rig.replies(waiter).len(), 1);
}
