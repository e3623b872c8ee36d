//! Each rule on a faulty client, and silence on correct locking and on other uses of NX.

use leasehold_doctor::{Doctor, Report};

const START_MILLIS: u64 = 1_800_000_000_000;

/// Steps are separated by `;`. Each is a client and a command, or `+ms` for time passing.
fn diagnose(story: &str) -> Report {
    let (mut doctor, mut now) = (Doctor::default(), START_MILLIS);
    for step in story.split(';').map(str::trim).filter(|step| !step.is_empty()) {
        let Some((client, command)) = step.split_once(' ') else {
            now += step.parse::<u64>().unwrap();
            continue;
        };
        let args: String = command.split(' ').map(|arg| format!(" \"{arg}\"")).collect();
        let line = format!("{}.{:03}000 [0 {client}]{args}", now / 1000, now % 1000);
        assert!(doctor.observe(&line), "{line}");
    }
    doctor.report()
}

#[track_caller]
fn finds(expected: &[&str], stories: &[&str]) {
    for story in stories {
        let found: Vec<_> = diagnose(story).findings.iter().map(|it| it.problem).collect();
        assert_eq!(found, expected, "{story}");
    }
}

#[test]
fn expiry_in_a_second_step() {
    finds(
        &["two-step-expiry"],
        &[
            "a SETNX job token-01; a EXPIRE job 30; a DELEX job IFEQ token-01",
            "a SET job token-01 NX; pooled PEXPIRE job 30000",
        ],
    );
}

#[test]
fn a_lock_with_no_expiry() {
    finds(
        &["no-expiry"],
        &[
            "a SETNX job token-01; a DELIFEQ job token-01",
            "a SETNX job:lock token-01; +3000; b PING",
        ],
    );
    finds(&[], &["a SETNX job:lock token-01; +10; b PING"]);
}

#[test]
fn a_loser_that_extends_the_lease() {
    let in_multi = |client| {
        format!(
            "{client} MULTI; {client} SETNX job {client}-token-1; {client} EXPIRE job 30; {client} EXEC;"
        )
    };
    finds(&[], &[&in_multi("a")]);
    finds(
        &["loser-extends"],
        &[
            &(in_multi("a") + &in_multi("b")),
            "a SET job token-01 NX EX 30; b SETNX job token-02; b EXPIRE job 30",
            "a SET job token-01 NX EX 30; b EVAL s 1 job token-02; lua setnx job token-02; lua expire job 30",
        ],
    );
}

#[test]
fn a_write_that_strips_the_ttl() {
    finds(
        &["stripped-ttl"],
        &[
            "a SET job token-01 NX EX 30; b SET job token-02",
            "a SET job token-01 NX EX 30; a GETSET job token-01",
            "a LOCK.ACQUIRE job token-01 30000; b MSET other 1 job x",
            "a SET job token-01 NX EX 30; a PERSIST job",
        ],
    );
}

#[test]
fn acting_with_no_token_check() {
    let taken = |rest: &str| format!("a SET job token-01 NX PX 30000; {rest}");
    let releases =
        ["a DEL job", "pooled UNLINK x job", "a EVALSHA s 1 job; lua del job"].map(taken);
    finds(&["unchecked-release"], &releases.each_ref().map(String::as_str));
    let renewals =
        ["a EXPIRE job 30", "a SET job token-01 XX PX 30000", "a GETEX job EX 9"].map(taken);
    finds(&["unchecked-renewal"], &renewals.each_ref().map(String::as_str));
    finds(
        &["separate-check"],
        &[&taken("a GET job; a DEL job"), &taken("a GET job; a EXPIRE job 9")],
    );
}

#[test]
fn a_release_after_the_lease_has_passed_to_another() {
    let passed = |rest: &str| {
        format!("a SET job token-01 NX EX 1; +1500; b SET job token-02 NX EX 9; {rest}")
    };
    finds(&["late-release", "unchecked-release"], &[&passed("a DEL job")]);
    finds(
        &["late-release"],
        &[
            &passed("pooled DELEX job IFEQ token-01"),
            &passed("a EVALSHA s 1 job token-01; lua get job"),
        ],
    );
    finds(&[], &[&passed("b DELEX job IFEQ token-02")]);
}

#[test]
fn work_that_outlasts_its_lease() {
    finds(
        &["outlasted-lease"],
        &[
            "a SET job token-01 NX EX 1; +1001; a DELEX job IFEQ token-01",
            "a LOCK.ACQUIRE job token-01 500; +600; a LOCK.RENEW job token-01 500",
        ],
    );
    finds(
        &[],
        &[
            "a SET job token-01 NX EX 1; +900; a LOCK.RENEW job token-01 500; +400; a LOCK.RELEASE job token-01",
        ],
    );
}

#[test]
fn a_constant_token() {
    let cycle = |client, key, token| {
        format!("{client} SET {key} {token} NX EX 9; {client} DELIFEQ {key} {token};")
    };
    let shared =
        "a SET job build-2041 NX EX 9; b SET job build-2041 NX EX 9; a DELIFEQ job build-2041;";
    finds(
        &["constant-token"],
        &[&(cycle("a", "job:1", "locked") + &cycle("b", "job:2", "locked")), &shared.repeat(3)],
    );
    // One process may rightly keep one token.
    finds(&[], &[&(cycle("a", "job", "host|4711") + &cycle("pooled", "job", "host|4711"))]);
}

#[test]
fn times_in_the_wrong_unit() {
    finds(
        &["wrong-unit"],
        &[
            "a SET lock token-01 NX EX 30000",
            "a SET lock token-01 NX PX 30",
            "a SET lock token-01 NX EX 1800000030",
            "a SET lock token-01 NX EXAT 1800000030000",
            "a SET lock token-01 NX PXAT 1800000030",
            "a SET job token-01 NX EX 30000; a DELIFEQ job token-01",
        ],
    );
    finds(
        &["duration-as-timestamp"],
        &["a SET job token-01 NX EXAT 30; +5; a DELIFEQ job token-01"],
    );
    finds(
        &[],
        &[
            "a SET lock token-01 NX EX 86400",
            "a SET lock token-01 NX EXAT 1800000030",
            "a SET seen:1 1 NX EX 30000",
        ],
    );
}

#[test]
fn a_polling_storm() {
    let polls = |poll: &str, gap| {
        format!("a SET lock token-01 NX EX 600; {}", format!("{poll}; +{gap};").repeat(600))
    };
    let (direct, scripted) =
        ("b SET lock token-02 NX EX 9", "b EVALSHA s 1 lock token-02; lua exists lock");
    finds(&["polling-storm"], &[&polls(direct, 1), &polls(scripted, 1)]);
    assert_eq!(diagnose(&polls(direct, 1)).findings[0].count, 600);
    finds(&[], &[&polls(direct, 10)]);
}

#[test]
fn correct_locking_is_left_alone() {
    let taken = |rest: &str| format!("a SET lock token-01 NX PX 30000; {rest}");
    let stories = [
        "b SET lock token-02 NX PX 30000; b DELEX lock IFEQ token-02; a DELEX lock IFEQ token-01",
        "a SET lock token-01 IFEQ token-01 PX 30000",
        "a EVALSHA s 1 lock token-01; lua get lock; lua pexpire lock 30000",
        "a EVALSHA s 1 lock token-01; lua get lock; lua set lock token-01; lua expire lock 30",
        "a WATCH lock; a GET lock; a MULTI; a DEL lock; a EXEC",
        "a DEL lock; a LOCK.GUARD lock token-01 DEL (redacted)",
        "b MULTI; b SETNX lock token-02; b EXPIRE lock 30 NX; b EXEC",
        "+40000; a EVALSHA s 1 lock token-01; lua get lock; lua set lock token-01 PX 900",
        "b LOCK.ACQUIRE lock token-02 100 WAIT 900; a LOCK.RELEASE lock token-01;
         c LOCK.ACQUIRE lock token-03 100 WAIT 900; +150; c LOCK.RELEASE lock token-03",
    ];
    finds(&[], &stories.map(taken).each_ref().map(String::as_str));
}

#[test]
fn ordinary_cache_traffic_is_left_alone() {
    let hot_default =
        "a SETNX config:theme dark; a GET config:theme;".repeat(600) + "+5000; b PING";
    finds(
        &[],
        &[
            "a SET page html; a EXPIRE page 60; b GET page; b SET page new; a DEL page",
            "a SETEX page 30000 html; b PSETEX page 5 html; b SET page html; a PERSIST page",
            "a INCR rate:1; a EXPIRE rate:1 60; b MULTI; b INCR rate:1; b EXPIRE rate:1 60; b EXEC",
            "a SET rate:1 0 NX EX 60; a INCR rate:1; b SET rate:1 0 NX EX 60; b INCR rate:1; b DEL rate:1",
            "a SETNX rate:1 0; a EXPIRE rate:1 60; b SETNX rate:1 0; b EXPIRE rate:1 60",
            &hot_default,
            "a SETNX config:theme dark; a GET config:theme; b SET config:theme light; b DEL config:theme",
            "a SETNX config:theme dark; b SET config:theme light; b DEL config:theme",
            "a GET page; a SET page html NX EX 60; a GET page; a EXPIRE page 60; a DEL page",
            "a SET page html NX EX 60; b GET page; b SET page new; b DEL page",
            "a SET seen:1 1 NX EX 600; b SET seen:1 1 NX EX 600; b SET seen:2 1 NX EX 600; +700000; a SET seen:1 1 NX EX 600",
            "a SET request:1 pending NX EX 60; a SET request:1 result EX 600",
        ],
    );
}

#[test]
fn a_finding_has_the_pattern_the_clients_and_a_count_but_no_token() {
    let report = diagnose(
        "10.0.0.7:1 CLIENT SETNAME billing;
         10.0.0.7:1 SET order:41 secret-1 NX EX 9; 10.0.0.7:1 DEL order:41;
         10.0.0.8:2 SET order:42 secret-2 NX EX 9; 10.0.0.8:2 DEL order:42",
    );
    let [finding] = &report.findings[..] else { panic!("{report:?}") };
    let clients: Vec<_> = finding.clients.iter().map(ToString::to_string).collect();
    assert_eq!((&*finding.subject.to_string(), finding.count), ("order:*", 2));
    assert_eq!(clients, ["10.0.0.7:1 (billing)", "10.0.0.8:2"]);
    assert_eq!((report.commands, report.attempts), (5, 2));
}

#[test]
fn endless_variety_loses_no_count_and_makes_few_findings() {
    const KEYS: u32 = 105_000;
    let letters =
        |n: u32| n.to_string().bytes().map(|digit| char::from(digit + 55)).collect::<String>();
    let story: String =
        (0..KEYS).map(|n| format!("c{n} SETNX lock:{} t; +1;", letters(n))).collect();
    let findings = diagnose(&(story + "+3000; a PING")).findings;
    assert_eq!(findings.len(), 1001);
    assert_eq!(findings.iter().map(|it| it.count).sum::<u64>(), u64::from(KEYS));
}
