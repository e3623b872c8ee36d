//! What the wrapper and its guardian say to each other. Each learns of the other's death, however
//! it comes, from the end of the socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use super::signals::Caught;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Message {
    /// To the guardian: by this reading of the client's clock, every process must be gone.
    Deadline(Duration),
    /// To the guardian: pass this on.
    Signal(Caught),
    /// To the guardian: the lock is lost.
    Stop,
    /// To the wrapper: the command has ended, but what it started is still running.
    Lingering,
    /// To the wrapper: everything ended within the lease, and this is the command's status.
    Finished(u8),
    /// To the wrapper: everything is gone, but it had to be stopped.
    Stopped,
    /// To the wrapper: the command never started, and this is the status to exit with.
    NotStarted(u8),
    /// The other process has died.
    Closed,
}

impl Message {
    fn encode(self) -> [u8; 16] {
        let (tag, value): (u128, u64) = match self {
            Self::Deadline(at) => (1, at.as_micros() as u64),
            Self::Signal(Caught { number, is_typed }) => (2 + u128::from(is_typed), number as u64),
            Self::Stop => (4, 0),
            Self::Lingering => (5, 0),
            Self::Finished(status) => (6, status.into()),
            Self::Stopped => (7, 0),
            Self::NotStarted(status) => (8, status.into()),
            Self::Closed => (0, 0),
        };
        (tag << 64 | u128::from(value)).to_le_bytes()
    }

    fn decode(packet: [u8; 16]) -> Self {
        let packet = u128::from_le_bytes(packet);
        match (packet >> 64, packet as u64) {
            (1, micros) => Self::Deadline(Duration::from_micros(micros)),
            (tag @ (2 | 3), number) => {
                Self::Signal(Caught { number: number as i32, is_typed: tag == 3 })
            }
            (4, _) => Self::Stop,
            (5, _) => Self::Lingering,
            (6, status) => Self::Finished(status as u8),
            (7, _) => Self::Stopped,
            (8, status) => Self::NotStarted(status as u8),
            _ => Self::Closed,
        }
    }
}

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// Never blocks. A peer that has died or stopped reading is noticed in other ways.
pub fn send(socket: impl AsFd, message: Message) {
    _ = net::send(socket, &message.encode(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

/// Never blocks.
pub fn receive(socket: impl AsFd) -> Option<Message> {
    let mut packet = [0; 16];
    loop {
        match net::recv(&socket, &mut packet, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => return None,
            // A peer that left with messages unread resets the socket. What it sent is still there.
            Err(Errno::CONNRESET | Errno::INTR) => {}
            _ => return Some(Message::decode(packet)),
        }
    }
}

/// The first message, which starts the command. The socket takes the place of the guardian's
/// standard input, so the real one travels with it.
pub fn send_start(socket: impl AsFd, deadline: Duration, input: BorrowedFd<'_>) {
    let (mut space, rights) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [input]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&rights));
    let packet = Message::Deadline(deadline).encode();
    if net::sendmsg(&socket, &[IoSlice::new(&packet)], &mut control, SendFlags::NOSIGNAL).is_err() {
        _ = net::shutdown(socket, net::Shutdown::Write);
    }
}

pub fn await_start(socket: impl AsFd) -> io::Result<(Duration, OwnedFd)> {
    let (mut space, mut packet) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [0; 16]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut buffers = [IoSliceMut::new(&mut packet)];
    retry_on_intr(|| net::recvmsg(&socket, &mut buffers, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let input = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut rights) => rights.next(),
        _ => None,
    });
    match (Message::decode(packet), input) {
        (Message::Deadline(deadline), Some(input)) => Ok((deadline, input)),
        _ => Err(io::Error::other("the guardian was not started by a live `leasehold run`")),
    }
}
