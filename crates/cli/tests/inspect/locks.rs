use super::*;

#[test]
fn it_lists_locks_of_every_kind_with_their_holders() {
    let server = start();
    let script =
        r#"EVAL "redis.call('hset', KEYS[1], 'me', 1) redis.call('expire', KEYS[1], 600)" 1 job:a"#;
    assert_eq!(words(&server, "locks"), "No locks.\n");
    named(&server, "java", &[script, "SET page html", "SETNX job:b secret"]);
    named(
        &server,
        "rust",
        &["LOCK.ACQUIRE job:c secret 600000 LIMIT 3 LABEL nightly", "SET z secret NX EX 600"],
    );
    let _queued = waiter(&server, "z", "reports");

    let text = words(&server, "locks");
    assert_has(
        &text,
        &["job:a", "hash", "java", "job:b", "java", "for ever", "job:c", "semaphore 1/3"],
    );
    assert_has(&text, &["nightly (127.0.0.1:", "\nz ", "rust", "1, for "]);
    assert!(!text.contains("secret") && !text.contains("page"), "{text}");

    let keys = |arguments| {
        let listing = json(&server, arguments);
        let keys =
            listing["locks"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap());
        (keys.collect::<Vec<_>>().join(" "), listing["complete"] == true)
    };
    assert_eq!(keys("locks job:*"), ("job:a job:b job:c".into(), true));
    assert_eq!(keys("locks --queued"), ("z".into(), true));
    assert_eq!(keys("locks --limit 2"), ("job:a job:b".into(), false));
}

#[test]
fn a_pattern_finds_its_lock_among_many_pages_on_either_protocol() {
    let server = start();
    let fill =
        r#"EVAL "for n = 1, 5000 do redis.call('set', 'k' .. n, 't', 'nx', 'ex', 600) end" 0"#;
    named(&server, "app", &[fill]);
    for protocol in ["resp2", "resp3"] {
        let url = format!("--url redis://{}?protocol={protocol}", server.address);
        let listing = json(&server, &format!("locks k123? {url}"));
        assert_eq!(listing["locks"].as_array().unwrap().len(), 10);
        assert_eq!(listing["locks"][0]["holders"][0]["client"]["name"], "app");
    }
}

#[test]
fn a_large_cache_hides_no_lock() {
    let server = start();
    let fill = r#"EVAL "for n = 1, 20000 do redis.call('set', 'a' .. n, 'html') end" 0"#;
    // A script that writes a key for the second time is keeping a cache.
    let refill = fill.replace("'html'", "'new', 'ex', 600");
    let locks = ["SET x t NX EX 600", "SET y t NX EX 600", "LOCK.ACQUIRE z t 600000"];
    named(&server, "app", &[&[fill, &refill, "SETEX unmarked:lock 600 t"], &locks[..]].concat());
    for (arguments, first) in [
        ("locks", &["x", "y", "z", "unmarked:lock", "a1"][..]),
        ("top --interval 100ms", &["x", "y", "z"]),
    ] {
        let shown = &json(&server, arguments)["locks"];
        assert!(first.iter().enumerate().all(|(at, key)| shown[at]["key"] == *key), "{shown}");
        assert_eq!([&shown[0]["mode"], &shown[4]["mode"]], ["exclusive", "string"]);
    }
}

#[test]
fn break_hands_the_lock_to_the_next_waiter() {
    let server = start();
    named(&server, "stuck", &["SETNX job t", "HSET data field 1"]);
    let mut next = waiter(&server, "job", "next");
    assert_has(&words(&server, "break job"), &["Removed 1 holder from job."]);
    assert!(next.reply().unwrap().starts_with('['));
    assert_eq!(json(&server, "break free"), serde_json::json!({ "key": "free", "removed": 0 }));
    assert_has(&failure(&mut command(&server, "break data")), &["holds a hash, not a lock"]);
}

#[test]
fn a_refusal_is_explained_without_the_password() {
    let server = start();
    named(
        &server,
        "admin",
        &["ACL SETUSER ann on >hunter2 ~mine +@lock", "ACL SETUSER default >other"],
    );
    let as_ann = format!("why theirs --url redis://ann:hunter2@{}", server.address);
    let refusal = failure(&mut command(&server, &as_ann));
    assert!(refusal.contains("NOPERM") && !refusal.contains("hunter2"), "{refusal}");
    assert_has(&failure(&mut command(&server, "locks")), &["needs a password"]);
}
