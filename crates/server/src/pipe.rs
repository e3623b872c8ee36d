//! Carries a follower's client to the leader, byte for byte.
//!
//! One side is read only when the other has taken all that was read before, so the leader's own
//! limits are what hold a client back.
//!
//! The link ends in order only if the client has gone. Otherwise it is reset, even by this node's
//! death, and the leader lets the client's ephemeral leases run to their deadlines.

use std::io::{self, ErrorKind};

use crate::listener::Stream;

/// The reads that one direction gets in a turn.
const READS_PER_TURN: usize = 4;

pub(crate) struct Pipe {
    pub client: Box<dyn Stream>,
    pub leader: Box<dyn Stream>,
    requests: Flow,
    replies: Flow,
}

#[derive(Default)]
struct Flow {
    unsent: Vec<u8>,
    /// The source may have something to read.
    is_ready: bool,
    /// It has hung up, so a short read does not mean that there is nothing more to learn.
    has_hung_up: bool,
    has_ended: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Waiting,
    /// It has more to do at once.
    Busy,
    Finished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Leader,
}

impl Pipe {
    pub fn new(
        (client, unsent): (Box<dyn Stream>, Vec<u8>),
        (mut leader, unrun): (Box<dyn Stream>, Vec<u8>),
    ) -> io::Result<Self> {
        leader.reset_on_close(true)?;
        let flow = |unsent| Flow { unsent, is_ready: true, ..Flow::default() };
        Ok(Self { client, leader, requests: flow(unrun), replies: flow(unsent) })
    }

    pub fn note_readable(&mut self, side: Side, has_hung_up: bool) {
        let flow = if side == Side::Client { &mut self.requests } else { &mut self.replies };
        flow.is_ready = true;
        flow.has_hung_up |= has_hung_up;
    }

    pub fn pump(&mut self, buffer: &mut [u8]) -> Status {
        // Replies go first, as the leader may have closed after its last one.
        let replies = self.replies.pump(&mut *self.leader, &mut *self.client, buffer);
        let requests = self.requests.pump(&mut *self.client, &mut *self.leader, buffer);
        match (replies, requests) {
            (Ok(Status::Finished) | Err(_), _) | (_, Err(_)) => {
                // Either the client has gone, or the link has and there is nobody to tell.
                _ = self.leader.reset_on_close(false).and_then(|()| self.leader.end_output());
                Status::Finished
            }
            (Ok(Status::Busy), _) | (_, Ok(Status::Busy)) => Status::Busy,
            _ => Status::Waiting,
        }
    }
}

impl Flow {
    fn pump(
        &mut self,
        from: &mut dyn Stream,
        to: &mut dyn Stream,
        buffer: &mut [u8],
    ) -> io::Result<Status> {
        let held = std::mem::take(&mut self.unsent);
        self.unsent = send(to, &held)?.into();
        for _ in 0..READS_PER_TURN {
            if !self.unsent.is_empty() || !self.is_ready || self.has_ended {
                let is_flushed = to.flush()? && self.unsent.is_empty();
                return Ok(if is_flushed && self.has_ended {
                    Status::Finished
                } else {
                    Status::Waiting
                });
            }
            match from.receive(buffer) {
                Ok((0, _)) => {
                    self.has_ended = true;
                    to.end_output()?;
                }
                Ok((len, has_more)) => {
                    self.is_ready = has_more || self.has_hung_up;
                    self.unsent = send(to, &buffer[..len])?.into();
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_ready = false,
                Err(error) => return Err(error),
            }
        }
        Ok(Status::Busy)
    }
}

/// Writes until the socket is full, and returns what is left.
fn send<'a>(to: &mut dyn Stream, mut bytes: &'a [u8]) -> io::Result<&'a [u8]> {
    while !bytes.is_empty() {
        match to.send(bytes) {
            Ok(0) => break,
            Ok(len) => bytes = &bytes[len..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    Ok(bytes)
}
