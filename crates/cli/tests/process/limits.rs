//! Each stated limit, at it and one past it.

use std::io::Write;

use leasehold_resp::encode_request;
use tempfile::tempdir;

use crate::support::{Server, refusal, serve};

/// The first reply to these bytes, on a connection of their own.
fn answer(server: &Server, bytes: &[u8]) -> String {
    let mut client = server.connect();
    // A refusal may close the connection before all of them are sent.
    _ = client.stream.write_all(bytes);
    client.reply().expect("a reply")
}

#[track_caller]
fn assert_limit(server: &Server, limit: usize, request: impl Fn(usize) -> Vec<u8>, error: &str) {
    let at = answer(server, &request(limit));
    assert!(!at.starts_with('-'), "{at:.200}");
    let past = answer(server, &request(limit + 1));
    assert!(past.starts_with("-ERR") && past.contains(error), "{past:.200}");
}

/// A request with `last` as its final arguments.
fn ending_in(start: &str, last: impl IntoIterator<Item = String>) -> Vec<u8> {
    encode_request(&start.split(' ').map(String::from).chain(last).collect::<Vec<_>>())
}

#[test]
fn lengths() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    for (start, limit, error) in [
        ("LOCK.ACQUIRE key token 1000 LABEL", 1024, "LABEL cannot be over 1024 bytes"),
        ("CLIENT SETNAME", 65_536, "cannot be over 65536 bytes"),
        ("SCRIPT LOAD", 1_048_576, "a script cannot be over 1048576 bytes"),
    ] {
        // Dashes are a comment in Lua.
        assert_limit(&server, limit, |len| ending_in(start, ["-".repeat(len)]), error);
    }
    let inline = |len: usize| format!("EXISTS {}\r\n", "k".repeat(len - 9)).into_bytes();
    assert_limit(&server, 65_536, inline, "too big inline request");
}

#[test]
fn numbers() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    for (start, limit, error) in [
        ("LOCK.ACQUIRE key token", 3_155_760_000_000, "from 1 to 3155760000000"),
        ("LOCK.ACQUIRE key token 1000 WAIT", 3_155_760_000_000, "from 0 to 3155760000000"),
        ("CONFIG SET slowlog-max-len", 10_000, "10000"),
    ] {
        assert_limit(&server, limit, |number| ending_in(start, [number.to_string()]), error);
    }
}

#[test]
fn counts() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    for (start, limit, error) in [
        ("WATCH", 500_000, "cannot hold over 500000 keys or channels"),
        ("PSUBSCRIBE", 100_000, "cannot be over 100000 patterns"),
    ] {
        let request = |count| ending_in(start, (0..count).map(|it: usize| it.to_string()));
        assert_limit(&server, limit, request, error);
    }
}

#[test]
fn an_oversized_request_is_refused_from_its_header() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    for (at, past, error) in [
        ("*4194304\r\n", "*4194305\r\n", "invalid multibulk length"),
        ("*1\r\n$536870912\r\n", "*1\r\n$536870913\r\n", "invalid bulk length"),
    ] {
        let mut client = server.connect();
        client.stream.write_all(at.as_bytes()).unwrap();
        client.stream.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(client.reply(), None, "{at:?} only lacks its body");
        assert_eq!(answer(&server, past.as_bytes()), format!("-ERR Protocol error: {error}"));
    }
}

#[test]
fn memory_settings() {
    let dir = tempdir().unwrap();
    for setting in ["max-memory", "max-client-memory"] {
        let with = |size: u64| serve(dir.path(), &format!("--port 0 --memory --{setting} {size}"));
        for (at, past) in [(1_048_576, 1_048_575), (137_438_953_472, 137_438_953_473)] {
            assert_eq!(Server::start(&mut with(at)).connect().call("SET lock mine"), "OK");
            assert!(refusal(&mut with(past)).contains("from 1mb to 128gb"));
        }
    }
}
