use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

fn watching(server: &Server) -> Child {
    watching_at(&format!("redis://{}", server.address))
}

fn watching_at(url: &str) -> Child {
    let mut doctor = Command::new(BINARY);
    doctor.args(["doctor", "--for", "10m", "--url", url]);
    let mut doctor = doctor.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut greeting = String::new();
    BufReader::new(doctor.stderr.as_mut().unwrap()).read_line(&mut greeting).unwrap();
    assert_has(&greeting, &["Watching Leasehold"]);
    doctor
}

/// The exit status, and all that it said.
fn ending(doctor: Child) -> (Option<i32>, String) {
    let output = doctor.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn interrupt(doctor: Child) -> (Option<i32>, String) {
    kill_process(Pid::from_child(&doctor), Signal::INT).unwrap();
    ending(doctor)
}

#[test]
fn it_names_a_faulty_client_that_connected_before_it() {
    let server = start();
    let mut client = named(&server, "billing", &[]);
    let doctor = watching(&server);
    for line in ["SETNX order:# secret-9f3c1a7e5b#", "EXPIRE order:# 600", "DEL order:#"] {
        (1..=3).for_each(|n| _ = client.call(&line.replace('#', &n.to_string())));
    }
    let (status, text) = interrupt(doctor);
    assert_has(
        &text,
        &["unchecked-release: order:*", "Seen 3 times", "(billing)", "Fix: Release with"],
    );
    assert_has(&text, &["two-step-expiry: order:*", "2 findings", "3 attempts"]);
    assert!(status == Some(3) && !text.contains("secret"), "{text}");
}

#[test]
fn through_a_follower_it_sees_all_the_traffic_and_the_names() {
    let site = site::Site::formed(3);
    let [_, follower, _] = site.roles();
    let doctor = watching_at(&site.url(follower));
    let mut client = site.connect(follower);
    for line in ["CLIENT SETNAME billing", "SET lock t NX EX 600", "DEL lock"] {
        client.call(line);
    }
    let (_, text) = interrupt(doctor);
    assert_has(&text, &["unchecked-release: lock", "(billing)"]);
    assert!(!text.contains("had not arrived"), "{text}");
}

#[test]
fn native_locks_and_guards_are_clean() {
    let server = start();
    let doctor = watching(&server);
    let guarded = ["LOCK.GUARD lock t-1 PEXPIRE lock 600000", "LOCK.GUARD lock t-1 DEL lock"];
    named(&server, "app", &[&["LOCK.ACQUIRE lock t-1 600000"], &guarded[..]].concat());
    let (status, text) = interrupt(doctor);
    assert!(status == Some(0) && text.starts_with("0 findings"), "{text}");
    assert_eq!(json(&server, "doctor --for 50ms")["findings"], serde_json::json!([]));
}

#[test]
fn a_lost_server_is_an_error_and_not_a_clean_bill() {
    let server = start();
    let doctor = watching(&server);
    drop(server);
    let (status, text) = ending(doctor);
    assert!(status == Some(1) && text.contains("the watch ended early"), "{text}");
}

#[test]
fn it_reads_a_saved_capture() {
    let (dir, server) = (tempfile::tempdir().unwrap(), start());
    let from = |contents: &str| {
        std::fs::write(dir.path().join("capture"), contents).unwrap();
        let mut doctor = command(&server, "doctor --from capture");
        doctor.current_dir(&dir).stdout(Stdio::piped()).stderr(Stdio::piped());
        ending(doctor.spawn().unwrap())
    };
    let line = r#"1800000000.000001 [0 10.0.0.7:1] "SET" "job" "t" "NX" "EXAT" "30""#;
    let (status, text) = from(&format!("\u{feff}OK\r\n{line}\r\n{}", &line[..40]));
    assert_has(&text, &["duration-as-timestamp: job", "10.0.0.7:1", "1 line not from MONITOR"]);
    assert_eq!(status, Some(3));
    let (status, text) = from("something else");
    assert!(status == Some(1) && text.contains("no lines from MONITOR"), "{text}");
}
