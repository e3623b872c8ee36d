//! At the memory cap only growth is refused, and no lock is lost.

use leasehold_engine::Settings;
use leasehold_testkit::{Rig, settings};

const CAP: usize = 1 << 20;

/// A server with one lock held and no room for even the smallest key.
fn full() -> Rig {
    let mut rig = Rig::new(Settings { max_memory: CAP, ..settings() });
    rig.call("SET lock alice NX EX 30");
    for (size, filler) in [(10_000, "a"), (200, "b"), (1, "c")] {
        let value = "v".repeat(size);
        let refusal = (0..)
            .map(|n| rig.call(&format!("SET {filler}{n} {value} EX 60")))
            .find(|it| it != "OK");
        assert_eq!(refusal.unwrap(), "-OOM command not allowed when used memory > 'maxmemory'.");
    }
    assert!(rig.info("used_memory") <= CAP as u64);
    rig
}

#[test]
fn a_holder_can_renew_and_release_in_every_way() {
    let mut rig = full();
    rig.expect(
        r#"SET other bob NX EX 30 => -OOM...
           SET lock bob NX EX 30 => nil
           PEXPIRE lock 40000 => 1
           SET lock alice IFEQ alice EX 50 => OK
           EVAL "return redis.call('set', KEYS[1], ARGV[1], 'xx', 'ex', 60)" 1 lock alice => OK
           TTL lock => 60
           EVAL "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end" 1 lock alice => 1
           SET lock bob NX EX 30 => OK
           DELEX lock IFEQ bob => 1"#,
    );
}

#[test]
fn a_release_that_creates_a_key_draws_on_the_reserve() {
    let mut rig = full();
    rig.expect(
        r#"EVAL "return redis.call('set', 'unrelated', 1)" 0 => -OOM...
           EVAL "redis.call('set', KEYS[2], 1) return redis.call('pexpire', KEYS[1], 500)" 2 lock marker => 1
           MULTI => OK
           SET marker2 1 => QUEUED
           DEL lock => QUEUED
           EXEC => [OK, 1]"#,
    );
}

#[test]
fn the_reserve_is_bounded() {
    let mut rig = full();
    rig.expect(r#"EVAL "for i = 1, 1e6 do redis.call('set', 'n' .. i, i) end" 1 lock => -OOM..."#);
    assert!(rig.info("used_memory") <= (CAP + CAP / 16) as u64);
    rig.expect(
        r#"EVAL "redis.call('del', KEYS[1]) return redis.call('set', 'done', 1)" 1 lock => OK"#,
    );
}

#[test]
fn a_renewal_inside_multi_works_even_with_the_reserve_spent() {
    let mut rig = full();
    rig.expect(
        r#"EVAL "for i = 1, 1e6 do redis.call('set', 'n' .. i, i) end" 1 lock => -OOM...
           MULTI => OK
           SET lock alice IFEQ alice PX 600000 => QUEUED
           PSETEX lock 600000000 alice => QUEUED
           EXEC => [OK, OK]"#,
    );
}

#[test]
fn a_refused_write_changes_nothing() {
    let mut rig = full();
    let (before, large) = (rig.node.engine().dump(), "v".repeat(100_000));
    rig.expect(&format!(
        "MSET lock carol new {large} => -OOM...
         SET lock {large} GET => -OOM...
         APPEND lock {large} => -OOM...
         SETRANGE lock 50000000 x => -OOM...
         SETRANGE lock 500000000 x => -ERR string exceeds maximum allowed size (max-client...
         COPY a0 new => -OOM...
         RENAME lock {large} => -OOM...
         MULTI => OK
         SET lock carol => QUEUED
         SET new {large} => QUEUED
         EXEC => -EXECABORT Transaction discarded because of: OOM..."
    ));
    assert_eq!(rig.node.engine().dump(), before);
}

#[test]
fn lapsed_keys_give_all_their_memory_back_unasked() {
    let mut rig = full();
    rig.pass(60_001);
    assert_eq!(rig.info("used_memory"), 0);
}

#[test]
fn a_restart_under_a_lower_cap_keeps_everything() {
    let rig = full();
    let mut smaller =
        Rig::boot(Settings { max_memory: CAP / 2, ..settings() }, rig.machine, rig.log.clone());
    assert_eq!(smaller.node.engine().dump(), rig.node.engine().dump());
    smaller.expect("SET new 1 => -OOM...\n SET lock alice EX 90 => OK\n DEL lock => 1");
}
