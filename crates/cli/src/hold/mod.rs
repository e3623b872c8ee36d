//! Commands that take and hold a lock.

mod channel;
mod exit;
mod guardian;
mod signals;
mod socket;
mod steps;
mod take;
mod tree;
mod wrapper;

use std::process::ExitCode;

use self::exit::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command under a lock, as flock does, but across hosts
    #[command(after_help = "\
Example:
  leasehold run --wait 10s nightly-backup -- ./backup.sh --full

The command gets LEASEHOLD_FENCE and LEASEHOLD_TOKEN. If the lock is lost, the command and all
that it started get TERM and then KILL.

The exit status is the command's (128+n for signal n), or 75 if the lock is busy, 69 if the server
is unreachable, 77 if it refuses, and 74 if the lock was lost.")]
    Run(wrapper::Arguments),
    /// Take a lock and print its token, for a script that holds it across steps
    #[command(after_help = "\
Example:
  token=$(leasehold acquire --ttl 5m deploy) || exit

Nothing renews the lock, so it lapses after --ttl. The exit status is 75 if it is busy.")]
    Acquire(steps::Acquire),
    /// Set the time left on a lock
    #[command(after_help = "\
Example:
  leasehold renew --ttl 5m deploy \"$token\"

The exit status is 74 if the token no longer holds the lock.")]
    Renew(steps::Renew),
    /// Give up a lock
    #[command(after_help = "\
Example:
  leasehold release deploy \"$token\"

The exit status is 74 if the token no longer held the lock.")]
    Release(steps::Held),
    /// The process that `run` puts between itself and its command
    #[command(hide = true)]
    Guardian(guardian::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let status = match command {
        Command::Run(arguments) => block_on(wrapper::run(arguments)),
        Command::Acquire(arguments) => block_on(arguments.acquire()).map(|()| 0),
        Command::Renew(arguments) => block_on(arguments.renew()).map(|()| 0),
        Command::Release(arguments) => block_on(arguments.release()).map(|()| 0),
        Command::Guardian(arguments) => {
            guardian::run(&arguments).map(|()| 0).map_err(Failure::from)
        }
    };
    Ok(status.unwrap_or_else(Failure::report).into())
}

fn block_on<T>(task: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(task);
    // A name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
