//! Each rule on a faulty client, and silence on correct locking and on other uses of NX.

use leasehold_doctor::{Doctor, Report};

const START_MILLIS: u64 = 1_800_000_000_000;

/// Steps are separated by `;`. Each is a client and a command, or `+ms` for time passing.
/// `$1`, `$2` and so on are random tokens.
fn diagnose(story: &str) -> Report {
    let (mut doctor, mut now) = (Doctor::default(), START_MILLIS);
    let story = story.replace('$', "9f3c1a7e5b2d8c4");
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
            "a SETNX joblock token-01; a EXPIRE joblock 30; a DELEX joblock IFEQ token-01",
            "a SET joblock token-01 NX; pooled PEXPIRE joblock 30000",
        ],
    );
}

#[test]
fn a_lock_with_no_expiry() {
    finds(
        &["no-expiry"],
        &[
            "a SETNX joblock token-01; a DELIFEQ joblock token-01",
            "a SETNX job:lock token-01; +3000; b PING",
        ],
    );
    finds(&[], &["a SETNX job:lock token-01; +10; b PING"]);
}

#[test]
fn a_loser_that_extends_the_lease() {
    let in_multi = |client| {
        format!(
            "{client} MULTI; {client} SETNX joblock {client}-token-1; {client} EXPIRE joblock 30; {client} EXEC;"
        )
    };
    finds(&[], &[&in_multi("a")]);
    finds(
        &["loser-extends"],
        &[
            &(in_multi("a") + &in_multi("b")),
            "a SET joblock token-01 NX EX 30; b SETNX joblock token-02; b EXPIRE joblock 30",
            "a SET joblock token-01 NX EX 30; b EVAL s 1 joblock token-02; lua setnx joblock token-02; lua expire joblock 30",
        ],
    );
}

#[test]
fn a_write_that_strips_the_ttl() {
    finds(
        &["stripped-ttl"],
        &[
            "a SET joblock token-01 NX EX 30; b SET joblock token-02",
            "a SET joblock token-01 NX EX 30; a GETSET joblock token-01",
            "a LOCK.ACQUIRE joblock token-01 30000; b MSET other 1 joblock x",
            "a SET joblock token-01 NX EX 30; a PERSIST joblock",
        ],
    );
}

#[test]
fn acting_with_no_token_check() {
    let taken = |rest: &str| format!("a SET joblock token-01 NX PX 30000; {rest}");
    let releases =
        ["a DEL joblock", "pooled UNLINK x joblock", "a EVALSHA s 1 joblock; lua del joblock"]
            .map(taken);
    finds(&["unchecked-release"], &releases.each_ref().map(String::as_str));
    let renewals =
        ["a EXPIRE joblock 30", "a SET joblock token-01 XX PX 30000", "a GETEX joblock EX 9"]
            .map(taken);
    finds(&["unchecked-renewal"], &renewals.each_ref().map(String::as_str));
    finds(
        &["separate-check"],
        &[&taken("a GET joblock; a DEL joblock"), &taken("a GET joblock; a EXPIRE joblock 9")],
    );
}

#[test]
fn a_release_after_the_lease_has_passed_to_another() {
    let passed = |rest: &str| {
        format!("a SET joblock token-01 NX EX 1; +1500; b SET joblock token-02 NX EX 9; {rest}")
    };
    finds(&["late-release", "unchecked-release"], &[&passed("a DEL joblock")]);
    finds(
        &["late-release"],
        &[
            &passed("pooled DELEX joblock IFEQ token-01"),
            &passed("a EVALSHA s 1 joblock token-01; lua get joblock"),
        ],
    );
    finds(&[], &[&passed("b DELEX joblock IFEQ token-02")]);
}

#[test]
fn work_that_outlasts_its_lease() {
    finds(
        &["outlasted-lease"],
        &[
            "a SET joblock token-01 NX EX 1; +1001; a DELEX joblock IFEQ token-01",
            "a LOCK.ACQUIRE joblock token-01 500; +600; a LOCK.RENEW joblock token-01 500",
        ],
    );
    finds(
        &[],
        &[
            "a SET joblock token-01 NX EX 1; +900; a LOCK.RENEW joblock token-01 500; +400; a LOCK.RELEASE joblock token-01",
        ],
    );
}

#[test]
fn a_constant_token() {
    let cycle = |client, key, token| {
        format!("{client} SET {key} {token} NX EX 9; {client} DELIFEQ {key} {token};")
    };
    let shared = "a SET joblock build-2041 NX EX 9; b SET joblock build-2041 NX EX 9; a DELIFEQ joblock build-2041;";
    finds(
        &["constant-token"],
        &[
            &(cycle("a", "joblock:1", "locked") + &cycle("b", "joblock:2", "locked")),
            &shared.repeat(3),
        ],
    );
    // One process may rightly keep one token.
    finds(&[], &[&(cycle("a", "joblock", "host|4711") + &cycle("pooled", "joblock", "host|4711"))]);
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
            "a SET joblock token-01 NX EX 30000; a DELIFEQ joblock token-01",
        ],
    );
    finds(
        &["duration-as-timestamp"],
        &["a SET joblock token-01 NX EXAT 30; +5; a DELIFEQ joblock token-01"],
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
    finds(
        &["polling-storm"],
        &[&polls(direct, 1), &polls(scripted, 1), &polls("b EXISTS lock", 1)],
    );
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
fn data_that_is_written_with_nx_and_deleted_is_left_alone() {
    let stories = [
        "a SET page V NX EX 300; a GET page; a GET page; a GET page; a DEL page",
        "a SET s:1 V NX EX 1800; a GET s:1; a EXPIRE s:1 1800; a GET s:1; a EXPIRE s:1 1800; a DEL s:1",
        "a SET s:1 V NX EX 1800; a GET s:1; a SET s:1 V EX 1800",
        "a MGET p:1 p:2; a SET p:1 V NX EX 300; a SET p:2 V NX EX 300; b DEL p:1 p:2",
        "a GET page; b SET page V NX EX 300; a DEL page",
        "a GET page; b GET page; a SET page V NX EX 9; b SET page V NX EX 9; a DEL page",
        "a SET otp:1 V NX EX 300; b GETDEL otp:1",
        "a SET otp:1 V NX EX 300; b GET otp:1; b DEL otp:1; a SET otp:2 $2 NX EX 300; a DEL otp:2",
        "a SET request:1 V NX EX 300; a SET request:1 done",
        "a SETNX rate:1 V; a EXPIRE rate:1 60; a INCR rate:1",
        "a EVAL s 1 bucket 1800000000001; lua get bucket; lua setex bucket 2 1800000000001;
         a EVAL s 1 bucket 1800000000002; lua get bucket; lua setex bucket 2 1800000000002; a DEL bucket",
        "a GET user:lock; a SET user:lock V EX 900; b GET user:lock; b DEL user:lock",
    ];
    for value in ["483920", "pending", "{u:1}", "$1"] {
        stories.iter().for_each(|story| finds(&[], &[&story.replace(" V", &format!(" {value}"))]));
    }
}

#[test]
fn a_lock_with_a_plain_name_is_known_by_its_conduct() {
    finds(&[], &["a SET job 1 NX EX 9; a DEL job"]);
    finds(
        &["unchecked-release"],
        &[
            "a SET job $1 NX EX 9; a DEL job",
            "a SET job $1 NX EX 9; b SET job $2 NX EX 9; b GET job; a DEL job",
            "a SET job:1 1 NX EX 9; a DEL job:1; b SET job:2 2 NX EX 9; b DELIFEQ job:2 2",
        ],
    );
    finds(
        &["separate-check"],
        &["a SET job $1 NX EX 9; b GET job; b DEL job; a SET job $2 NX EX 9; b GET job; b DEL job"],
    );
    finds(
        &["no-expiry"],
        &["a SETNX job $1; b SETNX job $2; b SETNX job $3; +3000; b SETNX job $4"],
    );
    finds(
        &["two-step-expiry"],
        &["a SETNX job 7; a EXPIRE job 9; a EVAL s 1 job 7; lua get job; lua del job"],
    );
    finds(
        &["unchecked-release", "constant-token"],
        &[&"a SET lock 0 NX EX 9; a DEL lock;".repeat(2)],
    );
}

#[test]
fn a_script_that_compares_no_token_checks_nothing() {
    let taken = |rest: &str| format!("a SET lock $1 NX EX 30; {rest}");
    finds(
        &["unchecked-release"],
        &[
            &taken("a EVAL s 1 lock $1; lua exists lock; lua del lock"),
            &taken("a EVAL s 1 lock; lua get lock; lua del lock"),
        ],
    );
    finds(
        &["unchecked-renewal"],
        &[&taken("a EVAL s 1 lock 30; lua get lock; lua expire lock 30")],
    );
    finds(
        &[],
        &[
            &taken("a EVAL s 2 lock $1; lua get lock; lua del lock"),
            &taken("older EVAL s 1 lock $2; lua get lock; lua del lock"),
        ],
    );
}

#[test]
fn a_look_and_then_a_plain_write() {
    finds(
        &["unchecked-release", "check-then-set"],
        &["a EXISTS lock; a SET lock 1 EX 30; a DEL lock"],
    );
}

#[test]
fn a_holder_that_finds_for_itself_that_it_is_late() {
    finds(&["outlasted-lease"], &["a SET lock $1 NX EX 1; +1500; a GET lock"]);
    finds(&["late-release"], &["a SET lock $1 NX EX 1; +1500; b SET lock $2 NX EX 1; a GET lock"]);
    finds(
        &[],
        &[
            "a GET lock; a SET lock $1 NX EX 1; +1500; a GET lock; a SET lock $2 NX EX 1",
            "a SET lock $1 NX EX 1; +1500; b SET lock $2 NX EX 1; a SET lock $3 NX EX 1; a GET lock",
        ],
    );
}

#[test]
fn every_late_holder_is_counted() {
    let report = diagnose(
        "a SET lock $1 NX EX 1; +1500; b SET lock $2 NX EX 1; +1500; c SET lock $3 NX EX 9;
         a DELIFEQ lock $1; b DELIFEQ lock $2; c DELIFEQ lock $3",
    );
    let found: Vec<_> = report.findings.iter().map(|it| (it.problem, it.count)).collect();
    assert_eq!(found, [("late-release", 2)]);
}

#[test]
fn round_milliseconds_are_not_taken_for_hours_or_days() {
    let with_ex = |seconds| format!("a SET lock $1 NX EX {seconds}");
    for millis in [90_000, 180_000, 900_000, 1_800_000, 3_600_000, 86_400_000] {
        finds(&["wrong-unit"], &[&with_ex(millis)]);
    }
    for seconds in [18_000, 36_000, 172_800, 432_000, 604_800, 2_592_000, 31_536_000] {
        finds(&[], &[&with_ex(seconds)]);
    }
}

#[test]
fn a_renewal_in_the_wrong_unit() {
    let renewed = |how| {
        format!(
            "a SET lock $1 NX PX 30000; a EVAL s 1 lock $1 n; lua get lock; lua {how}; +1; a DELIFEQ lock $1"
        )
    };
    finds(&["wrong-unit"], &[&renewed("expire lock 30000"), &renewed("pexpire lock 30")]);
    finds(&["duration-as-timestamp"], &[&renewed("expireat lock 30")]);
    finds(&[], &[&renewed("pexpire lock 17")]);
}

#[test]
fn a_name_that_is_learnt_late_is_still_given() {
    let mut doctor = Doctor::default();
    doctor.observe(r#"1800000000.000001 [0 10.0.0.7:1] "SET" "lock" "t" "NX" "EXAT" "30""#);
    doctor.observe(r#"1800000000.000002 [0 10.0.0.8:1] "PING""#);
    doctor.learn_names("id=1 addr=10.0.0.7:1 name=billing");
    assert_eq!(doctor.report().findings[0].clients[0].to_string(), "10.0.0.7:1 (billing)");
}

#[test]
fn a_finding_has_the_pattern_the_clients_and_a_count_but_no_token() {
    let report = diagnose(
        "10.0.0.7:1 CLIENT SETNAME billing;
         10.0.0.7:1 SET order:41 3f9a1c7e5b2d8046 NX EX 9; 10.0.0.7:1 DEL order:41;
         10.0.0.8:2 SET order:42 7c2e9b4a1d6f3058 NX EX 9; 10.0.0.8:2 DEL order:42",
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
