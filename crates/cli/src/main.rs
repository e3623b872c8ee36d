//! The `leasehold` command.

mod bench;
mod serve;
mod settings;
mod units;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Measure lock workloads against any Redis-protocol server
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    // After a panic the state may be ahead of the log, so no thread may carry on.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));

    let outcome = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Bench(arguments) => bench::run(&arguments),
    };
    if let Err(error) = &outcome {
        _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("error: {error:#}\n").as_bytes(),
        );
    }
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
