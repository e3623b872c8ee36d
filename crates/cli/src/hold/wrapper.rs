//! `leasehold run`. This process holds the lock, and tells a guardian each new deadline. Each of
//! the two stops the command if the other dies.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::pin::pin;
use std::process::{Child, Command};
use std::time::Duration;

use leasehold_client::{Error, Guard, Lost, clock};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::channel::{self, Message};
use super::exit::{self, Failure, LOST};
use super::signals::{AsyncSignals, PASSED_ON};
use super::socket::Watched;
use super::take::{PARTING, Wanted, part_from};
use super::tree::Tree;
use crate::units::Span;

const MAX_GRACE: Duration = Duration::from_secs(10);
/// How long after its grace a guardian may take to report, before it is taken to be stuck.
const REPORT_DELAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    wanted: Wanted,
    /// Keep the lock this long from its start, so that a quick job runs on only one host
    #[arg(long, value_name = "TIME")]
    min_hold: Option<Span>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(arguments: Arguments) -> Result<u8, Failure> {
    let (mut signals, tree) = (AsyncSignals::catch()?, Tree::adopt()?);
    let (client, guard) = arguments.wanted.take(&mut signals).await?;
    let keep_until =
        clock::now().saturating_add(arguments.min_hold.map_or(Duration::ZERO, |span| span.0));
    let grace = (arguments.wanted.ttl.0 / 5).min(MAX_GRACE);

    let (key, command) = (&arguments.wanted.key, &arguments.command);
    let (ending, guardian) = match Guardian::start(command, &guard, grace, &mut signals) {
        Ok(mut guardian) => {
            (guardian.supervise(key, &guard, &mut signals, tree).await, Some(guardian))
        }
        Err(failure) => (Err(failure), None),
    };

    // No process of the command's is left, so the lock can go.
    let result = match ending {
        Ok(status) => release(key, guard, keep_until, &mut signals).await.map(|()| status),
        Err(failure) => {
            drop(guard);
            part_from(&client).await;
            Err(failure)
        }
    };
    // It has reported, and is on its way out. An init that reaps nothing would keep its zombie.
    _ = guardian.map(|mut guardian| guardian.process.wait());
    result
}

/// The command ended within its lease, so only a lock that was broken meanwhile is a failure.
async fn release(
    key: &OsStr,
    guard: Guard,
    keep_until: Duration,
    signals: &mut AsyncSignals,
) -> Result<(), Failure> {
    let mut release = pin!(guard.release_after(clock::until(keep_until)));
    let released = match signals.interrupt(&mut release).await {
        Ok(released) => Ok(released),
        // The signal may have been meant for the command, so it only cuts a long wait short.
        Err(_) => timeout(PARTING, release).await,
    };
    match released {
        Ok(Err(Error::Lost(why @ Lost::TakenOver))) => {
            return Err(Failure::new(LOST, format!("lost {key:?} while the command ran: {why}")));
        }
        Ok(Err(error)) => exit::say(format_args!("{key:?} is left to lapse: {error}")),
        Ok(Ok(())) | Err(_) => {}
    }
    Ok(())
}

struct Guardian {
    process: Child,
    socket: Watched,
    grace: Duration,
    /// The last that it was told.
    deadline: Duration,
}

impl Guardian {
    fn start(
        command: &[OsString],
        guard: &Guard,
        grace: Duration,
        signals: &mut AsyncSignals,
    ) -> Result<Self, Failure> {
        let deadline = guard.deadline().map_err(Error::from)?;
        let (ours, theirs) = channel::pair()?;
        let socket = Watched::new(ours)?;
        // This path still leads to this very program after an upgrade has replaced the file.
        let mut process = Command::new("/proc/self/exe")
            .arg0("leasehold")
            .args(["guardian", &grace.as_millis().to_string(), "--"])
            .args(command)
            .env("LEASEHOLD_FENCE", guard.fence().to_string())
            .env("LEASEHOLD_TOKEN", guard.token())
            .stdin(theirs)
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot start the guardian: {error}")))?;
        // A Ctrl-C from before this point reached nobody else. Any later one reaches the guardian.
        if let Some(caught) = signals.take().first() {
            _ = (process.kill(), process.wait());
            return Err(Failure::interrupted(caught.number));
        }
        channel::send_start(&socket, deadline, io::stdin().as_fd());
        Ok(Self { process, socket, grace, deadline })
    }

    /// Gives the command's status. It returns only when every process of the command's is gone.
    async fn supervise(
        &mut self,
        key: &OsStr,
        guard: &Guard,
        signals: &mut AsyncSignals,
        tree: Tree,
    ) -> Result<u8, Failure> {
        let report = loop {
            tokio::select! {
                biased;
                report = self.report() => break report,
                renewal = guard.next_deadline(self.deadline) => match renewal {
                    Ok(deadline) => {
                        self.deadline = deadline;
                        channel::send(&self.socket, Message::Deadline(deadline));
                    }
                    Err(_) => {
                        channel::send(&self.socket, Message::Stop);
                        let report = timeout(self.grace + REPORT_DELAY, self.report()).await;
                        break report.unwrap_or(Message::Closed);
                    }
                },
                caught = signals.next() => {
                    caught.into_iter().for_each(|one| channel::send(&self.socket, Message::Signal(one)));
                }
            }
        };
        let lost = guard.deadline().err().map(|why| why.to_string());
        let otherwise = match report {
            Message::Finished(status) => return Ok(status),
            Message::NotStarted(status) => return Err(Failure::silent(status)),
            Message::Stopped => "the lease was not renewed in time",
            _ => match self.take_over(tree).await {
                // It can die of these only before it has started the command.
                Some(signal) if PASSED_ON.contains(&signal) => {
                    return Err(Failure::interrupted(signal));
                }
                _ => "its guardian died",
            },
        };
        let why = lost.as_deref().unwrap_or(otherwise);
        Err(Failure::new(LOST, format!("stopped the command under {key:?}: {why}")))
    }

    /// Waits for the guardian's last word.
    async fn report(&self) -> Message {
        loop {
            match self.socket.until(|| channel::receive(&self.socket)).await {
                // A full pipe must not block the thread that renews.
                Message::Lingering => drop(spawn_blocking(|| {
                    exit::say("holding the lock until what the command left running has ended");
                })),
                last => return last,
            }
        }
    }

    /// Stops the processes that a dead guardian has left to us, while the lease goes on being
    /// renewed. Returns the signal that the guardian died of.
    async fn take_over(&mut self, tree: Tree) -> Option<i32> {
        _ = self.process.kill();
        let signal = self.process.wait().ok().and_then(|status| status.signal());
        let kill_at = self.deadline.min(clock::now() + self.grace);
        spawn_blocking(move || tree.stop(kill_at)).await.expect("a panic aborts");
        signal
    }
}
