//! LOCK.HISTORY, LOCK.STATS, and finding the keys that have queues.

use leasehold_testkit::{Rig, request, settings};

use super::{acquire, granted, hang_up, waiting};

/// Each value of a field in a reply, unquoted.
fn fields(reply: &str, name: &str) -> Vec<String> {
    let value = |rest: &str| rest.split([',', ']']).next().unwrap().trim_matches('"').to_owned();
    reply.split(&format!("\"{name}\", ")).skip(1).map(value).collect()
}

fn column(rig: &mut Rig, key: &str, name: &str) -> Vec<String> {
    let reply = rig.call(&format!("LOCK.HISTORY {key}"));
    fields(reply.split_once("\"events\"").expect(&reply).1, name)
}

/// Each event as `what command via`, less the parts that are null.
fn story(rig: &mut Rig, key: &str) -> Vec<String> {
    let [events, commands, vias] = ["event", "command", "via"].map(|name| column(rig, key, name));
    let line = |at: usize| [&*events[at], &commands[at], &vias[at]].join(" ").replace(" nil", "");
    (0..events.len()).map(line).collect()
}

fn counters<const N: usize>(rig: &mut Rig, names: [&str; N]) -> [u64; N] {
    let reply = rig.call("LOCK.STATS");
    names.map(|name| fields(&reply, name)[0].parse().unwrap())
}

/// Runs `command` `count` times in one pipeline, with a number in place of each `#`.
fn flood(rig: &mut Rig, command: &str, count: usize) {
    let client = rig.connect();
    let template = String::from_utf8(request(&command.replace('#', "######"))).unwrap();
    let numbered = |n: usize| template.replace("######", &format!("{n:06}"));
    rig.feed(client, &request("CLIENT REPLY OFF"));
    rig.feed(client, (0..count).map(numbered).collect::<String>().as_bytes());
    rig.settle();
    hang_up(rig, client);
}

#[test]
fn it_tells_who_stripped_a_ttl_after_they_have_gone_and_shows_no_token() {
    let mut rig = Rig::new(settings());
    rig.call("SET job secret-one NX PX 30000");
    rig.pass(1000);
    rig.call("PEXPIRE job 20000");
    let careless = rig.connect();
    rig.ask(careless, "CLIENT SETNAME billing-worker");
    rig.ask(careless, "SET job secret-two");
    hang_up(&mut rig, careless);

    assert_eq!(story(&mut rig, "job"), ["created set", "renewed pexpire", "overwritten set"]);
    assert_eq!(column(&mut rig, "job", "ttl"), ["30000", "20000", "nil"]);
    assert_eq!(column(&mut rig, "job", "had_ttl"), ["0", "1", "1"]);
    assert_eq!(column(&mut rig, "job", "name"), ["nil", "nil", "billing-worker"]);
    let times = column(&mut rig, "job", "time");
    assert_eq!(times, ["1800000000000", "1800000001000", "1800000001000"]);
    assert!(!rig.call("LOCK.HISTORY job").contains("secret"));
    assert_eq!(fields(&rig.call("LOCK.LIST 0 COUNT 1000"), "key"), ["job"]);
    let latest = rig.call("LOCK.HISTORY job COUNT 1");
    assert_eq!([fields(&latest, "event"), fields(&latest, "omitted")], [["overwritten"], ["2"]]);
}

#[test]
fn an_event_keeps_the_name_and_user_that_its_client_had_then() {
    let mut rig = Rig::new(settings());
    for line in [
        "ACL SETUSER ann on >pw ~* +@all",
        "INCR n",
        "CLIENT SETNAME first",
        "INCR n",
        "HELLO 2 AUTH ann pw SETNAME second",
        "INCR n",
    ] {
        rig.call(line);
    }
    assert_eq!(column(&mut rig, "n", "name"), ["nil", "first", "second"]);
    assert_eq!(column(&mut rig, "n", "user"), ["default", "default", "ann"]);
}

#[test]
fn a_lock_that_a_script_keeps_in_a_hash_is_told_listed_and_counted() {
    let mut rig = Rig::new(settings());
    let take = r#"EVAL "redis.call('hincrby', KEYS[1], 'me', 1) redis.call('pexpire', KEYS[1], 500)" 1 job"#;
    rig.call(take);
    rig.pass(100);
    rig.call(take);
    assert_eq!(fields(&rig.call("LOCK.LIST 0 COUNT 1000"), "mode"), ["hash"]);
    rig.pass(5000);
    let expected = [
        "created hincrby script",
        "renewed pexpire script",
        "modified hincrby script",
        "renewed pexpire script",
        "lapsed",
    ];
    assert_eq!(story(&mut rig, "job"), expected);
    assert_eq!(column(&mut rig, "job", "time")[4], "1800000000600");
    assert_eq!(column(&mut rig, "job", "client")[4], "nil");
    assert_eq!(counters(&mut rig, ["grants", "lapses", "releases"]), [1, 1, 0]);
}

#[test]
fn every_way_to_lose_a_key_is_told() {
    for (steps, ending) in [
        (&["LOCK.RELEASE job a"][..], "released lock.release"),
        (&["MULTI", "DEL job", "EXEC"], "released del transaction"),
        (&["LOCK.GUARD job a UNLINK job"], "released unlink guard"),
        (&["LOCK.BREAK job"], "broken lock.break"),
        (&["PERSIST job"], "persisted persist"),
        (&["SET job a"], "persisted set"),
        (&["RENAME job elsewhere"], "released rename"),
        (&["ZADD z 1 m", "RENAME z job"], "overwritten rename"),
        (&["SADD s m", "SUNIONSTORE job s"], "overwritten sunionstore"),
        (&["FLUSHALL", "SET other 1", "FLUSHDB"], "flushed flushall"),
    ] {
        let mut rig = Rig::new(settings());
        acquire(&mut rig, "LOCK.ACQUIRE job a 1000");
        steps.iter().for_each(|step| _ = rig.call(step));
        assert_eq!(story(&mut rig, "job"), ["created lock.acquire", ending]);
        assert_eq!(story(&mut rig, "never"), [""; 0]);
        rig.call("SELECT 1");
        assert_eq!(story(&mut rig, "job"), [""; 0]);
    }
}

#[test]
fn a_grant_from_the_queue_is_the_waiters_doing() {
    let mut rig = Rig::new(settings());
    let (holder, waiter) = (rig.connect(), rig.connect());
    rig.ask(holder, "CLIENT SETNAME holder");
    rig.ask(waiter, "CLIENT SETNAME waiter");
    rig.ask(holder, "LOCK.ACQUIRE job a 1000 EPHEMERAL");
    rig.send(waiter, "LOCK.ACQUIRE job b 1000 WAIT 500");
    hang_up(&mut rig, holder);
    assert_eq!(granted(&mut rig, [waiter]), [true]);
    let expected = ["created lock.acquire", "released disconnect", "created lock.acquire queue"];
    assert_eq!(story(&mut rig, "job"), expected);
    assert_eq!(column(&mut rig, "job", "name"), ["holder", "holder", "waiter"]);
}

#[test]
fn each_holder_of_a_shared_lock_has_its_own_events() {
    let mut rig = Rig::new(settings());
    let [a, b] =
        ["a 100", "b 900"].map(|it| acquire(&mut rig, &format!("LOCK.ACQUIRE r {it} SHARED")));
    rig.pass(200);
    rig.call("LOCK.RENEW r b 900");
    rig.call("LOCK.RELEASE r b");
    assert_eq!(column(&mut rig, "r", "event"), ["joined", "joined", "dropped", "renewed", "left"]);
    assert_eq!(column(&mut rig, "r", "fence"), [a, b, a, b, b].map(|fence| fence.to_string()));
    assert_eq!(counters(&mut rig, ["grants", "lapses", "releases"]), [2, 1, 1]);
}

#[test]
fn a_fill_lease_is_told_apart_from_its_entry() {
    let mut rig = Rig::new(settings());
    rig.call("CACHE.GET page a 1000");
    rig.call("CACHE.FILL page a html 1000");
    assert_eq!(column(&mut rig, "page", "event"), ["created", "released", "created"]);
    assert_eq!(column(&mut rig, "page", "fill"), ["1", "1", "0"]);
    assert_eq!(counters(&mut rig, ["grants", "releases"]), [0, 0]);
}

#[test]
fn cache_traffic_cannot_push_out_a_locks_events_but_other_locks_can() {
    let mut rig = Rig::new(settings());
    let horizons = |rig: &mut Rig| {
        let reply = rig.call("LOCK.HISTORY job");
        ["locks_since", "others_since"].map(|name| fields(&reply, name) != ["nil"])
    };
    rig.call("SET job a NX PX 30000");
    rig.call("SET job b");
    assert_eq!(horizons(&mut rig), [false, false]);
    flood(&mut rig, "SETEX page:# 60 html", 66_000);
    assert_eq!(story(&mut rig, "job"), ["created set", "overwritten set"]);
    assert_eq!(story(&mut rig, "page:000000"), [""; 0]);
    assert_eq!(horizons(&mut rig), [false, true]);
    flood(&mut rig, "SETNX lock:# a", 66_000);
    assert_eq!(story(&mut rig, "job"), [""; 0]);
    assert_eq!(horizons(&mut rig), [true, true]);
}

#[test]
fn it_says_when_a_key_is_older_than_the_process() {
    let mut rig = Rig::new(settings());
    rig.call("SET job a NX PX 30000");
    assert_eq!(fields(&rig.call("LOCK.HISTORY job"), "restored"), ["0"]);
    rig.restart(|_| {});
    assert_eq!(fields(&rig.call("LOCK.HISTORY job"), "restored"), ["1"]);
    assert_eq!(story(&mut rig, "job"), [""; 0]);
    rig.call("FLUSHDB");
    assert_eq!(story(&mut rig, "job"), ["flushed flushdb"]);
    rig.call("SET newcomer a");
    assert_eq!(story(&mut rig, "newcomer"), ["created set"]);
}

#[test]
fn a_string_that_may_be_a_lock_is_listed_apart_from_known_ones() {
    let mut rig = Rig::new(settings());
    rig.call("SET inherited a NX PX 30000");
    rig.restart(|_| {});
    rig.call("SETEX page 30 html");
    rig.call("SET job a NX PX 30000");
    for (key, mode) in [("inherited", "string"), ("page", "string"), ("job", "exclusive")] {
        let reply = rig.call(&format!("LOCK.LIST 0 COUNT 1000 MATCH {key}"));
        assert_eq!(fields(&reply, "mode"), [mode]);
    }
    assert_eq!(fields(&rig.call("LOCK.LIST 0 COUNT 1000 KNOWN"), "key"), ["job"]);
}

#[test]
fn stats_count_locks_and_time_waits_and_holds() {
    let mut rig = Rig::new(settings());
    for line in ["SET a t NX PX 9000", "SETEX page 1 html", "SET a u NX", "LOCK.ACQUIRE a u 10"] {
        rig.call(line);
    }
    waiting(&mut rig, "LOCK.ACQUIRE a patient 100 WAIT 5000");
    waiting(&mut rig, "LOCK.ACQUIRE a hasty 100 WAIT 20");
    assert_eq!(counters(&mut rig, ["waiters"]), [2]);
    rig.pass(300);
    rig.call("SET b t NX");
    rig.call("DELEX a IFEQ t");
    rig.pass(2000);
    rig.call("LOCK.BREAK b");

    let names = ["grants", "refusals", "releases", "lapses", "breaks", "waiters"];
    assert_eq!(counters(&mut rig, names), [3, 3, 1, 1, 1, 0]);
    let stats = rig.call("LOCK.STATS");
    let (wait, hold) = stats.split_once("\"hold\"").unwrap();
    assert!(wait.contains(r#"["count", 2, "sum", 320"#), "{wait}");
    assert!(wait.contains("[16, 0], [32, 1], [64, 1], [128, 1], [256, 1], [512, 2]"), "{wait}");
    assert!(hold.contains(r#"["count", 3, "sum", 2400"#), "{hold}");
    assert_eq!([fields(&stats, "key"), fields(&stats, "conflicts")], [["a"], ["4"]]);
}

#[test]
fn a_fought_over_key_stands_out_from_many_refused_once_and_then_cools() {
    let mut rig = Rig::new(settings());
    flood(&mut rig, "SETNX once:# a", 2000);
    flood(&mut rig, "SETNX hot v#", 50);
    flood(&mut rig, "SETNX once:# b", 2000);
    assert_eq!(fields(&rig.call("LOCK.STATS COUNT 1"), "key"), ["hot"]);
    rig.pass(600_000);
    assert_eq!(fields(&rig.call("LOCK.STATS"), "key"), [""; 0]);
}

#[test]
fn queued_lists_only_the_keys_with_waiters_longest_first() {
    let mut rig = Rig::new(settings());
    for (key, waiters) in [("idle", 0), ("short", 1), ("long", 2)] {
        acquire(&mut rig, &format!("LOCK.ACQUIRE {key} a 1000"));
        for n in 0..waiters {
            waiting(&mut rig, &format!("LOCK.ACQUIRE {key} w{n} 1000 WAIT 500"));
        }
    }
    assert_eq!(fields(&rig.call("LOCK.LIST 0 QUEUED"), "key"), ["long", "short"]);
    assert_eq!(fields(&rig.call("LOCK.LIST 0 QUEUED COUNT 1"), "key"), ["long"]);
    assert_eq!(fields(&rig.call("LOCK.LIST 0 MATCH s* QUEUED"), "key"), ["short"]);
}

#[test]
fn keys_that_the_user_may_not_read_stay_hidden() {
    let mut rig = Rig::new(settings());
    for key in ["mine", "theirs"] {
        rig.call(&format!("SETNX {key} a"));
        waiting(&mut rig, &format!("LOCK.ACQUIRE {key} b 1000 WAIT 500"));
    }
    rig.expect(
        "ACL SETUSER ann on >pw ~mine +@lock => OK
         AUTH ann pw => OK
         LOCK.HISTORY theirs => -NOPERM...",
    );
    assert_eq!(story(&mut rig, "mine"), ["created setnx"]);
    assert_eq!(fields(&rig.call("LOCK.STATS"), "key"), ["mine"]);
    assert_eq!(fields(&rig.call("LOCK.LIST 0 QUEUED"), "key"), ["mine"]);
}

#[test]
fn a_mistake_gets_the_right_form() {
    Rig::new(settings()).expect(
        "LOCK.HISTORY job 5 => -ERR syntax error. The form is LOCK.HISTORY key [COUNT n]
         LOCK.HISTORY job COUNT 0 => -ERR COUNT must be a whole number from 1
         LOCK.STATS ALL => -ERR syntax error. The form is LOCK.STATS [COUNT n]
         LOCK.LIST 0 job:* => -ERR syntax error. The form is LOCK.LIST cursor [MATCH pattern]...
         LOCK.LIST 0 MATCH => -ERR syntax error. The form is LOCK.LIST...
         LOCK.LIST 0 COUNT few => -ERR COUNT must be a whole number from 1",
    );
}
