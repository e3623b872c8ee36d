//! Makes concurrent requests share a write, and so a sync on the server.
//!
//! Left alone, busy tasks settle into two crowds that take turns, and each waits out the other's
//! sync. Holding new requests until the last write is answered makes them one crowd.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

/// Longer than a quick disk's sync, and too short to matter on a slow link.
const LONGEST_HOLD: Duration = Duration::from_millis(1);
/// A write this large is worth a sync of its own, and holding up the next would cap the throughput.
pub(super) const FULL_BYTES: usize = 16 << 10;

enum Phase {
    Open,
    Unanswered {
        since: Instant,
    },
    Holding,
    /// The tasks that the replies have woken have yet to add their next requests.
    JustAnswered,
}

/// One task must do both the reading and the writing.
pub(super) struct Batching {
    stream: TcpStream,
    phase: Phase,
    hold: Pin<Box<Sleep>>,
}

impl Batching {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, phase: Phase::Open, hold: Box::pin(sleep(Duration::ZERO)) }
    }
}

impl AsyncRead for Batching {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        match self.phase {
            Phase::Unanswered { .. } => self.phase = Phase::Open,
            Phase::Holding => {
                self.phase = Phase::JustAnswered;
                context.waker().wake_by_ref();
            }
            Phase::Open | Phase::JustAnswered => {}
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Batching {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Phase::Unanswered { since } = self.phase {
            self.hold.as_mut().reset(since + LONGEST_HOLD);
            self.phase = Phase::Holding;
        }
        match self.phase {
            Phase::Holding if bytes.len() < FULL_BYTES => ready!(self.hold.as_mut().poll(context)),
            Phase::JustAnswered => {
                self.phase = Phase::Open;
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            _ => {}
        }
        let len = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        let is_small = len == bytes.len() && len < FULL_BYTES;
        self.phase =
            if is_small { Phase::Unanswered { since: Instant::now() } } else { Phase::Open };
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
