use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

#[test]
fn it_names_who_stripped_the_ttl() {
    let server = start();
    let renew = "PEXPIRE job 700000";
    named(&server, "scheduler", &["SET job secret-1 NX PX 600000", renew, "PEXPIRE job 800000"]);
    named(&server, "billing-worker", &["SET job secret-2"]);
    named(&server, "later", &["SET job secret-3"]);
    let text = words(&server, "why job");
    let headline = "job: Permanent since a SET without an expiry from 127.0.0.1:";
    assert_has(&text, &[headline, ", billing-worker, ", " ago.\n"]);
    assert_has(
        &text,
        &["created, expires in 10m", "scheduler", "(last of 2)", "removed its expiry"],
    );
    let data = json(&server, "why job");
    assert_eq!(data["events"][3]["client"]["name"], "billing-worker");
    assert!(!format!("{text}{data}").contains("secret"));
    assert_has(&words(&server, "why job --limit 1"), &[headline, "Not shown: 4 earlier events."]);
}

#[test]
fn it_explains_each_state() {
    let server = start();
    let script =
        r#"EVAL "redis.call('hset', KEYS[1], 'me', 1) redis.call('expire', KEYS[1], 600)" 1 k"#;
    let take = "LOCK.ACQUIRE k t 600000";
    let mut client = named(&server, "app", &[]);
    for (lines, parts) in [
        (&[][..], &["It does not exist"][..]),
        (&["SETNX k t"], &["Permanent: it was created by a SETNX", "never given an expiry"]),
        (&[take, "PERSIST k"], &["Permanent since a PERSIST from"]),
        (
            &[script],
            &[
                "Held since a HSET in a script",
                "last set by an EXPIRE in a script",
                "It expires in",
            ],
        ),
        (&[take, "SETEX k 600 u"], &["Stored since it was overwritten by a SETEX"]),
        (&["SETEX k 600 html"], &["Stored since a SETEX"]),
        (&[take, "EXPIREAT k 30"], &["Gone since an EXPIREAT", "deadline that had already passed"]),
        (
            &["LOCK.ACQUIRE k t 600000 SHARED"],
            &["Held as a shared lock, last joined by a LOCK.ACQUIRE"],
        ),
        (&[take, "LOCK.BREAK k"], &["Gone since a LOCK.BREAK from", "app"]),
        (&[take, "FLUSHALL"], &["Gone since a FLUSHALL from", "app"]),
        (&["CACHE.GET k t 600000"], &["being filled, under a lease from a CACHE.GET"]),
    ] {
        client.call("DEL k");
        lines.iter().for_each(|line| _ = client.call(line));
        assert_has(json(&server, "why k")["explanation"].as_str().unwrap(), parts);
    }
    client.call("SET k t NX PX 1");
    wait_until("the key lapsed", || client.call("EXISTS k") == "0");
    assert_has(&words(&server, "why k"), &["Gone since it expired", "It came from a SET", "app"]);
    client.call(take);
    let _queued = waiter(&server, "k", "reports");
    assert_has(&words(&server, "why k"), &["It has 1 waiter. The first, reports, has waited"]);
}

#[test]
fn it_says_when_events_have_aged_out_or_predate_the_server() {
    let dir = tempfile::tempdir().unwrap();
    let durable = || Server::start(&mut serve(dir.path(), "--port 0"));
    named(&durable(), "app", &["SET job t NX PX 600000"]);
    let server = durable();
    assert_has(&words(&server, "why job"), &["since before the events", "or became the leader"]);
    named(&server, "app", &["FLUSHALL"]);
    let never = words(&server, "why never");
    assert!(never.contains("If it ever did") && !never.contains("flushed"), "{never}");
    let flood =
        r#"EVAL "for n = 1, 11000 do redis.call('setnx', 'k', n) redis.call('del', 'k') end" 0"#;
    named(&server, "app", &[flood; 3]);
    assert_has(&words(&server, "why job"), &["Lock events from before", "have aged out"]);
}

#[test]
fn a_key_or_a_label_of_any_bytes_stays_text() {
    let (server, key) = (start(), b"\x1b[2J\xff\n");
    let mut client = server.connect();
    let request: [&[u8]; 6] = [b"LOCK.ACQUIRE", key, b"t", b"600000", b"LABEL", b"\x1b]0;x\x07"];
    for _ in 0..2 {
        client.stream.write_all(&leasehold_resp::encode_request(&request)).unwrap();
        client.reply().unwrap();
    }
    let about_key =
        |name| stdout(&command(&server, name).arg(OsStr::from_bytes(key)).output().unwrap());
    for text in [
        words(&server, "locks"),
        words(&server, "top --interval 100ms"),
        about_key("why"),
        about_key("break"),
    ] {
        assert_has(&text, &[r"\u{1b}[2J\xff\n"]);
        assert!(!text.contains(['\x1b', '\x07']), "{text}");
    }
}
