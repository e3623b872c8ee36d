//! What a service manager is told through `NOTIFY_SOCKET`.

use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::{TempDir, tempdir};

use crate::site::Site;
use crate::support::{Server, refusal, serve};

struct Manager {
    dir: TempDir,
    socket: UnixDatagram,
}

impl Manager {
    fn new() -> Self {
        let dir = tempdir().unwrap();
        let socket = UnixDatagram::bind(dir.path().join("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { dir, socket }
    }

    fn path(&self) -> PathBuf {
        self.dir.path().join("notify")
    }

    fn serve(&self, arguments: &str) -> Command {
        let mut command = serve(self.dir.path(), arguments);
        command.env("NOTIFY_SOCKET", self.path());
        command
    }

    fn message(&self) -> Option<String> {
        let mut buffer = [0; 256];
        let len = self.socket.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..len]).trim_end().into())
    }

    /// What is left to read from a server that has exited.
    fn remaining(&self) -> Vec<String> {
        self.socket.set_nonblocking(true).unwrap();
        std::iter::from_fn(|| self.message()).collect()
    }
}

#[test]
fn a_server_says_once_that_it_is_ready_and_once_that_it_is_stopping() {
    let stops: [fn(&Server); 3] = [
        |server| server.signal(Signal::TERM),
        |server| server.signal(Signal::INT),
        |server| assert_eq!(server.connect().try_call("SHUTDOWN"), None),
    ];
    for stop in stops {
        let manager = Manager::new();
        let mut server = Server::start(&mut manager.serve("--port 0"));
        assert_eq!(manager.message().unwrap(), "READY=1");
        assert_eq!(server.connect().call("SET lock mine NX"), "OK");
        stop(&server);
        assert!(server.wait().0);
        assert_eq!(manager.remaining(), ["STOPPING=1"]);
    }
}

#[test]
fn a_server_that_has_its_port_but_not_its_data_is_not_ready() {
    let manager = Manager::new();
    let _owner = Server::start(&mut serve(manager.dir.path(), "--port 0"));
    assert!(refusal(&mut manager.serve("--port 0")).contains("is in use"));
    assert_eq!(manager.remaining(), [""; 0]);
}

#[test]
fn a_node_is_ready_before_its_peers_are_up() {
    let manager = Manager::new();
    let site = Site::new(3);
    let mut node = Server::start(site.command(1).env("NOTIFY_SOCKET", manager.path()));
    assert_eq!(manager.message().unwrap(), "READY=1");
    assert!(node.connect().call("SET lock mine NX").starts_with("-CLUSTERDOWN"));
    node.signal(Signal::TERM);
    assert!(node.wait().0);
    assert_eq!(manager.remaining(), ["STOPPING=1"]);
}

#[test]
fn a_manager_that_has_gone_is_only_a_warning() {
    let manager = Manager::new();
    let mut command = manager.serve("--port 0");
    drop(manager.socket);
    let mut server = Server::start(&mut command);
    assert_eq!(server.connect().call("PING"), "PONG");
    server.signal(Signal::TERM);
    let (succeeded, log) = server.wait();
    assert!(succeeded && log.contains("NOTIFY_SOCKET"), "{log}");
}
