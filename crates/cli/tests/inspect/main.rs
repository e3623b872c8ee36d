//! `why`, `locks`, `break`, `top` and `doctor`, run against a real server.

mod doctor;
mod locks;
#[allow(dead_code, reason = "the cluster tests use the rest")]
#[path = "../cluster/site.rs"]
mod site;
#[allow(dead_code, reason = "the process tests use the rest")]
#[path = "../process/support.rs"]
mod support;
mod top;
mod why;

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use leasehold_testkit::wait_until;
use serde_json::Value;

use self::support::{BINARY, Client, Server, serve, stdout};

fn start() -> Server {
    Server::start(&mut serve(&std::env::temp_dir(), "--memory --port 0"))
}

fn command(server: &Server, arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("LEASEHOLD_URL", format!("redis://{}", server.address));
    command.args(arguments.split_whitespace());
    command
}

#[track_caller]
fn words(server: &Server, arguments: &str) -> String {
    stdout(&command(server, arguments).output().unwrap())
}

#[track_caller]
fn json(server: &Server, arguments: &str) -> Value {
    serde_json::from_str(&words(server, &format!("{arguments} --json"))).unwrap()
}

#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

/// A client with a name, which has run these commands.
fn named(server: &Server, name: &str, lines: &[&str]) -> Client<TcpStream> {
    let mut client = server.connect();
    client.call(&format!("CLIENT SETNAME {name}"));
    for line in lines {
        let reply = client.call(line);
        assert!(!reply.starts_with('-'), "{line}: {reply}");
    }
    client
}

/// A client that has joined the queue for `key`.
fn waiter(server: &Server, key: &str, label: &str) -> Client<TcpStream> {
    let (mut client, mut observer) = (server.connect(), server.connect());
    let line = format!("LOCK.ACQUIRE {key} {label}-token 600000 WAIT 600000 LABEL {label}");
    client.stream.write_all(&leasehold_testkit::request(&line)).unwrap();
    wait_until("it joined the queue", || {
        observer.call(&format!("LOCK.INFO {key}")).contains(label)
    });
    client
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in order in:\n{text}")).1;
    }
}
