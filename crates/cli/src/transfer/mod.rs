//! Commands that move data in and out.

mod backup;
mod import;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a running server's data, as it is at one instant, to a file
    #[command(after_help = "Example:\n  leasehold backup locks.backup --url redis://10.0.0.1:6379")]
    Backup(backup::BackupArguments),
    /// Make a new data directory from a backup
    #[command(after_help = "Example:\n  leasehold restore locks.backup --dir /var/lib/leasehold")]
    Restore(backup::RestoreArguments),
    /// Copy keys, with their TTLs, from a running Redis or Valkey
    #[command(after_help = "Example:\n  leasehold import redis://old:6379 --url redis://new:6379")]
    Import(import::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Backup(arguments) => backup::backup(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Restore(arguments) => backup::restore(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Import(arguments) => import::run(&arguments),
    }
}
