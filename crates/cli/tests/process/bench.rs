//! `leasehold bench` does what it reports.

use std::process::{Command, Output};

use tempfile::tempdir;

use crate::support::{BINARY, Server, serve, stdout};

fn bench(server: &Server, arguments: &str) -> Output {
    let mut command = Command::new(BINARY);
    command.args(["bench", "--port", server.port()]).args(arguments.split(' ')).output().unwrap()
}

#[test]
fn each_workload_runs_the_commands_that_it_counts() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory"));
    let output = stdout(&bench(&server, "acquire cycle script native -n 3000 -c 7 -P 5 --json"));
    for (line, workload) in output.lines().zip(["acquire", "cycle", "script", "native"]) {
        let report: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!((&report["workload"], &report["commands"]), (&workload.into(), &3000.into()));
        assert!(report["latency_ms"]["p50"].as_f64() > Some(0.0));
    }
    assert_eq!(output.lines().count(), 4);

    let mut client = server.connect();
    assert_eq!(client.call("DBSIZE"), "3000", "only `acquire` leaves keys");
    let key = client.call("RANDOMKEY");
    assert_eq!((key.len() - 2, &*client.call(&format!("STRLEN {key}"))), (23, "32"));
}

#[test]
fn a_wrong_reply_fails_the_run() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0 --memory --max-memory 1mb"));
    let output = bench(&server, "acquire -n 100000 -P 32");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains("replied `-OOM"), "{message}");
}
