//! What the page is told.

use std::io::Write;

use leasehold_testkit::{request, wait_until};

use crate::web::{SCRIPT, Site};

#[test]
fn locks_come_with_holders_and_queues_but_no_token() {
    let site = Site::open("");
    let (mut holder, mut waiter) = (site.redis(), site.redis());
    holder.call("CLIENT SETNAME billing");
    holder.call("SET order:1 secret-token NX EX 600");
    waiter
        .stream
        .write_all(&request("LOCK.ACQUIRE order:1 secret-too 1000 WAIT 600000 LABEL next"))
        .unwrap();
    wait_until("there was a waiter", || site.json("/api/overview", "")["stats"]["waiters"] == 1);

    let locks = site.json("/api/locks", "");
    let held = &locks["held"][0]["holders"][0];
    assert_eq!(held["client"]["name"], "billing");
    assert!(held["age"].is_u64() && held["ttl"].as_u64().unwrap() <= 600_000);
    assert_eq!(locks["queues"][0]["waiters"][0]["label"], "next");
    for path in ["/api/overview", "/api/locks", "/api/key?id=order:1"] {
        let reply = site.json(path, "").to_string();
        assert!(reply.contains("order:1") && !reply.contains("secret"), "{reply}");
    }
}

#[test]
fn a_key_of_any_bytes_opens_by_its_id() {
    let site = Site::open("");
    let mut redis = site.redis();
    redis.call("SELECT 3");
    redis.stream.write_all(b"*3\r\n$5\r\nSETNX\r\n$7\r\n\xff%41\n +\r\n$1\r\nx\r\n").unwrap();
    redis.reply().unwrap();
    assert_eq!(site.json("/api/locks", "")["held"], serde_json::json!([]));
    let key = &site.json("/api/locks?db=3", "")["held"][0]["key"];
    assert_eq!(key["text"], r"\xff%41\n +");
    let id = key["id"].as_str().unwrap().replace('%', "%25");
    let timeline = site.json(&format!("/api/key?db=3&id={id}"), "");
    assert_eq!(timeline["events"][0]["change"], "created, no expiry");
    assert!(timeline["explanation"].as_str().unwrap().starts_with("Permanent"));
}

#[test]
fn replies_stay_small_whatever_the_server_holds() {
    let site = Site::open("");
    let mut redis = site.redis();
    for lines in [
        (0..5000).map(|at| format!("SET job:{at} token NX EX 600")).collect::<Vec<_>>(),
        (0..500).map(|at| format!("LOCK.ACQUIRE crowd reader-{at} 600000 SHARED")).collect(),
        vec![format!("SET long{} token NX EX 600", "g".repeat(100_000))],
    ] {
        redis
            .stream
            .write_all(&lines.iter().flat_map(|line| request(line)).collect::<Vec<_>>())
            .unwrap();
        lines.iter().for_each(|_| _ = redis.reply().unwrap());
    }
    for pattern in ["*", "crowd", "long*"] {
        let locks = site.json(&format!("/api/locks?pattern={pattern}"), "");
        assert_eq!(locks["is_complete"], pattern != "*");
        assert!(locks["held"][0].is_object() && locks.to_string().len() < 30_000, "{pattern}");
    }
    assert_eq!(site.json("/api/locks?pattern=crowd", "")["held"][0]["holder_count"], 500);

    redis.call(&format!("SET huge{} token NX EX 600", "e".repeat(17 << 20)));
    let reply = site.get("/api/locks?pattern=huge*", SCRIPT);
    assert!(reply.status == 503 && reply.body.contains("over 16 MiB"), "{reply:?}");
}

#[test]
fn the_doctor_runs_only_while_it_is_wanted() {
    let site = Site::open("");
    let (mut redis, mut admin) = (site.redis(), site.redis());
    let mut is_monitored = || admin.call("CLIENT LIST").contains("cmd=monitor");
    site.json("/api/overview", "");
    assert!(!is_monitored());

    site.json("/api/findings", "");
    assert!(is_monitored());
    redis.call("SET order:1:lock 6f1c0de2a9 NX EX 30");
    redis.call("DEL order:1:lock");
    wait_until("the doctor found the fault", || {
        site.json("/api/findings", "")["findings"][0]["problem"] == "unchecked-release"
    });
    wait_until("the doctor stopped watching", || !is_monitored());
}
