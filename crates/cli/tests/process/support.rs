use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use leasehold_testkit::{request, take_reply};
use rustix::process::{Pid, Signal, kill_process};

pub const BINARY: &str = env!("CARGO_BIN_EXE_leasehold");

/// `leasehold serve` in `dir`, with no variables and with these shell-free arguments.
pub fn serve(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.current_dir(dir).env_clear().arg("serve").args(arguments.split_whitespace());
    command
}

/// What a server that must not start says instead.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let mut server = Server::spawn(command);
    assert_eq!(server.address, "", "it started");
    let (succeeded, stderr) = server.wait();
    assert!(!succeeded && !stderr.contains("panicked"), "{stderr}");
    stderr
}

pub fn stdout(output: &Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// A server process, killed when dropped.
pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { child, address: line.split_whitespace().nth(2).unwrap_or_default().into() }
    }

    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut server = Self::spawn(command);
        assert!(!server.address.is_empty(), "{}", server.wait().1);
        server
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    pub fn connect(&self) -> Client<TcpStream> {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Client::new(stream)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Whether it exited with success, and its log.
    pub fn wait(&mut self) -> (bool, String) {
        let stderr = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        (self.child.wait().unwrap().success(), stderr)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Client<S> {
    pub stream: S,
    received: Vec<u8>,
    consumed: usize,
}

impl<S: Read + Write> Client<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, received: Vec::new(), consumed: 0 }
    }

    /// `None` once the connection has closed.
    pub fn try_call(&mut self, line: &str) -> Option<String> {
        self.stream.write_all(&request(line)).ok()?;
        self.reply()
    }

    #[track_caller]
    pub fn call(&mut self, line: &str) -> String {
        self.try_call(line).expect("the connection is open")
    }

    pub fn reply(&mut self) -> Option<String> {
        loop {
            let mut rest = &self.received[self.consumed..];
            if let Some(reply) = take_reply(&mut rest) {
                self.consumed = self.received.len() - rest.len();
                return Some(reply);
            }
            let mut buffer = [0; 64 << 10];
            let len = self.stream.read(&mut buffer).ok().filter(|len| *len > 0)?;
            self.received.drain(..std::mem::take(&mut self.consumed));
            self.received.extend(&buffer[..len]);
        }
    }
}
