//! `leasehold cluster`.

mod change;
mod local;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use leasehold_doctor::Text;
use leasehold_doctor::native::{Cluster, Member};

use crate::output::say;
use crate::remote::{Remote, explain};
use crate::table::table;

type NodeId = u64;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes and the leader, as one node sees them. Fails if there is no leader
    #[command(after_help = "Example:\n  leasehold cluster status --url redis://10.0.0.1:6379")]
    Status {
        #[command(flatten)]
        remote: Remote,
        /// Print JSON, for scripts
        #[arg(long)]
        json: bool,
    },
    /// Add a running node that has an empty directory, and wait until it has caught up and votes
    #[command(after_help = "Example:
  leasehold serve --node-id 4 --peers 1=10.0.0.1:7379,2=10.0.0.2:7379,4=10.0.0.4:7379 ...
  leasehold cluster add 4 10.0.0.4:7379")]
    Add {
        /// Its --node-id
        #[arg(value_parser = node_id())]
        id: NodeId,
        /// Its Raft address, as in --peers
        #[arg(value_name = "HOST:PORT")]
        address: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Remove a node, which then stops. A leader hands over first
    #[command(after_help = "Example:\n  leasehold cluster remove 3")]
    Remove {
        /// Its --node-id
        #[arg(value_parser = node_id())]
        id: NodeId,
        #[command(flatten)]
        remote: Remote,
    },
    /// Hand the leadership to another node, and wait until that one serves
    #[command(after_help = "Example:\n  leasehold cluster transfer 2")]
    Transfer {
        /// The next leader [default: the follower that is furthest on]
        #[arg(value_parser = node_id())]
        id: Option<NodeId>,
        #[command(flatten)]
        remote: Remote,
    },
    /// Run three nodes on this machine until Ctrl-C, to try a failover. They have default
    /// settings, and their data is not kept
    #[command(after_help = "Example:\n  leasehold cluster local --port 7001")]
    Local(local::Arguments),
    #[command(hide = true)]
    LocalNode(local::Tethered),
}

fn node_id() -> RangedU64ValueParser<NodeId> {
    clap::value_parser!(NodeId).range(1..=u32::MAX.into())
}

pub fn run(command: Command) -> Result<()> {
    let outcome = match command {
        Command::Status { remote, json } => show(&remote, json),
        Command::Add { id, address, remote } => change::add(&remote, id, &address),
        Command::Remove { id, remote } => change::remove(&remote, id),
        Command::Transfer { id, remote } => change::transfer(&remote, id),
        Command::Local(arguments) => local::run(&arguments),
        Command::LocalNode(arguments) => local::run_node(arguments),
    };
    outcome.map_err(|error| error.downcast().map_or_else(|other| other, explain))
}

fn show(remote: &Remote, json: bool) -> Result<()> {
    let status = Cluster::read(&mut remote.connect()?)?;
    say(if json { serde_json::to_string(&status)? } else { describe(&status) });
    let node = status.node;
    ensure!(!status.members.is_empty(), "node {node} is not in a cluster yet. Its log tells why");
    ensure!(status.leader.is_some(), "node {node} knows of no leader that has a majority");
    Ok(())
}

fn describe(status: &Cluster) -> String {
    let row = |member: &Member| {
        [
            member.id.to_string(),
            Text::from(&member.role).to_string(),
            if member.reachable { "up" } else { "unreachable" }.into(),
            member.record.to_string(),
            member.client_address.as_ref().map_or("-".into(), Text::to_string),
            member.peer_address.to_string(),
        ]
    };
    let header = ["NODE", "ROLE", "STATE", "RECORD", "CLIENTS", "PEERS"];
    let nodes = table(header, status.members.iter().map(row));
    format!("{nodes}\n\nTerm {}, as node {} sees it.", status.term, status.node)
}
