//! A server with an HTTP port, and just enough of a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Client, serve};

pub const SCRIPT: &str = "X-Requested-With: test\r\n";

/// A server process, killed when dropped.
pub struct Site {
    child: Child,
    redis_port: u16,
    pub url: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Site {
    pub fn open(arguments: &str) -> Self {
        Self::start(&std::env::temp_dir(), &format!("--memory --http 0 {arguments}"))
    }

    pub fn start(dir: &Path, arguments: &str) -> Self {
        let mut command = serve(dir, &format!("--port 0 {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut addresses = lines.map(|line| line.split(' ').nth(2).unwrap().to_owned());
        let redis_port = port_of(&addresses.next().expect("it starts"));
        Self { child, redis_port, url: addresses.find(|it| it.starts_with("http")).unwrap() }
    }

    pub fn redis(&self) -> Client<TcpStream> {
        Client::new(connect(self.redis_port))
    }

    pub fn socket(&self) -> TcpStream {
        connect(port_of(&self.url))
    }

    pub fn get(&self, path: &str, headers: &str) -> Reply {
        exchange(self.socket(), path, &format!("Host: localhost\r\n{headers}")).unwrap()
    }

    #[track_caller]
    pub fn json(&self, path: &str, headers: &str) -> Value {
        let reply = self.get(path, &format!("{SCRIPT}{headers}"));
        assert_eq!(reply.status, 200, "{reply:?}");
        serde_json::from_str(&reply.body).unwrap()
    }

    /// The value of one sample, named with its labels.
    #[track_caller]
    pub fn metric(&self, name: &str, headers: &str) -> Option<f64> {
        let (reply, prefix) = (self.get("/metrics", headers), format!("leasehold_{name} "));
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.body.lines().find_map(|line| line.strip_prefix(&prefix)).map(|it| it.parse().unwrap())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn basic(credentials: &str) -> String {
    format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials))
}

pub fn exchange(stream: impl Read + Write, path: &str, headers: &str) -> Option<Reply> {
    send(stream, &format!("GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n"))
}

/// `None` if the connection ends with no reply.
pub fn send(mut stream: impl Read + Write, request: &str) -> Option<Reply> {
    let mut reply = Vec::new();
    // A refusal can come before the request has all been sent, and be followed by a reset.
    _ = stream.write_all(request.as_bytes());
    _ = stream.read_to_end(&mut reply);
    let (head, body) = str::from_utf8(&reply).ok()?.split_once("\r\n\r\n")?;
    Some(Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() })
}

fn port_of(address: &str) -> u16 {
    address.rsplit(':').next().unwrap().parse().unwrap()
}

fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}
