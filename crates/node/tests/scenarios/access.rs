//! Passwords and ACLs.

use leasehold_engine::{Settings, Users};
use leasehold_testkit::{Rig, request, settings};

fn guarded(password: Option<&str>, acl_file: Option<&str>) -> Rig {
    Rig::new(Settings { users: Users::new(password, acl_file).unwrap(), ..settings() })
}

#[test]
fn nothing_runs_before_auth() {
    guarded(Some("sesame"), None).expect(
        "SET lock mine => -NOAUTH Authentication required.
         HELLO 3 => -NOAUTH HELLO must be called...
         AUTH wrong => -WRONGPASS...
         AUTH nobody sesame => -WRONGPASS...
         AUTH sesame => OK
         SET lock mine => OK
         RESET => RESET
         GET lock => -NOAUTH...
         HELLO 3 AUTH default sesame => [\"server\"...
         GET lock => \"mine\"",
    );
}

#[test]
fn a_stranger_has_ten_seconds_which_reset_does_not_extend() {
    let mut rig = guarded(Some("sesame"), None);
    let stranger = rig.connect();
    rig.call("AUTH sesame");
    rig.pass(9_000);
    assert_eq!(rig.ask(stranger, "RESET"), "RESET");
    rig.pass(1_001);
    assert!(rig.is_closed(stranger));
    rig.expect("PING => PONG");
}

#[test]
fn a_stranger_can_hold_little_memory_but_may_pipeline_behind_auth() {
    let mut rig = guarded(Some("sesame"), None);
    let [large, deaf, eager] = [(); 3].map(|()| rig.connect());
    let set = request(&format!("SET key {}", "v".repeat(50_000)));
    rig.feed(large, &set[..20_000]);
    rig.deaf.push(deaf);
    (0..20).for_each(|_| rig.feed(deaf, &b"GET k\r\n".repeat(1000)));
    rig.feed(eager, &[request("AUTH sesame"), set].concat());
    rig.settle();
    assert_eq!(rig.replies(large), ["-ERR Protocol error: unauthenticated bulk length"]);
    assert!(rig.is_closed(large) && rig.is_closed(deaf));
    assert_eq!(rig.replies(eager), ["OK", "OK"]);
}

#[test]
fn an_acl_file_that_leaves_the_default_user_out_switches_it_off() {
    let file =
        "\u{feff}# workers\r\n\r\nuser worker on >w ~lock:* +@all -@dangerous -debug -@stream\r\n";
    guarded(None, Some(file)).expect(
        "PING => -NOAUTH...
         AUTH anything => -WRONGPASS...
         AUTH worker w => OK
         SET lock:1 mine => OK
         SET other mine => -NOPERM No permissions to access a key
         EVAL \"return redis.call('set', 'other', 1)\" 0 => -ERR ACL failure in script...
         FLUSHALL => -NOPERM User worker has no permissions to run the 'flushall' command",
    );
}

#[test]
fn a_fault_in_an_acl_file_names_the_line_and_never_a_password() {
    for (line, expected) in [
        ("user a on hunter2", "word 4: Syntax error"),
        ("user a on >my -hunter2", "word 5: Unknown command"),
        ("user a on >hunter2 ~* -flushal", "`-flushal`: Unknown command"),
        ("requirepass hunter2", "a line is `user NAME RULE...`"),
        ("user first >hunter2", "defined on an earlier line"),
        ("user default on >hunter2", "by the password setting"),
    ] {
        let error =
            Users::new(Some("p"), Some(&format!("user first\n{line}"))).unwrap_err().to_string();
        assert!(
            error.starts_with("line 2: ") && error.contains(expected) && !error.contains("hunter"),
            "{error}"
        );
    }
}

#[test]
fn a_change_of_rules_reaches_queued_blocked_and_subscribed_clients() {
    let mut rig = Rig::default();
    rig.call("ACL SETUSER worker on nopass ~* &* +@all");
    let clients @ [queued, blocked, subscribed] = [(); 3].map(|()| rig.connect());
    clients.iter().for_each(|client| drop(rig.ask(*client, "AUTH worker x")));
    rig.send(queued, "MULTI");
    rig.send(queued, "SET lock mine");
    rig.send(blocked, "BLPOP jobs 0");
    rig.send(subscribed, "SUBSCRIBE news");

    rig.expect("ACL SETUSER worker resetkeys resetchannels => OK\n RPUSH jobs secret => 1\n LLEN jobs => 1");
    assert_eq!(rig.ask(queued, "EXEC"), "[-NOPERM No permissions to access a key]");
    assert_eq!(rig.replies(blocked), ["-NOPERM No permissions to access a key"]);
    assert!(rig.is_closed(subscribed) && !rig.is_closed(queued));
    rig.expect("ACL DELUSER worker => 1");
    assert!(rig.is_closed(queued));
}

#[test]
fn broadcast_tracking_does_not_reveal_keys_that_a_user_may_not_read() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.call("ACL SETUSER reader on nopass ~mine:* +@all");
    rig.send(client, "HELLO 3 AUTH reader x");
    rig.send(client, "CLIENT TRACKING ON BCAST");
    rig.call("MSET theirs:1 a mine:1 a");
    assert_eq!(rig.replies(client), ["[\"invalidate\", [\"mine:1\"]]"]);
}

#[test]
fn no_password_reaches_a_monitor_the_slow_log_or_acl_list() {
    let mut rig = Rig::default();
    let monitor = rig.connect();
    rig.call("CONFIG SET slowlog-log-slower-than 0");
    rig.send(monitor, "MONITOR");
    for line in [
        "ACL SETUSER worker on >hunter2 +@all",
        "AUTH hunter2",
        "AUTH nobody hunter2",
        "AUHT hunter2",
        "HELLO 2 AUTH nobody hunter2",
        "CONFIG SET requirepass hunter2",
        "ACL DRYRUN worker AUTH hunter2",
    ] {
        rig.call(line);
    }
    let shown = [rig.replies(monitor).concat(), rig.call("SLOWLOG GET -1"), rig.call("ACL LIST")];
    assert!(shown.iter().all(|text| !text.contains("hunter2")), "{shown:?}");
    assert!(shown[..2].iter().all(|text| text.contains("\"AUTH\"") && text.contains("(redacted)")));
}

#[test]
fn an_empty_password_is_refused() {
    assert!(Rig::default().call("ACL SETUSER ann on >").contains("The password is empty"));
}
