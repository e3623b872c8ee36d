//! Commands that move data in and out.

mod import;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy keys, with their TTLs, from a running Redis or Valkey
    #[command(after_help = "Example:\n  leasehold import redis://old:6379 --url redis://new:6379")]
    Import(import::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Import(arguments) => import::run(&arguments),
    }
}
