//! Commands that show what the locks are doing.

mod doctor;
mod locks;
mod top;
mod why;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::remote::{Remote, explain};
use crate::table::table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the held locks, with their holders and waiters
    Locks(locks::List),
    /// Tell who changed a key, and why it is as it is now
    Why(why::Arguments),
    /// Free a lock, whoever holds it. The holder is not told
    Break(locks::Break),
    /// Watch lock rates, queues and the most contended keys
    Top(top::Arguments),
    /// Watch live traffic on Leasehold, Redis or Valkey, and name unsafe locking
    Doctor(doctor::Arguments),
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    remote: Remote,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    let outcome = match command {
        Command::Locks(arguments) => locks::list(&arguments).map(done),
        Command::Why(arguments) => why::run(&arguments).map(done),
        Command::Break(arguments) => locks::break_lock(&arguments).map(done),
        Command::Top(arguments) => top::run(&arguments).map(done),
        Command::Doctor(arguments) => doctor::run(&arguments),
    };
    outcome.or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
        {
            return Ok(ExitCode::SUCCESS);
        }
        Err(error.downcast().map_or_else(|other| other, explain))
    })
}

impl Common {
    /// Prints `data` as a line of JSON if that was asked for, and otherwise `words`.
    fn print(&self, data: &impl serde::Serialize, words: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string(data)? } else { words() };
        Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
    }
}
