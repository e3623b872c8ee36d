//! Makes passwords, keys, hashes and checksums. No secret is ever taken from an argument.

mod checksum;
mod crypt;
mod generate;
mod hash;
mod input;
mod output;
mod random;
mod recipe;
mod strength;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

/// Make passwords, keys, hashes and checksums
#[derive(clap::Parser)]
#[command(after_help = "Examples:
  leasehold keygen password --output worker.secret
  leasehold keygen acl worker < worker.secret >> users.acl")]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    token: generate::Chosen,
    /// Write to a new file that only its owner can read
    #[arg(short, long, global = true, value_name = "FILE", display_order = 100)]
    output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, global = true, display_order = 101)]
    force: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Generate(generate::Command),
    #[command(flatten)]
    Hash(hash::Command),
    /// Print the checksums of files, as sha256sum does
    #[command(after_help = "Example:\n  leasehold keygen checksum --algorithm sha512 *.tar")]
    Checksum(checksum::Arguments),
    /// Say how easily a password is guessed, and why. It is read from a prompt or standard input
    #[command(after_help = "Example:\n  leasehold keygen strength < worker.secret")]
    Strength,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    ensure!(
        arguments.command.is_none() || arguments.token == generate::Chosen::default(),
        "a command's options go after its name"
    );
    let token = Command::Generate(generate::Command::Token(arguments.token));
    let command = arguments.command.unwrap_or(token);
    let outcome = output::write(arguments.output.as_deref(), arguments.force, |out| {
        match command {
            Command::Generate(command) => generate::run(command, out)?,
            Command::Hash(command) => writeln!(out, "{}", hash::run(command)?)?,
            Command::Checksum(arguments) => return checksum::run(&arguments, out),
            Command::Strength => strength::report(&input::secret(input::Ask::Once)?, out)?,
        }
        Ok(ExitCode::SUCCESS)
    });
    match outcome {
        // A reader such as `head` has all that it wants.
        Err(error) if is_closed_pipe(&error) => Ok(ExitCode::SUCCESS),
        outcome => outcome,
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
