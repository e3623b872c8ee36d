//! A member's settings, and the timings that follow from them.

use std::collections::BTreeMap;
use std::time::Duration;

use openraft::{SnapshotPolicy, StepDownPolicy};

use crate::NodeId;

#[derive(Clone)]
pub struct Config {
    pub id: NodeId,
    /// Where this node dials each other one. Lists may differ between nodes.
    pub peers: BTreeMap<NodeId, String>,
    /// Where clients are told to find this node.
    pub client_address: String,
    /// Both ends of a link prove that they have it. It may be empty.
    pub secret: Vec<u8>,
    /// A follower that hears nothing for the longest of these, and then for a random one, stands
    /// for election.
    pub election_timeouts: std::ops::Range<Duration>,
}

impl Config {
    /// How long a node goes on without an answer before it acts on the silence.
    pub(crate) fn patience(&self) -> Duration {
        4 * self.election_timeouts.end
    }

    pub(crate) fn raft(&self) -> openraft::Config {
        let millis = |time: Duration| time.as_millis() as u64;
        let (shortest, longest) =
            (millis(self.election_timeouts.start), millis(self.election_timeouts.end));
        openraft::Config {
            cluster_name: "leasehold".into(),
            election_timeout_min: shortest,
            election_timeout_max: longest,
            heartbeat_interval: shortest / 3,
            heartbeat_min_interval: Some(shortest / 3),
            // A node that was cut off must not depose a good leader when it returns.
            enable_pre_vote: Some(true),
            // A leader that can send but not hear would otherwise keep its followers for ever.
            quorum_loss_probe_interval: Some(3 * longest),
            // The journal knows its size in bytes, and asks for snapshots itself.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: 256,
            // Heartbeats must go on while the loop reloads.
            enable_unbounded_state_machine_buffer: Some(true),
            // Without it, a follower that has lost entries is never sent them again. `rollback`
            // decides when openraft may hear of the loss.
            allow_log_reversion: Some(true),
            removed_leader_step_down: StepDownPolicy::After(0),
            backoff: Some("20ms 40ms ...100ms".into()),
            ..openraft::Config::default()
        }
    }
}
