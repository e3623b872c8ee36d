//! A blocking Redis-protocol connection through the server's private door.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use leasehold_server::Door;
use redis::{ConnectionLike, Parser, RedisResult, Value};

/// Each key can be 512 MiB, and a page of them is not worth that much memory.
const REPLY_BYTES: u64 = 16 << 20;

pub struct Link {
    socket: UnixStream,
    parser: Parser,
    deadline: Instant,
}

impl Link {
    /// Every request on it must be answered within `time` from now.
    pub fn open(door: &Door, time: Duration) -> io::Result<Self> {
        Ok(Self { socket: door.connect()?, parser: Parser::new(), deadline: Instant::now() + time })
    }

    /// A second handle, by which another thread can end the connection.
    pub fn socket(&self) -> io::Result<UnixStream> {
        self.socket.try_clone()
    }

    /// What the server sends unasked, with no deadline.
    pub fn into_feed(mut self) -> RedisResult<impl Iterator<Item = RedisResult<Value>>> {
        self.socket.set_read_timeout(None)?;
        Ok(std::iter::repeat_with(move || self.receive()))
    }

    fn send(&mut self, request: &[u8]) -> io::Result<()> {
        let left =
            self.deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        self.socket.set_read_timeout(Some(left))?;
        self.socket.set_write_timeout(Some(left))?;
        match self.socket.write_all(request) {
            // A server that turns a connection away has said why, and that is still to be read.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }

    fn receive(&mut self) -> RedisResult<Value> {
        let mut bounded = (&self.socket).take(REPLY_BYTES);
        let reply = self.parser.parse_value(&mut bounded);
        if reply.is_err() && bounded.limit() == 0 {
            return Err(io::Error::other("the reply is over 16 MiB. Ask for fewer keys").into());
        }
        reply
    }
}

impl ConnectionLike for Link {
    fn req_packed_command(&mut self, request: &[u8]) -> RedisResult<Value> {
        self.send(request)?;
        self.receive()
    }

    fn req_packed_commands(
        &mut self,
        requests: &[u8],
        skipped: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        self.send(requests)?;
        let replies: RedisResult<Vec<_>> = (0..skipped + count).map(|_| self.receive()).collect();
        Ok(replies?.split_off(skipped))
    }

    fn get_db(&self) -> i64 {
        0
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        Instant::now() < self.deadline
    }
}
