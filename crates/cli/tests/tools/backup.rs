use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::support::{BINARY, Server, serve, stdout};

fn run(dir: &Path, arguments: &str) -> Output {
    Command::new(BINARY).current_dir(dir).env_clear().args(arguments.split(' ')).output().unwrap()
}

fn complaint(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_restored_server_has_the_locks_with_their_fences_and_deadlines() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, old) = (scratch.path(), Server::start(&mut serve(scratch.path(), "--port 0")));
    let mut client = old.connect();
    client.call("LOCK.ACQUIRE job token 600000 LABEL nightly");
    let (fence, deadline) = (client.call("LOCK.FENCE job token"), client.call("PEXPIRETIME job"));
    stdout(&run(dir, &format!("backup saved --url redis://{}", old.address)));
    assert_eq!(dir.join("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    client.call("SET later token");
    let later: u64 = client.call("LOCK.FENCE later token").parse().unwrap();

    stdout(&run(dir, "restore saved --dir new"));
    let new = Server::start(&mut serve(dir, "--port 0 --dir new"));
    let mut client = new.connect();
    assert_eq!(client.call("LOCK.FENCE job token"), fence);
    assert!(client.call("LOCK.INFO job").contains("nightly"));
    assert!(client.call("PEXPIRETIME job") >= deadline);
    assert_eq!(client.call("SET later other NX"), "OK");
    assert!(client.call("LOCK.FENCE later other").parse::<u64>().unwrap() > later);
}

#[test]
fn nothing_is_overwritten_unless_that_is_asked_for() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, mut server) = (scratch.path(), Server::start(&mut serve(scratch.path(), "--port 0")));
    let backup = format!("backup saved --url redis://{}", server.address);
    std::fs::write(dir.join("saved"), "notes").unwrap();
    assert!(complaint(run(dir, &backup)).contains("saved exists"));
    assert!(complaint(run(dir, "restore saved --dir new")).contains("not a Leasehold backup"));
    assert!(!dir.join("new").exists());
    stdout(&run(dir, &format!("{backup} --replace")));
    std::os::unix::net::UnixListener::bind(dir.join("socket")).unwrap();
    let onto_socket = format!("backup socket --replace --url redis://{}", server.address);
    assert!(complaint(run(dir, &onto_socket)).contains("not a regular file"));

    assert!(complaint(run(dir, "restore saved")).contains("in use by another Leasehold"));
    server.signal(rustix::process::Signal::TERM);
    server.wait();
    assert!(complaint(run(dir, "restore saved")).contains("not empty"));
    assert!(complaint(run(dir, &format!("{backup} --replace"))).contains("cannot connect"));
    stdout(&run(dir, "restore saved --dir new"));
}
