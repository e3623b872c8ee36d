//! `leasehold cluster local`.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{ChildStdout, Command, Stdio};

use leasehold_testkit::{eventually, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::{TempDir, tempdir};

use crate::site::{Process, assert_has, run};
use crate::support::BINARY;

struct Local {
    process: Process,
    output: BufReader<ChildStdout>,
    temporary: TempDir,
    urls: String,
}

impl Local {
    fn start() -> Self {
        let (mut command, temporary) = (Command::new(BINARY), tempdir().unwrap());
        command.args(["cluster", "local", "--port", "0", "--restart-after", "1s"]);
        command.env("TMPDIR", temporary.path()).env("LEASEHOLD_PASSWORD", "another server's");
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let output = BufReader::new(process.0.stdout.take().unwrap());
        let mut local = Self { process, output, temporary, urls: String::new() };
        local.urls = local.read_after("LEASEHOLD_URL=");
        local
    }

    /// The rest of the next line that has `part`.
    fn read_after(&mut self, part: &str) -> String {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(part)?.1.into())).expect(part)
    }

    fn listening(&self) -> usize {
        self.urls.split(',').flat_map(|url| TcpStream::connect(&url["redis://".len()..])).count()
    }

    fn await_listening(&self, nodes: usize) {
        wait_until(&format!("{nodes} listened"), || self.listening() == nodes);
    }
}

#[test]
fn it_shows_a_failover_and_cleans_up_on_ctrl_c() {
    let mut local = Local::start();
    let first = local.read_after("kill -9 ");
    kill_process(Pid::from_raw(first.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    while local.read_after("kill -9 ") == first {}
    local.await_listening(3);
    eventually("all were up", || {
        let (table, complaint) = run(&local.urls, "status");
        (complaint.is_none() && table.matches(" up ").count() == 3).then_some(())
    });

    kill_process(Pid::from_child(&local.process.0), Signal::INT).unwrap();
    assert!(local.process.0.wait().unwrap().success());
    assert_eq!(local.listening(), 0);
    assert_eq!(local.temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn its_nodes_die_when_it_is_killed() {
    let mut local = Local::start();
    assert_eq!(local.listening(), 3);
    local.process.0.kill().unwrap();
    local.await_listening(0);
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let complaint = run("", &format!("local --port {port}")).1.unwrap();
    assert_has(complaint, format!("cannot use port {port}"));
    assert_has(run("", "local --port 65534").1.unwrap(), "invalid value");
}
