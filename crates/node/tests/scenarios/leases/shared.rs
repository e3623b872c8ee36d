//! Shared locks and semaphores.

use leasehold_testkit::Rig;

use super::{acquire, granted, hang_up, waiting};

#[test]
fn readers_coexist_and_exclude_writers_both_ways() {
    Rig::default().expect(
        "LOCK.ACQUIRE lock alice 5000 SHARED => [...
         LOCK.ACQUIRE lock bob 5000 SHARED => [...
         LOCK.ACQUIRE lock carol 5000 LIMIT 9 => nil
         LOCK.ACQUIRE lock alice 5000 => -ERR the token already holds this lock in another mode
         SET lock carol NX => nil
         LOCK.RELEASE lock alice => 1
         LOCK.ACQUIRE lock carol 5000 => nil
         LOCK.RELEASE lock bob => 1
         LOCK.ACQUIRE lock carol 5000 => [...
         LOCK.ACQUIRE lock alice 5000 SHARED => nil",
    );
}

#[test]
fn a_queued_writer_is_not_overtaken_and_readers_behind_it_enter_together() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE lock alice 5000 SHARED");
    let waiters = ["writer 5000", "bob 5000 SHARED", "carol 5000 SHARED", "last 5000"]
        .map(|claim| waiting(&mut rig, &format!("LOCK.ACQUIRE lock {claim} WAIT 9000")));
    rig.expect("LOCK.ACQUIRE lock dave 5000 SHARED => nil\n LOCK.RELEASE lock alice => 1");
    assert_eq!(granted(&mut rig, waiters), [true, false, false, false]);
    rig.call("LOCK.RELEASE lock writer");
    assert_eq!(granted(&mut rig, waiters), [false, true, true, false]);
}

#[test]
fn readers_enter_when_the_writer_ahead_of_them_leaves() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE lock alice 5000 SHARED");
    let writer = waiting(&mut rig, "LOCK.ACQUIRE lock writer 5000 WAIT 9000");
    let bob = waiting(&mut rig, "LOCK.ACQUIRE lock bob 5000 SHARED WAIT 9000");
    hang_up(&mut rig, writer);
    assert_eq!(granted(&mut rig, [bob]), [true]);
}

#[test]
fn each_holder_has_its_own_fence_and_deadline_even_after_a_restart() {
    let mut rig = Rig::default();
    let alice = acquire(&mut rig, "LOCK.ACQUIRE lock alice 1000 SHARED");
    let bob = acquire(&mut rig, "LOCK.ACQUIRE lock bob 1000 SHARED");
    assert!(bob > alice);
    assert_eq!(acquire(&mut rig, "LOCK.ACQUIRE lock alice 2000 SHARED"), alice);
    rig.expect("LOCK.RENEW lock bob 5000 => 1");
    rig.restart(|machine| machine.pass_micros(2_000_000));
    rig.expect(&format!("LOCK.FENCE lock alice => {alice}"));
    rig.pass(1);
    rig.expect(&format!(
        "LOCK.GUARD lock alice PING => -NOTHELD...
         LOCK.RENEW lock alice 1000 => 0
         LOCK.FENCE lock bob => {bob}"
    ));
    rig.pass(3000);
    rig.expect("EXISTS lock => 0");
}

#[test]
fn a_dead_holders_permit_returns_at_its_own_deadline() {
    let mut rig = Rig::default();
    let dead = rig.connect();
    rig.ask(dead, "LOCK.ACQUIRE pool alice 1000 LIMIT 2");
    rig.call("LOCK.ACQUIRE pool bob 9000 LIMIT 2");
    let waiters = ["carol", "dave"].map(|token| {
        waiting(&mut rig, &format!("LOCK.ACQUIRE pool {token} 9000 LIMIT 2 WAIT 9000"))
    });
    hang_up(&mut rig, dead);
    rig.pass(1000);
    assert_eq!(granted(&mut rig, waiters), [false, false]);
    rig.pass(1);
    assert_eq!(granted(&mut rig, waiters), [true, false]);
    rig.expect("LOCK.RELEASE pool bob => 1");
    assert_eq!(granted(&mut rig, waiters), [false, true]);
}

#[test]
fn an_ephemeral_permit_goes_alone_and_break_takes_them_all() {
    let mut rig = Rig::default();
    let alice = rig.connect();
    rig.ask(alice, "LOCK.ACQUIRE pool alice 5000 LIMIT 3 EPHEMERAL");
    rig.call("LOCK.ACQUIRE pool bob 5000 LIMIT 3");
    rig.call("LOCK.ACQUIRE pool carol 5000 LIMIT 3");
    hang_up(&mut rig, alice);
    rig.expect("LOCK.FENCE pool alice => nil\n LOCK.BREAK pool => 2\n EXISTS pool => 0");
}

#[test]
fn a_limit_that_disagrees_with_the_holders_names_both() {
    Rig::default().expect(
        r#"LOCK.ACQUIRE pool alice 5000 LIMIT 2 => [...
           LOCK.ACQUIRE pool bob 5000 LIMIT 3 WAIT 1000 => -ERR LIMIT 3 disagrees with the holders' LIMIT 2
           LOCK.INFO pool => ["key", "pool", "mode", "semaphore", "limit", 2, "holders"...
           LOCK.RELEASE pool alice => 1
           LOCK.ACQUIRE pool bob 5000 LIMIT 3 => [..."#,
    );
}

#[test]
fn persist_and_expire_cannot_make_a_shared_lock_outlast_its_holders() {
    for stretch in ["PERSIST lock", "EXPIRE lock 100"] {
        let mut rig = Rig::default();
        rig.call("LOCK.ACQUIRE lock reader 50 SHARED");
        rig.call(stretch);
        rig.pass(51);
        rig.expect("SET lock writer NX => OK");
    }
}

#[test]
fn expire_cuts_each_holder_short_for_good() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE lock first 60000 SHARED");
    rig.call("PEXPIRE lock 300");
    rig.call("LOCK.ACQUIRE lock second 100 SHARED");
    rig.expect("PTTL lock => 300");
}

#[test]
fn a_shared_lock_cannot_carry_its_fences_to_another_name() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE lock reader 100 SHARED");
    for command in ["RENAME lock other", "COPY lock other", "MOVE lock 1"] {
        assert!(rig.call(command).starts_with("-WRONGTYPE a shared lock"), "{command}");
    }
}

#[test]
fn watch_notices_that_one_of_the_holders_has_lapsed() {
    let mut rig = Rig::default();
    rig.call("LOCK.ACQUIRE pool brief 100 LIMIT 2");
    rig.call("LOCK.ACQUIRE pool long 9000 LIMIT 2");
    rig.call("WATCH pool");
    rig.pass(101);
    rig.expect("MULTI => OK \n SET x 1 => QUEUED \n EXEC => nil");
}
