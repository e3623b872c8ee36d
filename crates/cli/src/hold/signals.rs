//! The signals that are passed on to a command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::exit::Failure;
use super::socket::Watched;

pub const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Caught {
    pub number: i32,
    /// Whether it was typed at the terminal, which sends it to the whole process group.
    pub is_typed: bool,
}

impl Caught {
    pub fn asks_to_stop(self) -> bool {
        ![SIGUSR1, SIGUSR2].contains(&self.number)
    }
}

/// Becomes readable when a signal is caught, or a child ends.
pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

impl Signals {
    /// A signal that we were started to ignore, as by nohup, stays ignored for the command too.
    pub fn catch() -> io::Result<Self> {
        let status = std::fs::read("/proc/self/status")
            .map_err(|error| io::Error::other(format!("cannot read /proc: {error}")))?;
        let status = String::from_utf8_lossy(&status);
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let ignored = mask.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0);
        let wanted = PASSED_ON.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
        let (read, write) = UnixStream::pair()?;
        SignalDelivery::with_pipe(read, write, WithRawSiginfo, wanted.chain([SIGCHLD])).map(Self)
    }

    pub fn take(&mut self) -> Vec<Caught> {
        let caught = self.0.pending().filter(|info| info.si_signo != SIGCHLD).map(|info| {
            // A positive code is the kernel's. Its hang-up may reach only the session's leader.
            Caught { number: info.si_signo, is_typed: info.si_code > 0 && info.si_signo != SIGHUP }
        });
        caught.collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

pub struct AsyncSignals {
    signals: Signals,
    wake_up: Watched,
}

impl AsyncSignals {
    pub fn catch() -> io::Result<Self> {
        let signals = Signals::catch()?;
        Ok(Self { wake_up: Watched::new(signals.as_fd().try_clone_to_owned()?)?, signals })
    }

    /// Those caught so far, without waiting.
    pub fn take(&mut self) -> Vec<Caught> {
        self.signals.take()
    }

    /// Waits for at least one.
    pub async fn next(&mut self) -> Vec<Caught> {
        self.wake_up.until(|| Some(self.signals.take()).filter(|caught| !caught.is_empty())).await
    }

    /// Cancels the task if a signal comes first.
    pub async fn interrupt<T>(&mut self, task: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            caught = self.next() => Err(Failure::interrupted(caught[0].number)),
            output = task => Ok(output),
        }
    }
}
