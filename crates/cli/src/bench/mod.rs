//! `leasehold bench`.

mod expected;
mod load;
mod workload;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use leasehold_resp::{Token, encode_request, read_token};
use serde::Serialize;

use self::load::{Load, Measured, PATIENCE};
use self::workload::{MIN_KEY_BYTES, MIN_TOKEN_BYTES, RELEASE_SCRIPT, Release, Step, Workload};
use crate::units::Span;

#[derive(clap::Args)]
pub struct Arguments {
    /// The workloads to run, in turn. `acquire` leaves its keys behind for ten minutes
    #[arg(default_values = ["cycle", "script"])]
    workloads: Vec<Workload>,
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    #[arg(long, short, default_value_t = 6379)]
    port: u16,
    #[arg(long, short, default_value_t = 50, value_name = "N", value_parser = between(1, 100_000))]
    connections: usize,
    /// Commands in flight on each connection
    #[arg(long, short = 'P', default_value_t = 1, value_name = "N", value_parser = between(1, 100_000))]
    pipeline: usize,
    /// How long to run each workload
    #[arg(long, short, default_value = "5s", value_name = "TIME", conflicts_with = "commands")]
    duration: Span,
    /// Run this many commands instead
    #[arg(long, short = 'n', value_name = "N", value_parser = between(1, 1 << 40))]
    commands: Option<usize>,
    #[arg(long, default_value_t = 23, value_name = "N", value_parser = between(MIN_KEY_BYTES, 1 << 20))]
    key_bytes: usize,
    #[arg(long, default_value_t = 32, value_name = "N", value_parser = between(MIN_TOKEN_BYTES, 16 << 20))]
    token_bytes: usize,
    /// Print one JSON object per workload
    #[arg(long)]
    json: bool,
}

fn between(min: usize, max: usize) -> RangedU64ValueParser<usize> {
    (min as u64..=max as u64).into()
}

#[derive(Serialize)]
struct Report {
    workload: Workload,
    connections: usize,
    pipeline: usize,
    commands: u64,
    seconds: f64,
    commands_per_second: f64,
    latency_ms: Percentiles,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    for &workload in &arguments.workloads {
        let report = measure(arguments, workload)?;
        let line =
            if arguments.json { serde_json::to_string(&report)? } else { report.to_string() };
        writeln!(std::io::stdout(), "{line}")?;
    }
    Ok(())
}

fn measure(arguments: &Arguments, workload: Workload) -> Result<Report> {
    let &Arguments { connections, pipeline, key_bytes, token_bytes, .. } = arguments;
    let streams = (0..connections).map(|_| connect(arguments)).collect::<Result<Vec<_>>>()?;
    let run = getrandom::u32().map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
    let steps =
        Step::all(&choose_release(&streams[0], workload, run)?, run, key_bytes, token_bytes);
    let (duration, commands) = match arguments.commands {
        Some(commands) => (Duration::MAX, commands as u64),
        None => (arguments.duration.0, 1 << 40),
    };

    // The bar goes to stderr, and only when that is a terminal.
    let bar = ProgressBar::new(1000).with_style(ProgressStyle::with_template("{wide_bar} {msg}")?);
    let measured =
        Load { steps: &steps, pipeline, duration, commands }.run(streams, |elapsed, done| {
            let fraction = elapsed.div_duration_f64(duration).max(done as f64 / commands as f64);
            bar.set_position((fraction * 1000.0) as u64);
            bar.set_message(format!("{:>9.0} commands/s", done as f64 / elapsed.as_secs_f64()));
        });
    bar.finish_and_clear();

    let Measured { elapsed, latency } = measured?;
    let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
        .map(|quantile| latency.value_at_quantile(quantile) as f64 / 1e6);
    Ok(Report {
        workload,
        connections,
        pipeline,
        commands: latency.len(),
        seconds: elapsed.as_secs_f64(),
        commands_per_second: (latency.len() as f64 / elapsed.as_secs_f64()).round(),
        latency_ms: Percentiles { p50, p90, p99, p999, max },
    })
}

fn connect(Arguments { host, port, .. }: &Arguments) -> Result<TcpStream> {
    let connect = || {
        let address = (&**host, *port).to_socket_addrs()?.min().context("it has no address")?;
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        anyhow::Ok(stream)
    };
    connect().with_context(|| format!("cannot connect to {host}:{port}"))
}

fn choose_release(stream: &TcpStream, workload: Workload, run: u32) -> Result<Release> {
    let absent_key = &format!("lock:{run:08x}");
    Ok(match workload {
        Workload::Acquire => Release::Never,
        Workload::Native => ask(stream, &["LOCK.RELEASE", absent_key, "token"])
            .map(|_| Release::Native)
            .context("`native` needs Leasehold's LOCK commands")?,
        Workload::Script => {
            Release::Script { sha: ask(stream, &["SCRIPT", "LOAD", RELEASE_SCRIPT])? }
        }
        Workload::Cycle if ask(stream, &["DELEX", absent_key, "IFEQ", ""]).is_ok() => {
            Release::Delex
        }
        Workload::Cycle => ask(stream, &["DELIFEQ", absent_key, ""])
            .map(|_| Release::Delifeq)
            .context("`cycle` needs DELEX or DELIFEQ; on older servers run `script`")?,
    })
}

/// Sends one command and returns its reply, if that is a bulk string.
fn ask(mut stream: &TcpStream, args: &[&str]) -> Result<String> {
    stream.write_all(&encode_request(args))?;
    let (mut reader, mut reply) = (BufReader::new(stream), Vec::new());
    while reader.read_until(b'\n', &mut reply).context("the server did not answer")? > 0 {
        match read_token(&mut &reply[..])? {
            None => {}
            Some(Token::Error(text)) => {
                bail!("the server refused {}: {}", args[0], text.escape_ascii())
            }
            Some(Token::Bulk(text)) => return Ok(text.escape_ascii().to_string()),
            Some(_) => return Ok(String::new()),
        }
    }
    bail!("the server closed a connection")
}

impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { connections, pipeline, commands, seconds, commands_per_second, .. } = self;
        let Percentiles { p50, p90, p99, p999, max } = self.latency_ms;
        let workload = format!("{:?}", self.workload).to_lowercase();
        write!(
            formatter,
            "{workload}: {commands_per_second} commands/s ({commands} in {seconds:.2} s, \
             {connections} connections, {pipeline} in flight on each)\n  \
             latency, ms: p50 {p50:.3}  p90 {p90:.3}  p99 {p99:.3}  p99.9 {p999:.3}  max {max:.3}"
        )
    }
}
