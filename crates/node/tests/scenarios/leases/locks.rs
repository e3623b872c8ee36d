//! Exclusive locks: holding, guarding and inspecting them.

use leasehold_testkit::Rig;

use super::{acquire, grant, granted, hang_up, waiting};

#[test]
fn a_lock_is_a_string_so_set_nx_and_acquire_exclude_each_other() {
    let mut rig = Rig::default();
    assert_eq!(grant(&rig.call("LOCK.ACQUIRE new alice 5000")), (rig.fence("new"), 5000));
    rig.expect(
        r#"TYPE new => string
           GET new => "alice"
           PTTL new => 5000
           SET new bob NX => nil
           LOCK.ACQUIRE new bob 5000 => nil
           LOCK.ACQUIRE new bob 5000 WAIT 0 => nil
           SET old alice NX PX 5000 => OK
           SET old alice NX PX 5000 => nil
           LOCK.ACQUIRE old bob 5000 => nil"#,
    );
}

#[test]
fn a_lock_taken_with_set_nx_can_be_renewed_fenced_guarded_and_released() {
    let mut rig = Rig::default();
    rig.call("SET lock alice NX PX 5000");
    rig.expect(&format!(
        "LOCK.RENEW lock alice 9000 => 1
         PTTL lock => 9000
         LOCK.FENCE lock alice => {}
         LOCK.GUARD lock alice INCR count => 1
         LOCK.RELEASE lock alice => 1
         LOCK.RELEASE lock alice => 0",
        rig.fence("lock")
    ));
}

#[test]
fn a_retry_after_a_lost_reply_gets_the_same_fence_and_a_fresh_lease() {
    let mut rig = Rig::default();
    let lost = rig.connect();
    let first = grant(&rig.ask(lost, "LOCK.ACQUIRE lock alice 5000"));
    hang_up(&mut rig, lost);
    let bob = waiting(&mut rig, "LOCK.ACQUIRE lock bob 5000 WAIT 60000");
    rig.pass(4000);
    assert_eq!(grant(&rig.call("LOCK.ACQUIRE lock alice 5000")), first);
    rig.pass(4000);
    assert_eq!(granted(&mut rig, [bob]), [false]);
}

#[test]
fn renewing_sets_the_time_left_and_never_takes_a_free_lock() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE lock alice 10000");
    (0..100).for_each(|_| rig.expect("LOCK.RENEW lock alice 10000 => 1"));
    rig.expect("LOCK.RENEW lock alice 0 => -ERR ttl...\n TTL lock => 10");
    rig.pass(10_001);
    rig.expect(
        "LOCK.RENEW lock alice 10000 => 0
         LOCK.ACQUIRE lock alice 10000 => [...
         LOCK.RENEW lock alice 2000 => 1
         TTL lock => 2
         PEXPIRE lock 0 => 1
         EXISTS lock => 0",
    );
}

#[test]
fn a_holder_whose_lease_lapsed_cannot_touch_the_next_one() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE lock alice 100");
    rig.pass(101);
    rig.expect(
        r#"LOCK.ACQUIRE lock bob 5000 => [...
           LOCK.RELEASE lock alice => 0
           LOCK.RENEW lock alice 100 => 0
           LOCK.FENCE lock alice => nil
           LOCK.GUARD lock alice SET data late => -NOTHELD...
           MGET lock data => ["bob", nil]
           PTTL lock => 5000"#,
    );
}

#[test]
fn fences_rise_across_release_expiry_break_and_restart() {
    let mut rig = Rig::default();
    let endings: [fn(&mut Rig); 4] = [
        |rig| rig.expect("LOCK.RELEASE lock alice => 1"),
        |rig| rig.pass(101),
        |rig| rig.expect("LOCK.BREAK lock => 1\n LOCK.BREAK lock => 0"),
        |rig| {
            rig.call("LOCK.RELEASE lock alice");
            rig.restart(|machine| machine.step_wall_clock(-86_400_000));
        },
    ];
    for mode in ["", "SHARED", "LIMIT 2"] {
        for end in endings {
            let line = format!("LOCK.ACQUIRE lock alice 100 {mode}");
            let before = acquire(&mut rig, &line);
            end(&mut rig);
            assert!(acquire(&mut rig, &line) > before, "{mode}");
        }
        rig.call("DEL lock");
    }
}

#[test]
fn a_guard_gives_its_commands_reply_and_never_blocks() {
    Rig::default().expect(
        r#"LOCK.ACQUIRE a alice 5000 => [...
           LOCK.GUARD a alice SET data text => OK
           LOCK.GUARD a alice INCR data => -ERR value is not an integer...
           LOCK.GUARD a alice EVAL "return redis.call('get', KEYS[1])" 1 data => "text"
           LOCK.GUARD a alice BLPOP jobs 0 => nil
           LOCK.GUARD a alice LOCK.ACQUIRE a bob 100 WAIT 5000 => nil
           LOCK.GUARD a alice LOCK.GUARD b alice DEL data => -NOTHELD...
           LOCK.ACQUIRE b alice 5000 => [...
           LOCK.GUARD a bob LOCK.GUARD b alice DEL data => -NOTHELD...
           LOCK.GUARD a alice LOCK.GUARD b alice DEL data => 1"#,
    );
}

#[test]
fn only_an_ephemeral_lease_ends_with_its_connection() {
    let mut rig = Rig::default();
    let alice = rig.connect();
    rig.ask(alice, "LOCK.ACQUIRE tied alice 5000 EPHEMERAL");
    rig.ask(alice, "LOCK.ACQUIRE plain alice 5000");
    let bob = waiting(&mut rig, "LOCK.ACQUIRE tied bob 5000 WAIT 1000 EPHEMERAL");
    hang_up(&mut rig, alice);
    assert_eq!(granted(&mut rig, [bob]), [true]);
    hang_up(&mut rig, bob);
    rig.restart(|_| ());
    rig.expect(
        "EXISTS tied => 0\n LOCK.RENEW plain alice 100 => 1\n LOCK.RELEASE plain alice => 1",
    );
}

#[test]
fn a_closing_connection_spares_a_lease_that_has_moved_on() {
    let mut rig = Rig::default();
    let old = rig.connect();
    rig.ask(old, "LOCK.ACQUIRE retried alice 5000 EPHEMERAL");
    rig.ask(old, "LOCK.ACQUIRE retaken alice 5000 EPHEMERAL");
    rig.call("LOCK.ACQUIRE retried alice 5000 EPHEMERAL");
    rig.expect("DEL retaken => 1\n SET retaken alice NX => OK");
    hang_up(&mut rig, old);
    rig.expect("EXISTS retried retaken => 2");
}

#[test]
fn after_a_restart_every_lease_runs_to_its_deadline_with_its_fence() {
    for options in ["", "EPHEMERAL", "SHARED", "LIMIT 1 EPHEMERAL"] {
        let mut rig = Rig::default();
        rig.call(&format!("LOCK.ACQUIRE lock alice 5000 LABEL job {options}"));
        rig.pass(1000);
        let before = rig.call("LOCK.INFO lock");
        rig.restart(|_| ());
        assert_eq!(rig.call("LOCK.INFO lock"), before);
        rig.pass(4000);
        rig.expect("SET lock bob NX => nil");
        rig.pass(1);
        rig.expect("SET lock bob NX => OK");
    }
}

#[test]
fn a_refused_caller_can_see_who_holds_the_lock_and_who_waits() {
    let mut rig = Rig::default();
    rig.expect("LOCK.INFO lock => nil");
    let fence = acquire(&mut rig, "LOCK.ACQUIRE lock alice 5000 LABEL backup");
    rig.pass(1000);
    waiting(&mut rig, "LOCK.ACQUIRE lock bob 5000 WAIT 9000 LABEL report");
    rig.pass(500);
    let holder = format!(r#"["label", "backup", "fence", {fence}, "age", 1500, "ttl", 3500]"#);
    let waiter = r#"["label", "report", "waited", 500]"#;
    let info = format!(
        r#"["key", "lock", "mode", "exclusive", "holders", [{holder}], "waiters", [{waiter}]]"#
    );
    assert_eq!(rig.call("LOCK.INFO lock"), info);
    assert_eq!(rig.call("LOCK.LIST 0 COUNT 1000"), format!(r#"["0", [{info}]]"#));
}

#[test]
fn the_list_pages_through_every_matching_lease_once() {
    let mut rig = Rig::default();
    for n in 0..30 {
        rig.call(&format!("LOCK.ACQUIRE job:lock{n} alice 5000"));
        rig.call(&format!("CACHE.GET job:fill{n} alice 5000"));
        rig.call(&format!("LOCK.ACQUIRE other{n} alice 5000"));
        rig.call(&format!("SET job:data{n} value"));
    }
    let (mut cursor, mut pages) = ("0".to_owned(), Vec::new());
    while cursor != "0" || pages.is_empty() {
        let page = rig.call(&format!("LOCK.LIST {cursor} MATCH job:* COUNT 5"));
        cursor = page.split('"').nth(1).unwrap().into();
        pages.push(page);
    }
    assert!(pages.len() > 2);
    let count = |text| pages.concat().matches(text).count();
    assert_eq!(["job:lock", "job:fill", "other", "job:data"].map(count), [30, 30, 0, 0]);
}

#[test]
fn a_wall_clock_step_moves_neither_a_lease_nor_a_wait() {
    for step in [86_400_000, -86_400_000] {
        let mut rig = Rig::default();
        rig.call("LOCK.ACQUIRE lock alice 10000");
        let bob = waiting(&mut rig, "LOCK.ACQUIRE lock bob 1000 WAIT 20000");
        rig.machine.step_wall_clock(step);
        rig.pass(9_999);
        assert_eq!(granted(&mut rig, [bob]), [false]);
        rig.pass(2);
        assert_eq!(granted(&mut rig, [bob]), [true]);
    }
}
