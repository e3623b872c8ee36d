//! `leasehold keygen`.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Keygen(leasehold_keygen::Arguments),
}

pub fn run(Command::Keygen(arguments): Command) -> anyhow::Result<ExitCode> {
    leasehold_keygen::run(arguments)
}
