//! What only real sockets show.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use leasehold_testkit::request;
use tempfile::tempdir;

use crate::support::{Client, Server, refusal, serve};

#[test]
fn a_unix_socket_is_served_and_taken_over_after_a_crash() {
    let dir = tempdir().unwrap();
    let arguments = "--port 0 --memory --unix-socket l.sock";
    for _ in 0..2 {
        let _server = Server::start(&mut serve(dir.path(), arguments));
        assert!(refusal(&mut serve(dir.path(), arguments)).contains("--unix-socket"));
        let mut client = Client::new(UnixStream::connect(dir.path().join("l.sock")).unwrap());
        assert_eq!(client.call("SET lock mine NX"), "OK");
    }
}

#[test]
fn a_pipeline_that_is_written_whole_before_any_reading_completes() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let mut client = server.connect();
    let value = "v".repeat(200);
    client.call(&format!("SET key {value}"));
    client.stream.write_all(&request("GET key").repeat(500_000)).unwrap();
    client.stream.shutdown(Shutdown::Write).unwrap();
    let replies = std::iter::from_fn(|| client.reply());
    assert_eq!(replies.filter(|reply| reply.trim_matches('"') == value).count(), 500_000);
}

#[test]
fn a_client_that_never_reads_is_closed_and_others_carry_on() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory --max-client-memory 8mb"));
    let (mut deaf, mut other) = (server.connect(), server.connect());
    other.call("SETRANGE big 99999 x");
    let flood = request("GET big").repeat(10_000);
    assert!((0..1000).any(|_| deaf.stream.write_all(&flood).is_err()));
    assert_eq!(other.call("STRLEN big"), "100000");
}

#[test]
fn a_large_value_makes_the_round_trip() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let (mut client, value) = (server.connect(), "0123456789".repeat(3_000_000));
    assert_eq!(client.call(&format!("SET big {value}")), "OK");
    assert!(client.call("GET big").trim_matches('"') == value);
}

#[test]
fn deeply_nested_source_is_an_error_and_not_a_crash() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    let mut client = server.connect();
    for piece in ["(", "{", "1+", "-", "a.", "f()", "function() return ", "1 .."] {
        let reply =
            client.call(&format!("EVAL 'return {}1' 0", piece.replace('-', "- ").repeat(50_000)));
        assert!(reply.starts_with("-ERR"), "{piece}: {reply:.100}");
    }
}
