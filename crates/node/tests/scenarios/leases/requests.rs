//! What all native requests have in common: arguments, transactions, scripts, ACLs and protocols.

use leasehold_node::Output;
use leasehold_testkit::{Rig, request};

use super::{granted, waiting};

/// Alice holds a lease of each family, and there is a hash.
fn busy() -> Rig {
    let mut rig = Rig::default();
    rig.expect(
        "LOCK.ACQUIRE lock alice 5000 => [...
         CACHE.GET page alice 5000 => [...
         ONCE.BEGIN order alice 5000 => [...
         HSET hash alice 1 => 1",
    );
    rig
}

#[track_caller]
fn changes_nothing(script: &str) {
    let mut rig = busy();
    let before = (rig.node.engine().dump(), rig.info("last_fence"));
    rig.expect(script);
    assert_eq!((rig.node.engine().dump(), rig.info("last_fence")), before);
}

#[test]
fn a_bad_time_is_an_error_that_changes_nothing() {
    for time in ["0", "-1", "1.5", "soon", "''", "9223372036854775807"] {
        changes_nothing(&format!(
            "LOCK.ACQUIRE lock alice {time} => -ERR ttl must be whole milliseconds...
             LOCK.MACQUIRE 2 lock free alice {time} => -ERR ttl...
             LOCK.RENEW lock alice {time} => -ERR ttl...
             CACHE.GET page alice {time} => -ERR lease...
             CACHE.FILL page alice value {time} => -ERR fresh...
             ONCE.BEGIN order alice {time} => -ERR lease...
             ONCE.FINISH order alice result {time} => -ERR keep..."
        ));
    }
}

#[test]
fn a_bad_token_or_option_is_an_error_that_changes_nothing() {
    changes_nothing(
        "LOCK.ACQUIRE free '' 100 => -ERR the token must not be empty
         LOCK.ACQUIRE free bob 100 WAIT => -ERR WAIT needs a value
         LOCK.ACQUIRE free bob 100 WAIT -1 => -ERR WAIT must be...
         LOCK.ACQUIRE free bob 100 WAIT 1 wait 2 => -ERR WAIT is given twice
         LOCK.ACQUIRE free bob 100 LIMIT 0 => -ERR LIMIT must be...
         LOCK.ACQUIRE free bob 100 SHARED LIMIT 2 => -ERR SHARED and LIMIT cannot go together
         LOCK.MACQUIRE 1 free bob 100 SHARED => -ERR unknown option 'SHARED'...
         LOCK.MACQUIRE 0 free bob 100 => -ERR...
         LOCK.MACQUIRE 2 free bob 100 => -ERR...
         LOCK.MACQUIRE 9223372036854775807 free bob 100 => -ERR...
         LOCK.GUARD lock alice NOSUCH => -ERR unknown command...
         LOCK.GUARD lock alice SET free => -ERR wrong number of arguments...
         LOCK.GUARD lock alice MULTI => -ERR 'multi' cannot be guarded here
         LOCK.LIST nowhere => -ERR invalid cursor
         CACHE.FILL page alice value 100 STALE -1 => -ERR STALE must be...
         ONCE.BEGIN free bob 100 FINGERPRINT => -ERR FINGERPRINT needs a value",
    );
}

#[test]
fn a_key_of_the_wrong_kind_is_left_as_it_is() {
    changes_nothing(
        "LOCK.RENEW hash alice 100 => 0
         LOCK.RELEASE hash alice => 0
         LOCK.FENCE hash alice => nil
         LOCK.GUARD hash alice DEL hash => -NOTHELD...
         LOCK.BREAK hash => -WRONGTYPE...
         CACHE.GET hash alice 100 => -WRONGTYPE...
         CACHE.GET lock alice 100 => -WRONGTYPE the key holds a lock, not a cache entry
         CACHE.FILL order alice value 100 => -WRONGTYPE...
         ONCE.BEGIN hash alice 100 => -WRONGTYPE...
         ONCE.BEGIN lock alice 100 => -WRONGTYPE...
         ONCE.FINISH lock alice result 100 => -WRONGTYPE...",
    );
}

#[test]
fn wait_is_ignored_inside_multi_and_scripts() {
    busy().expect(
        r#"MULTI => OK
           LOCK.ACQUIRE lock bob 100 WAIT 5000 => QUEUED
           LOCK.MACQUIRE 1 lock bob 100 WAIT 5000 => QUEUED
           CACHE.GET page bob 100 WAIT 5000 => QUEUED
           ONCE.BEGIN order bob 100 WAIT 5000 => QUEUED
           EXEC => [nil, nil, ["busy", nil], ["busy", nil]]
           EVAL "return redis.call('lock.acquire', KEYS[1], 'bob', 100, 'wait', 5000)" 1 lock => nil
           EVAL "return redis.call('cache.get', KEYS[1], 'bob', 100, 'wait', 5000)" 1 page => ["busy", nil]
           EVAL "return redis.call('once.begin', KEYS[1], 'bob', 100, 'wait', 5000)" 1 order => ["busy", nil]
           EVAL "return redis.call('lock.acquire', KEYS[1], 'bob', 100)[2]" 1 free => 100
           EVAL "return redis.call('lock.guard', KEYS[1], 'bob', 'incr', 'count')" 1 free => 1"#,
    );
}

#[test]
fn the_queue_is_served_after_exec_and_not_in_the_middle() {
    let mut rig = busy();
    let bob = waiting(&mut rig, "LOCK.ACQUIRE lock bob 100 WAIT 5000");
    rig.expect(
        "MULTI => OK
         LOCK.RELEASE lock alice => QUEUED
         EXISTS lock => QUEUED
         LOCK.ACQUIRE lock eve 100 => QUEUED
         EXEC => [1, 0, nil]",
    );
    assert_eq!(granted(&mut rig, [bob]), [true]);
}

#[test]
fn acls_cover_every_key_and_the_command_inside_a_guard() {
    busy().expect(
        r#"ACL SETUSER worker on >secret ~job:* +@lock -@dangerous +set +eval => OK
           AUTH worker secret => OK
           LOCK.ACQUIRE job:1 bob 5000 => [...
           LOCK.RELEASE lock alice => -NOPERM...
           LOCK.MACQUIRE 2 job:2 other bob 5000 => -NOPERM...
           LOCK.BREAK job:1 => -NOPERM...
           CACHE.GET job:3 bob 5000 => -NOPERM...
           ONCE.BEGIN job:3 bob 5000 => -NOPERM...
           LOCK.GUARD job:1 bob SET job:data 1 => OK
           LOCK.GUARD job:1 bob SET other 1 => -NOPERM...
           LOCK.GUARD job:1 bob DEL job:data => -NOPERM...
           LOCK.GUARD job:1 bob LOCK.GUARD job:1 bob SET other 1 => -NOPERM...
           LOCK.GUARD job:1 bob LOCK.GUARD lock alice SET job:data 2 => -NOPERM...
           EVAL "return redis.pcall('lock.guard', KEYS[1], 'bob', 'set', 'other', 1).err ~= nil" 1 job:1 => 1"#,
    );
}

#[test]
fn the_list_leaves_out_keys_that_the_user_may_not_read() {
    Rig::default().expect(
        r#"LOCK.ACQUIRE lock alice 5000 => [...
           ACL SETUSER worker on >secret ~job:* +@lock => OK
           AUTH worker secret => OK
           LOCK.LIST 0 COUNT 1000 => ["0", []]"#,
    );
}

#[test]
fn maps_and_nulls_follow_the_clients_protocol_even_after_a_wait() {
    for (version, null, map) in [(2, "$-1\r\n", "*8\r\n"), (3, "_\r\n", "%4\r\n")] {
        let mut rig = busy();
        let bob = rig.connect();
        rig.ask(bob, &format!("HELLO {version}"));
        rig.deaf.push(bob);
        let lines = [
            "LOCK.ACQUIRE lock bob 100",
            "LOCK.ACQUIRE lock bob 100 WAIT 50",
            "CACHE.GET page bob 100 WAIT 9000",
            "LOCK.INFO order",
        ];
        rig.feed(bob, &lines.map(request).concat());
        rig.settle();
        rig.pass(51);
        rig.call("LOCK.RELEASE page alice");
        let Output::Send(bytes) = rig.node.output(bob) else { panic!("there are replies") };
        let text = String::from_utf8_lossy(bytes);
        assert!(
            text.starts_with(&format!("{null}{null}*2\r\n$4\r\nfill\r\n{null}{map}")),
            "{text}"
        );
    }
}

#[test]
fn a_waiter_whose_rights_are_withdrawn_is_refused_and_the_next_is_granted() {
    let mut rig = busy();
    let bob = rig.connect();
    rig.call("ACL SETUSER worker on >secret ~* +@lock");
    rig.ask(bob, "AUTH worker secret");
    rig.send(bob, "LOCK.ACQUIRE lock bob 100 WAIT 5000");
    let carol = waiting(&mut rig, "LOCK.ACQUIRE lock carol 100 WAIT 5000");
    rig.expect("ACL SETUSER worker resetkeys => OK\n LOCK.RELEASE lock alice => 1");
    assert!(rig.replies(bob).concat().starts_with("-NOPERM"));
    assert_eq!(granted(&mut rig, [carol]), [true]);
}
