//! Waiting, in async code, on a Unix socket that something else reads.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use tokio::io::Interest;
use tokio::net::UnixStream;

pub struct Watched(UnixStream);

impl Watched {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        UnixStream::from_std(socket.into()).map(Self)
    }

    /// Calls `read` whenever the socket is readable. Its `None` means that the socket is drained.
    pub async fn until<T>(&self, mut read: impl FnMut() -> Option<T>) -> T {
        let attempt = || read().ok_or(ErrorKind::WouldBlock.into());
        self.0.async_io(Interest::READABLE, attempt).await.expect("the runtime is running")
    }
}

impl AsFd for Watched {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
