//! Connections in memory, for clients and for the links that a member hands to its loop.

use leasehold_cluster::Duplex;
use leasehold_testkit::{request, take_reply};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

pub struct Socket {
    output: UnboundedSender<Vec<u8>>,
    input: UnboundedReceiver<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Closed;

impl Socket {
    pub fn pair() -> (Self, Self) {
        let (there, back) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        (Self { output: there.0, input: back.1 }, Self { output: back.0, input: there.1 })
    }

    pub fn send(&self, bytes: &[u8]) {
        _ = self.output.send(bytes.into());
    }

    pub fn receive(&mut self) -> Result<Option<Vec<u8>>, Closed> {
        match self.input.try_recv() {
            Err(TryRecvError::Disconnected) => Err(Closed),
            received => Ok(received.ok()),
        }
    }

    pub fn forward(&mut self, to: &Self) -> Result<(), Closed> {
        while let Some(bytes) = self.receive()? {
            to.send(&bytes);
        }
        Ok(())
    }

    /// Carries bytes to and from a link of the simulated network, until either end closes.
    pub async fn bridge(mut self, mut link: Box<dyn Duplex>) -> Option<()> {
        let mut buffer = vec![0; 4096];
        loop {
            tokio::select! {
                biased;
                bytes = self.input.recv() => link.write_all(&bytes?).await.ok()?,
                len = link.read(&mut buffer) => self.send(&buffer[..len.ok().filter(|len| *len > 0)?]),
            }
        }
    }
}

pub struct Connection {
    socket: Socket,
    received: Vec<u8>,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        Self { socket, received: Vec::new() }
    }

    pub fn send(&self, line: &str) {
        self.socket.send(&request(line));
    }

    pub fn poll(&mut self) -> Result<Option<String>, Closed> {
        loop {
            let mut rest = &self.received[..];
            if let Some(reply) = take_reply(&mut rest) {
                self.received = rest.into();
                return Ok(Some(reply));
            }
            let Some(bytes) = self.socket.receive()? else { return Ok(None) };
            self.received.extend(bytes);
        }
    }
}
