//! The command's parent, which sees that it does not outlive the lease.
//!
//! It never touches the network, and writes nothing while the command runs, so nothing can hold it
//! up. It needs good news from the wrapper to let the command go on, and none to stop it.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Stdin};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::time::Duration;

use leasehold_client::clock;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::channel::{self, Message};
use super::exit::{self, NOT_EXECUTABLE, NOT_FOUND};
use super::signals::{Caught, Signals};
use super::tree::{Kin, Tree};

/// A poll's timer stands still while the host is suspended, so the clock is read this often.
const CLOCK_CHECK: Duration = Duration::from_millis(250);
/// How long what the command left running may take before the user is told of it.
const QUIET_LINGERING: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// From TERM to KILL
    grace_millis: u64,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> io::Result<()> {
    let (wrapper, mut signals, tree) = (io::stdin(), Signals::catch()?, Tree::adopt()?);
    let (deadline, input) = channel::await_start(&wrapper)?;
    let (grace, program) = (Duration::from_millis(arguments.grace_millis), &arguments.command[0]);
    let report = if let Some(caught) = signals.take().first() {
        Message::NotStarted(exit::by_signal(caught.number))
    } else if clock::until(deadline) <= grace {
        Message::Stopped
    } else {
        match spawn(&arguments.command, input) {
            Ok(child) => {
                // The command stays in the wrapper's process group, and so keeps the terminal. We
                // leave it, so that whatever stops or kills that group passes us by.
                _ = process::setsid();
                let command = Pid::from_child(&child);
                Watch { tree, command, deadline, grace, status: None, is_cancelled: false }
                    .until_empty(&wrapper, &mut signals)
            }
            Err(error) => {
                exit::say(format_args!("cannot run {program:?}: {error}"));
                let is_missing = error.kind() == ErrorKind::NotFound;
                Message::NotStarted(if is_missing { NOT_FOUND } else { NOT_EXECUTABLE })
            }
        }
    };
    channel::send(&wrapper, report);
    Ok(())
}

/// As with execvp(3), a script that has no `#!` line is left to the shell.
fn spawn(command: &[OsString], input: OwnedFd) -> io::Result<Child> {
    match Command::new(&command[0]).args(&command[1..]).stdin(input.try_clone()?).spawn() {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
            Command::new("/bin/sh")
                .args(["-c", r#"exec "$0" "$@""#])
                .args(command)
                .stdin(input)
                .spawn()
        }
        child => child,
    }
}

struct Watch {
    tree: Tree,
    command: Pid,
    deadline: Duration,
    grace: Duration,
    /// The command's, once it has ended.
    status: Option<u8>,
    /// Whether a signal has called the job off. Then nothing should outlast the command.
    is_cancelled: bool,
}

impl Watch {
    fn until_empty(mut self, wrapper: &Stdin, signals: &mut Signals) -> Message {
        let mut tell_at = None;
        loop {
            // Signals matter only as a wake-up here. The wrapper decides which to pass on.
            signals.take();
            while let Some(message) = channel::receive(wrapper) {
                match message {
                    Message::Deadline(deadline) => self.deadline = deadline,
                    Message::Signal(caught) => self.pass_on(caught),
                    _ => return self.stop(Message::Stopped),
                }
            }
            let (is_empty, left) = (self.reap(), clock::until(self.deadline));
            match self.status {
                Some(status) if is_empty && !left.is_zero() => return Message::Finished(status),
                _ if left <= self.grace => return self.stop(Message::Stopped),
                Some(status) if self.is_cancelled => return self.stop(Message::Finished(status)),
                Some(_)
                    if *tell_at.get_or_insert(clock::now() + QUIET_LINGERING) < clock::now() =>
                {
                    channel::send(wrapper, Message::Lingering);
                    tell_at = Some(Duration::MAX);
                }
                _ => {}
            }
            let timeout = (left - self.grace).min(CLOCK_CHECK).try_into().ok();
            let mut sources =
                [PollFd::new(wrapper, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
            _ = poll(&mut sources, timeout.as_ref());
        }
    }

    fn reap(&mut self) -> bool {
        self.tree.reap(|pid, ended| {
            if pid == self.command && self.status.is_none() {
                let by_signal = ended.terminating_signal().map(exit::by_signal);
                self.is_cancelled |= by_signal.is_some();
                self.status = by_signal.or(ended.exit_status().map(|status| status as u8));
            }
        })
    }

    fn pass_on(&mut self, caught: Caught) {
        self.is_cancelled |= caught.asks_to_stop();
        // Many programs take a second Ctrl-C as an order to skip their clean-up.
        let group = |pid| Kin::of(pid).map(|kin| kin.group);
        let has_it = caught.is_typed && group(self.command) == process::getppid().and_then(group);
        if let Some(signal) = Signal::from_named_raw(caught.number)
            && self.status.is_none()
            && !has_it
        {
            _ = process::kill_process(self.command, signal);
        }
    }

    fn stop(&self, report: Message) -> Message {
        self.tree.stop(self.deadline.min(clock::now() + self.grace));
        report
    }
}
