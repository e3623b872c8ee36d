//! `leasehold cluster add`, `remove` and `transfer`.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use leasehold_doctor::native::Cluster;
use redis::{Connection, RedisError, cmd};

use super::NodeId;
use crate::output::say;
use crate::remote::Remote;

/// Enough for an election at any but the longest of timeouts.
const PATIENCE: Duration = Duration::from_secs(15);
/// A script may add a node straight after starting it.
const STARTING: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(20);

pub(super) fn add(remote: &Remote, id: NodeId, address: &str) -> Result<()> {
    let (mut leader, _) = reach_leader(remote)?;
    // The reply comes when the node has caught up, and a large snapshot can take any time.
    leader.set_read_timeout(None)?;
    let mut ask = || request(&mut leader, cmd("RAFT").arg("ADD").arg(id).arg(address));
    let mut outcome = ask();
    let is_unreached = |why: &str| why.starts_with("cannot reach");
    if outcome.as_ref().is_err_and(|error| error.detail().is_some_and(is_unreached)) {
        std::thread::sleep(STARTING);
        outcome = ask();
    }
    if !outcome? {
        bail!("contact was lost while node {id} was being added. It is safe to run this again");
    }
    say(format!("Node {id} has caught up, and votes."));
    Ok(())
}

pub(super) fn remove(remote: &Remote, id: NodeId) -> Result<()> {
    let (mut leader, status) = reach_leader(remote)?;
    if status.leader == Some(id) {
        leader = hand_over(remote, leader, &status, None)?;
    }
    if !request(&mut leader, cmd("RAFT").arg("REMOVE").arg(id))? {
        // The node that relayed the request may be the one that has just stopped.
        let is_gone = |status: &Cluster| status.members.iter().all(|member| member.id != id);
        await_leader(remote, is_gone).ok_or_else(|| {
            anyhow!("the reply was lost. Ask another node's status whether node {id} has gone")
        })?;
    }
    say(format!("Node {id} has been removed."));
    Ok(())
}

pub(super) fn transfer(remote: &Remote, to: Option<NodeId>) -> Result<()> {
    let (leader, status) = reach_leader(remote)?;
    match to {
        Some(id) if status.leader == to => say(format!("Node {id} already leads.")),
        _ => drop(hand_over(remote, leader, &status, to)?),
    }
    Ok(())
}

/// Returns a connection to the new leader.
fn hand_over(
    remote: &Remote,
    mut leader: Connection,
    before: &Cluster,
    to: Option<NodeId>,
) -> Result<Connection> {
    // A leader that stands down closes its connections, so a lost reply tells nothing.
    request(&mut leader, cmd("RAFT").arg("TRANSFER").arg(to))?;
    let Some((leader, Cluster { leader: Some(id), term, .. })) =
        await_leader(remote, |now| now.term > before.term)
    else {
        bail!("no other node took over within {PATIENCE:?}. See `leasehold cluster status`");
    };
    if before.leader == Some(id) {
        bail!("no other node took over, so node {id} still leads");
    }
    if let Some(to) = to.filter(|to| *to != id) {
        bail!("node {id} won the election instead of node {to}");
    }
    say(format!("Node {id} leads, in term {term}."));
    Ok(leader)
}

/// Tells whether a reply came. A refusal is an error.
fn request(leader: &mut Connection, command: &redis::Cmd) -> Result<bool, RedisError> {
    match command.exec(leader) {
        Err(error) if error.is_io_error() => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Returns a connection that a leader is serving, and that leader's view.
fn try_leader(remote: &Remote) -> Result<(Connection, Cluster)> {
    let mut connection = remote.connect()?;
    // A follower does not answer this itself, so from here on it relays the connection.
    cmd("RAFT").arg("HELP").exec(&mut connection)?;
    let status = Cluster::read(&mut connection)?;
    Ok((connection, status))
}

/// Sits out an election that is under way.
fn reach_leader(remote: &Remote) -> Result<(Connection, Cluster)> {
    let is_cut = |error: &RedisError| error.is_io_error();
    match try_leader(remote) {
        Ok(found @ (_, Cluster { leader: Some(_), .. })) => Ok(found),
        Err(error) if !error.downcast_ref().is_some_and(is_cut) => Err(error),
        _ => await_leader(remote, |_| true).ok_or_else(|| anyhow!("no leader can be reached")),
    }
}

fn await_leader(
    remote: &Remote,
    is_wanted: impl Fn(&Cluster) -> bool,
) -> Option<(Connection, Cluster)> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match try_leader(remote) {
            Ok(found) if found.1.leader.is_some() && is_wanted(&found.1) => return Some(found),
            _ => std::thread::sleep(POLL),
        }
    }
    None
}
