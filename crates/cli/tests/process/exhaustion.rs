//! Running out of disk, descriptors and memory.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use crate::support::{BINARY, Client, Server, refusal, serve};

/// `leasehold serve`, run by a shell after `setup`.
fn serve_after(dir: &Path, setup: &str, arguments: &str) -> Command {
    let mut command = Command::new("bash");
    let script = format!("{setup}; exec \"$0\" serve --port 0 {arguments}");
    command.current_dir(dir).args(["-c", &script, BINARY]);
    command
}

/// Logs another megabyte, over 12 keys. Tells whether that was acknowledged.
fn write(client: &mut Client<TcpStream>, number: usize) -> bool {
    let script = "return redis.call(\"set\", KEYS[1], string.rep(ARGV[1], 250000))";
    let reply = client.try_call(&format!("EVAL '{script}' 1 {} {number:04}", number % 12));
    reply.inspect(|reply| assert_eq!(reply, "OK")).is_some()
}

#[test]
fn a_full_disk_stops_it_with_a_message_and_loses_nothing() {
    let dir = tempdir().unwrap();
    let mut server = Server::start(&mut serve_after(dir.path(), "ulimit -f 9000", ""));
    let mut client = server.connect();
    assert_eq!(client.call("SET lock mine"), "OK");
    assert_eq!(client.try_call("SETRANGE big 20000000 x"), None);
    let (succeeded, log) = server.wait();
    assert!(!succeeded && log.contains("The disk is full"), "{log}");

    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    assert_eq!(server.connect().call("MGET lock big"), "[\"mine\", nil]");
}

#[test]
fn so_does_one_that_fills_during_a_snapshot() {
    let dir = tempdir().unwrap();
    // A log fits under this limit, and a snapshot does not.
    let mut server = Server::start(&mut serve_after(dir.path(), "ulimit -f 10000", ""));
    let mut client = server.connect();
    let acknowledged = (0..2000).find(|number| !write(&mut client, *number)).expect("it stops");
    let (succeeded, log) = server.wait();
    assert!(!succeeded && log.contains("snapshot.unfinished: File too large"), "{log}");

    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    // The write that got no reply may have replaced the twelfth.
    for number in acknowledged - 11..acknowledged {
        let stored = server.connect().call(&format!("GETRANGE {} -4 -1", number % 12));
        assert_eq!(stored, format!("\"{number:04}\""));
    }
}

#[test]
fn clients_cannot_take_the_descriptors_that_the_log_needs() {
    let dir = tempdir().unwrap();
    // Its parent leaves it 40 open files.
    let setup = "ulimit -n 100; for _ in {1..40}; do exec {leaked}</dev/null; done";
    let server = Server::start(&mut serve_after(dir.path(), setup, ""));
    let mut client = server.connect();
    let mut crowd: Vec<_> = (0..100).map(|_| server.connect()).collect();
    assert_eq!(crowd[99].reply().as_deref(), Some("-ERR max number of clients reached"));

    let snapshot = dir.path().join("leasehold-data/snapshot");
    assert!((0..2000).any(|number| write(&mut client, number) && snapshot.exists()));
    drop(crowd);
    assert!((0..1000).any(|_| server.connect().try_call("PING").as_deref() == Some("PONG")));
}

#[test]
fn too_few_descriptors_are_refused_at_the_start() {
    let dir = tempdir().unwrap();
    for (limit, arguments) in [(24, ""), (180, "--http 0")] {
        let mut limited = serve_after(dir.path(), &format!("ulimit -n {limit}"), arguments);
        let message = refusal(&mut limited);
        assert!(message.contains(&format!("only {limit} files may be open")), "{message}");
    }
}

#[test]
fn the_default_cap_on_memory_fits_under_a_limit_on_the_process() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve_after(dir.path(), "ulimit -d 400000", "--memory"));
    let mut client = server.connect();
    let mut replies = (0..100).map(|key| client.call(&format!("SETRANGE {key} 8000000 x")));
    assert!(replies.any(|reply| reply.starts_with("-OOM")));
}

#[test]
fn strings_that_grow_without_end_are_refused_before_they_exhaust_the_process() {
    let piece = "x".repeat(1 << 20);
    for (keys, refusal) in [(1, "-ERR string exceeds"), (3, "-ERR string exceeds"), (5, "-OOM")] {
        let dir = tempdir().unwrap();
        let server = Server::start(&mut serve_after(dir.path(), "ulimit -d 400000", ""));
        let mut client = server.connect();
        let mut replies = (0..).map(|n| client.call(&format!("APPEND {} {piece}", n % keys)));
        assert!(replies.find(|reply| reply.starts_with('-')).unwrap().starts_with(refusal));
        // Enough for a snapshot.
        for n in 0..300 {
            assert!(!client.call(&format!("SETRANGE 0 {} {piece}y", n % 2)).starts_with('-'));
        }
    }
}

#[test]
fn a_backup_or_a_restore_that_fills_the_disk_says_so() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    server.connect().call("SETRANGE big 100000 x");
    let limited = |blocks: &str, arguments: &str| {
        let mut command = Command::new("bash");
        command.current_dir(dir.path()).env("LEASEHOLD_URL", format!("redis://{}", server.address));
        command.args(["-c", &format!("ulimit -f {blocks}; exec \"$0\" {arguments}"), BINARY]);
        command
    };
    assert!(refusal(&mut limited("10", "backup file")).contains("File too large"));
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    assert!(limited("unlimited", "backup file").output().unwrap().status.success());
    assert!(refusal(&mut limited("10", "restore file")).contains("File too large"));
    assert!(limited("unlimited", "restore file").output().unwrap().status.success());
}
