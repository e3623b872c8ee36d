//! The `leasehold` command.

mod bench;
mod cluster;
mod hold;
mod inspect;
mod output;
mod remote;
mod secrets;
mod serve;
mod settings;
mod table;
mod transfer;
mod units;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::{CommandFactory, Parser, Subcommand};
use signal_hook::consts::SIGXFSZ;

/// glibc's allocator stalls for 100 ms after a few million small blocks are freed, and keeps them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A durable lock server that speaks the Redis protocol.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Arguments>),
    /// Show and change a cluster, or start one to try out
    #[command(subcommand)]
    Cluster(cluster::Command),
    #[command(flatten)]
    Hold(hold::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Transfer(transfer::Command),
    #[command(flatten)]
    Secrets(secrets::Command),
    /// Measure lock workloads against any Redis-protocol server
    Bench(bench::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(leasehold completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    // After a panic the state may be ahead of the log, so no thread may carry on.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));

    let cli = Cli::try_parse().unwrap_or_else(|error| settings::blame_variable(error).exit());
    run(cli.command).unwrap_or_else(|error| {
        _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    // Once it is caught, a limit on file size gives a write error like a full disk's.
    signal_hook::flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false)))?;
    match command {
        Command::Serve(arguments) => serve::run(*arguments)?,
        Command::Cluster(command) => cluster::run(command)?,
        Command::Hold(command) => return hold::run(command),
        Command::Inspect(command) => return inspect::run(command),
        Command::Transfer(command) => return transfer::run(command),
        Command::Secrets(command) => return secrets::run(command),
        Command::Bench(arguments) => bench::run(&arguments)?,
        Command::Completions { shell } => {
            // The generator panics if its output is closed.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "leasehold", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
